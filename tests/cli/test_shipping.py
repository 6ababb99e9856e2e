"""From a file to a saved model, its predictions, a report and a check."""

import csv
import io
import json
import os
import signal
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pacbayes_jax as pb
from pacbayes_jax.cli import main

from models import kinds

FRAME = kinds.rows()
COMMAND = [sys.executable, "-m", "pacbayes_jax"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and limits")


def run(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME[[*kinds.INPUTS, "two"]].to_csv("t.csv", index=False)
    FRAME.to_csv("all.csv", index=False)
    return tmp_path


def column(text, name="prediction"):
    return [row[name] for row in csv.DictReader(io.StringIO(text))]


@pytest.mark.parametrize(
    "options",
    [
        ["--target", "two"],
        ["--target", "three", "--loss", "balanced", "--predictor", "deterministic"],
        ["--target", "price", "--groups", "shop", "--ignore", "two"],
        ["--target", "three", "--positive", "20", "--max-miss-rate", 0.5],
    ],
)
def test_fit_predict_and_verify(options):
    fitted = json.loads(run("fit", "all.csv", "--out", "m", "--json", *options).stdout)
    model = pb.load("m")
    assert fitted.pop("filing")["model"]["name"] == "m"
    assert model.certificate.to_dict() | {"rows": 64} == fitted
    FRAME.drop(columns=options[1]).iloc[:, ::-1].to_csv("new.csv", index=False, sep=";")
    expected = model.predict(FRAME, key=jax.random.key(3)).tolist()
    assert column(run("predict", "m", "new.csv", "--seed", 3).stdout) == list(map(str, expected))
    assert run("predict", "m", "all.csv", "--mean", "--out", "p.csv").stdout == ""
    assert pd.read_csv("p.csv")["prediction"].tolist() == pytest.approx(model.predict_mean(FRAME))
    FRAME.to_parquet("same.parquet")
    checked = run("verify", "m", "same.parquet", "--rebuild")
    assert (checked.exit_code, checked.stdout[:9]) == (0, "Verified.")


@pytest.mark.parametrize("kind", ["sequential", "sequential-groups", "data-free-draw"])
def test_a_model_from_python_serves_the_command(kind):
    assert run("verify", kinds.FIXTURES / f"{kind}.model", "all.csv").exit_code == 0
    assert len(column(run("predict", kinds.FIXTURES / f"{kind}.model", "all.csv").stdout)) == 64


def test_a_model_of_an_array_matches_columns_by_position(folder):
    X = FRAME[["size", "weight"]].to_numpy()
    model = pb.fit(X, FRAME["three"].to_numpy(), predictor="deterministic")
    model.save("m")
    FRAME[["size", "weight", "three"]].to_csv("a.csv", index=False)
    assert run("verify", "m", "a.csv").exit_code == 0
    printed = run("predict", "m", "-", "--scores", input=(folder / "a.csv").read_bytes()).stdout
    assert column(printed) == list(map(str, model.predict(X)))
    assert np.allclose(
        np.array(column(printed, "score 20"), float), model.decision_function(X)[:, 2]
    )


def test_predict_tells_what_it_guessed_and_is_otherwise_silent():
    FRAME[["size", "weight", "price"]].to_csv("a.csv", index=False, header=False)
    run("fit", "a.csv", "--ignore", 1, "--out", "m", "--predictor", "deterministic")
    assert "taken to lack the target" in run("predict", "m", "-", input="1,2\n").stderr
    assert run("predict", kinds.FIXTURES / "hold-out.model", "t.csv").stderr == ""


@pytest.mark.parametrize("name", ["version", "$array"])
def test_text_that_looks_like_numbers_is_read_alike_in_python_and_by_the_command(name):
    frame = pd.DataFrame({name: np.resize(["1.0", "1.5", "2.5"], 64), "size": FRAME["size"]})
    y = np.where(frame[name] == "1.0", "old", "new")
    frame.assign(y=y).to_csv("v.csv", index=False)
    pb.fit(frame, y, predictor="deterministic").save("python")
    run("fit", "v.csv", "--categorical", name, "--out", "command", "--predictor", "deterministic")
    assert column(run("predict", "python", "v.csv").stdout) == y.tolist()
    assert pb.load("command").predict(frame).tolist() == y.tolist()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.assign(size=FRAME["size"].where(FRAME.index != 3, 9)), "'size'"),
        (FRAME[:-1], "63 rows"),
        (FRAME.drop(columns="weight"), "'weight'"),
    ],
)
def test_verify_fails_on_changed_data(frame, message):
    run("fit", "t.csv", "--out", "m")
    frame.to_csv("changed.csv", index=False)
    result = run("verify", "m", "changed.csv", "--report", "r.html")
    assert (result.exit_code, result.stdout, os.path.exists("r.html")) == (1, "", False)
    assert message in result.stderr


def test_a_changed_model_fails_verify_and_is_refused_by_predict(folder):
    run("fit", "t.csv", "--out", "m")
    (folder / "m").write_bytes(
        (folder / "m").read_bytes().replace(b'bound\\": 0.', b'bound\\":-0.')
    )
    result = run("verify", "m", "t.csv")
    assert (result.exit_code, "certificate's bound" in result.stderr) == (1, True)
    assert run("predict", "m", "t.csv").exit_code == 2


