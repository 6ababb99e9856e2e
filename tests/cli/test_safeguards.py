"""The command loses no work, and says so when a flag or a file would mislead."""

import io
import json
import os
import signal

import jax
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pacbayes_jax as pb
from pacbayes_jax import reports
from pacbayes_jax.cli import _interrupts, main
from pacbayes_jax.cli._cache import use_compilation_cache

from models import kinds

FRAME = kinds.rows()[[*kinds.INPUTS, "two"]]
MODEL = kinds.FIXTURES / "hold-out.model"
FIT = "fit t.csv --predictor deterministic --features linear"
AUDIT = "audit p.csv --target two"
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and /dev")


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("t.csv", index=False)
    FRAME.assign(two=FRAME["two"].str[0]).to_csv("y-or-n.csv", index=False)
    FRAME.assign(two=FRAME["two"].replace("yes", "y")).to_csv("y-or-no.csv", index=False)
    FRAME.assign(prediction=FRAME["two"], risk=1.0 * (FRAME["two"] == "no")).to_csv("p.csv")
    return tmp_path


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} --test y-or-n.csv", "Spell the labels alike"),
        ("fit t.csv --test y-or-no.csv --positive yes --max-miss-rate 0.3", "has any of 'yes'"),
        (f"{FIT} --report a.pdf", "writes HTML, so its name should end in .html"),
        (f"{AUDIT} --report a.DOCX", ".png, .svg or .pdf"),
        *((f"{line} --require-bound 10", "For 10%, pass 0.1.") for line in (FIT, AUDIT, "demo")),
        (f"verify {MODEL} t.csv --require-bound 10", "is a fraction"),
        *((f"{line} --delta 0.95", "pass --delta 0.05.") for line in (FIT, AUDIT, "bound seeger")),
        ("bound seeger --risk 0 --kl 1 --n 9 --set delta=0.9", "chance that the bound is false"),
        ("audit t.csv --target two --threshold 1", "needs scores to cut"),
    ],
)
def test_a_mistake_is_refused_before_any_fit(monkeypatch, line, message):
    monkeypatch.setattr("pacbayes_jax.fitting.fit", None)
    result = run(line)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_a_required_bound_on_numbers_is_in_their_units():
    line = "audit p.csv --target size --prediction risk --clip 20 --require-bound"
    assert (result := run(f"{line} 10")).exit_code == 0
    assert "Any model meets" not in result.stderr
    assert "Any model meets --require-bound 20" in run(f"{line} 20").stderr


def test_a_test_label_that_is_no_class_stays_on_record():
    result = run(f"{FIT} --test y-or-no.csv --json")
    assert "not 'y'" in result.stderr
    assert json.loads(result.stdout)["notes"][3].startswith("Warning: Test rows:")


def test_a_test_that_fails_after_the_fit_costs_no_model(monkeypatch):
    def refuse(*_, **__):
        raise pb.InputError("No.")

    monkeypatch.setattr(pb.Model, "risk", refuse)
    result = run(f"{FIT} --test t.csv --out m")
    assert (result.exit_code, result.stdout) == (2, f"{pb.load('m').certificate}\n")
    assert "not measured on the --test file. No. Written: 'm'." in result.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_report_that_cannot_be_written_costs_no_certificate(monkeypatch):
    monkeypatch.setattr(reports, "render", lambda *_: b"page")
    result = run(f"{AUDIT} --out m --report /dev/full --plot p.png")
    assert (result.exit_code, result.stdout) == (2, f"{pb.load('m').certificate}\n")
    assert "Written: 'm'. Not written: '/dev/full'. Not written: 'p.png'." in result.stderr


@posix
def test_ctrl_c_before_the_report_says_that_the_old_one_remains(folder, monkeypatch):
    def leave(status):
        raise SystemExit(status)

    (folder / "r.html").write_text("old")
    monkeypatch.setattr(reports, "render", lambda *_: signal.raise_signal(signal.SIGINT))
    monkeypatch.setattr(_interrupts.os, "_exit", leave)
    # A test run in the background inherits an ignored SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = run(f"{AUDIT} --out m --report r.html")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (result.exit_code, result.stdout) == (130, f"{pb.load('m').certificate}\n")
    assert "Written: 'm'. Not written: 'r.html', where an older file remains." in result.stderr


@posix
def test_a_descriptor_is_appended_to(folder):
    (folder / "log").write_text("kept\n")
    with open("log", "a") as log:
        os.symlink(f"/dev/fd/{log.fileno()}", "stdout")  # as /dev/stdout is
        assert run(f"predict {MODEL} t.csv --out stdout").exit_code == 0
    assert (folder / "log").read_text() == "kept\n" + run(f"predict {MODEL} t.csv").stdout


@pytest.mark.parametrize("path", [None, io.BytesIO(), 3, "a\0b"])
def test_what_is_no_path_gets_one_error(path):
    model = pb.load(MODEL)
    for call in (pb.load, model.save, lambda path: pb.report(model, path)):
        with pytest.raises(pb.InputError, match="must be the name of a file"):
            call(path)


def test_the_positive_label_is_remembered_for_verify():
    assert "worse than chance" in run(f"{AUDIT} --score risk").stderr
    result = run(f"{AUDIT} --score risk --positive NO --json --out a")
    assert (result.stderr, json.loads(result.stdout)["empirical_auc"]) == ("", 1)
    assert run("verify a p.csv").exit_code == 0


def test_an_audit_looks_for_repeated_ids_in_the_other_columns():
    y = np.arange(240) % 2
    loans = {"loan_id": np.arange(240) // 12, "two": y, "prediction": y}
    # `fit` would refuse the last column, which an audit does not need.
    pd.DataFrame(loans | {"odd": ["12 kg", *np.sin(np.arange(239))]}).to_csv("p.csv", index=False)
    assert "Warning: These columns look like ids that repeat: 'loan_id'" in run(AUDIT).stderr
    assert run(f"{AUDIT} --groups loan_id").stderr == ""


@pytest.mark.parametrize(
    ("name", "value", "changed"),
    [
        ("jax_compilation_cache_dir", "mine", []),
        ("jax_enable_compilation_cache", False, []),
        ("jax_persistent_cache_min_compile_time_secs", 5.0, ["jax_compilation_cache_dir"]),
    ],
)
def test_the_users_own_cache_settings_are_kept(folder, monkeypatch, name, value, changed):
    updates = {}
    own = {"jax_compilation_cache_dir": None, "jax_enable_compilation_cache": True, name: value}
    settings = jax.config.values | own
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    monkeypatch.setattr(type(jax.config), "values", settings)
    monkeypatch.setattr(jax.config, "update", updates.__setitem__)
    use_compilation_cache()
    assert list(updates) == changed
