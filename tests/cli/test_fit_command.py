import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pacbayes_jax as pb
from pacbayes_jax.cli import main

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.normal(size=90), "zip": RNG.choice(["007", "7"], 90)})
FRAME["price"] = 50 + 10 * FRAME["x"] + RNG.normal(size=90)
FRAME["label"] = np.where(FRAME["x"] > 0, "yes", "no")
GOOD = "a,b,label\n" + "".join(f"{i * i % 7},{i % 5},{i % 2}\n" for i in range(30))


def run(*arguments):
    return CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)


@pytest.fixture
def files(tmp_path):
    FRAME[:60].to_csv(tmp_path / "train.csv", index=False)
    FRAME[60:].iloc[:, ::-1].to_csv(tmp_path / "test.csv", index=False)
    return tmp_path / "train.csv", tmp_path / "test.csv"


def test_demo_as_a_module():
    done = subprocess.run(
        [sys.executable, "-m", "pacbayes_jax", "demo", "--json"], capture_output=True, check=True
    )
    record = json.loads(done.stdout)
    assert record["empirical_risk"] < record["bound"] < 0.115
    assert record["kl"] > 10
    assert record["n"] == 569
    assert record["rows"] == 569
    assert sum(share["delta"] for share in record["ledger"]) <= record["delta"] == 0.05
    assert record.keys() >= {"predictor", "theorem", "loss", "n", "kl", "assumptions"}
    assert record.keys() >= {"mean_predictor_bound", "holdout_bound", "baseline_bound"}


def test_the_command_matches_python(files):
    options = ["--categorical", "zip", "--ignore", 3, "--seed", 4, "--delta", 0.1]
    record = json.loads(run("fit", files[0], "--test", files[1], "--json", *options).stdout)
    X, y = FRAME[["x", "zip"]], FRAME["label"]
    model = pb.fit(X[:60], y[:60], seed=4, delta=0.1)
    assert record["bound"] == pytest.approx(model.certificate.bound)
    assert record["test_risk"] == pytest.approx(model.risk(X[60:], y[60:]))
    assert record["rows"] == 60


def test_the_report_is_in_order_and_rounds_up(files):
    text = run("fit", files[0], "--test", files[1]).stdout
    parts = [
        "at least 95%",
        "the last column",
        "measured",
        "test rows",
        "hold-out",
        "Assump",
        "Ledger",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    bound = json.loads(run("fit", files[0], "--json").stdout)["bound"]
    assert bound <= float(re.search(r"at most\s([\d.]+)%", text)[1]) / 100 < bound * 1.001


@pytest.mark.parametrize(
    ("options", "loss", "largest"),
    [
        (["--clip", 5], "absolute", 5),
        (["--clip", 5, "--loss", "squared"], "squared", 25),
        (["--tolerance", 3], "within", 1),
    ],
)
def test_regression(files, options, loss, largest):
    record = json.loads(run("fit", files[0], "--target", "price", "--json", *options).stdout)
    assert record["loss"].startswith(loss)
    assert record["bound"] < record["max_loss"] == largest


def test_warnings_go_to_standard_error(tmp_path):
    FRAME.drop(columns="zip").assign(x=1).to_csv(tmp_path / "t.csv", index=False)
    result = run("fit", tmp_path / "t.csv", "--json")
    assert result.stderr == "Warning: Constant columns tell the model nothing: 'x'.\n"
    assert json.loads(result.stdout)["rows"] == 90


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, [], "no file"),
        ("", [], "Cannot read"),
        (b"\x00\xff\xfe\x01,\n\x89PNG,\n", [], "binary"),
        ("a,b\n", [], "no rows"),
        (GOOD + "1,2\n", [], "Line 32 has 2 cells"),
        (GOOD.replace("a,b", "a,a"), [], "named 'a'"),
        (GOOD + "inf,2,1\n", [], "infinite in row 31"),
        (GOOD + "1,2,NaN\n", [], "row 31 is 'NaN'"),
        (GOOD.replace(",0\n", ",1\n"), [], "only the class 1"),
        (GOOD, ["--target", "c"], "no column 'c'"),
        (GOOD, ["--target", "4"], "from 1 to 3"),
        (GOOD, ["--ignore", "label"], "names the target"),
        (GOOD, ["--ignore", "a", "--ignore", "b"], "No column is left"),
        (GOOD, ["--delta", "0"], "delta"),
        (GOOD, ["--delta", "nan"], "delta"),
        (GOOD, ["--test", "absent.csv"], "no file"),
        (GOOD, ["--clip", "1", "--tolerance", "1"], "loss of its own"),
        (GOOD, ["--clip", "1", "--loss", "zero-one"], "Drop one"),
    ],
)
def test_bad_input_gets_one_message_and_no_certificate(tmp_path, content, options, message):
    path = tmp_path / "table.csv"
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    result = run("fit", path, *options)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