def test_audit_matches_python_and_verifies():
    given = kinds.inputs("audit", FRAME)
    pd.DataFrame({"truth": FRAME["two"], **given}).to_csv("p.csv", index=False)
    flags = ["--target", "truth", "--prediction", "predictions", "--score", "scores"]
    record = json.loads(run("audit", "p.csv", *flags, "--json", "--out", "a").stdout)
    expected = kinds.fit("audit", FRAME).certificate
    assert (record["bound"], record["auc_bound"]) == (expected.bound, expected.auc_bound)
    assert run("verify", "a", "p.csv").exit_code == 0
    assert run("verify", kinds.FIXTURES / "audit.model", "p.csv", *flags).exit_code == 0
    assert "no predictor" in run("predict", "a", "p.csv").stderr


def test_require_bound_is_a_gate():
    bound = json.loads(run("fit", "t.csv", "--json").stdout)["bound"]
    assert run("fit", "t.csv", "--require-bound", bound).exit_code == 0
    failed = run("fit", "t.csv", "--json", "--require-bound", bound * 0.999)
    assert (failed.exit_code, json.loads(failed.stdout)["bound"]) == (1, bound)
    miss = ["fit", "t.csv", "--positive", "YES", "--max-miss-rate", 0.3]
    assert "false_alarm_bound" in run(*miss, "--require-bound", 0.01).stderr


def test_labels_stay_text_in_every_output(folder):
    labels = {"yes": "=1+1", "no": "<script>\x1b[2J"}
    FRAME[["size"]].assign(label=FRAME["two"].map(labels)).to_csv("h.csv", index=False)
    shown = run("fit", "h.csv", "--out", "m", "--report", "r.html", "--plot", "p.png", color=True)
    assert "\x1b" not in shown.stdout
    assert "<script>" not in (folder / "r.html").read_text("utf-8")
    assert (folder / "p.png").read_bytes()[:4] == b"\x89PNG"
    assert set(column(run("predict", "m", "h.csv").stdout)) == {"'=1+1", labels["no"]}
    run("verify", "m", "h.csv", "--report", "v.html")
    assert "by a digest of each column" in (folder / "v.html").read_text("utf-8")


def test_report_from_python(folder):
    model = pb.load(kinds.FIXTURES / "learned.model")
    pb.report(model, "r.html")
    assert "Training the posterior" in (folder / "r.html").read_text("utf-8")
    with pytest.raises(pb.InputError, match=r"end in \.html"):
        pb.report(model, "r.doc")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit t.csv --out t.csv", "overwrite"),
        ("fit t.csv --out a --report a", "overwrite"),
        ("fit t.csv --out nowhere/m", "folder does not exist"),
        ("fit t.csv --report .", "is a folder"),
        ("fit t.csv --plot p.bmp", ".png"),
        ("fit t.csv --require-bound nan", "--require-bound"),
        ("fit t.csv --positive maybe --max-miss-rate 0.3", "'maybe' is not among"),
        ("fit t.csv --positive yes --max-miss-rate 1", "between 0 and 1"),
        ("fit t.csv --positive yes --max-miss-rate 0.01", "at least 368"),
        ("fit t.csv --positive yes", "go together"),
        ("fit t.csv --positive yes --max-miss-rate 0.3 --loss balanced", "loss of its own"),
        ("fit t.csv --positive yes --max-miss-rate 0.3 --predictor gibbs", "one fixed predictor"),
        ("fit t.csv --groups colour", "3 groups are too few"),
        ("fit t.csv --test-labels t.csv", "Add --test"),
        ("predict t.csv t.csv", "not a model file"),
        ("verify t.csv t.csv", "not a model file"),
        ("audit all.csv --target price --prediction size", "fixed in advance"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(folder, arguments, message):
    result = run(*arguments.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
    assert sorted(os.listdir(folder)) == ["all.csv", "t.csv"]


def test_help_and_version_load_nothing_heavy():
    code = """
import sys
from pacbayes_jax.cli import main
for words in (["--version"], ["--help"], *([name, "--help"] for name in main.commands)):
    main(words, standalone_mode=False)
assert not {"numpy", "jax", "pyarrow"} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.count("Examples:") == 9


@posix
def test_ctrl_c_is_quiet():
    os.mkfifo("slow.csv")
    # A test run in the background inherits an ignored SIGINT.
    code = "import signal as s, pacbayes_jax.cli as c; s.signal(s.SIGINT, s.SIG_DFL); c.main()"
    arguments = [sys.executable, "-c", code, "fit", "slow.csv"]
    process = subprocess.Popen(arguments, stderr=subprocess.PIPE)
    with open("slow.csv", "w"):  # returns once the command has opened it too
        process.send_signal(signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == (b"", 130)


@posix
def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    arguments = ["predict", kinds.FIXTURES / "hold-out.model", "all.csv"]
    done = subprocess.run([*COMMAND, *arguments], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.stderr, done.returncode) == (b"", 141)


@posix
def test_a_full_disk_leaves_the_old_model(folder):
    (folder / "m").write_text("old")
    limited = ["sh", "-c", 'ulimit -f 4; exec "$@"', "sh", *COMMAND]
    done = subprocess.run([*limited, "fit", "t.csv", "--out", "m"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert ((folder / "m").read_text(), len(os.listdir(folder))) == ("old", 3)
