"""From a file of scores to a filed report, marked predictions and a monitor."""

import csv
import datetime
import hashlib
import io
import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

import pacbayes_jax as pb
from pacbayes_jax.cli import main
from pacbayes_jax.models import container

AUDIT = "audit loans.csv --target outcome"
SCORES = f"{AUDIT} --score risk --positive bad"
EVERYTHING = (
    f"{SCORES} --threshold 0.5 --by region --by sex --max-error 0.1 --against old "
    "--against-threshold 0.5"
)


def run(command, status=0):
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def sha256(name):
    return hashlib.sha256(Path(name).read_bytes()).hexdigest()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, loans, later):
    monkeypatch.chdir(tmp_path)
    loans.to_csv("loans.csv", index=False)
    later.to_csv("later.csv", index=False)


def test_the_command_gives_what_python_does_and_each_verifies_the_other(loans):
    printed = json.loads(run(f"{EVERYTHING} --json --out m").stdout)
    given = {"scores": loans.risk, "by": loans[["region", "sex"]], "against": loans.old}
    options = {"positive": "bad", "threshold": 0.5, "max_error": 0.1, "against_threshold": 0.5}
    audit = pb.audit_predictions(None, loans.outcome, **given, **options)
    expected = audit.certificate.to_dict() | {"notes": printed["notes"]}
    assert {name: printed[name] for name in expected} == expected
    assert printed["comparison"]["verdict"] == "better"
    assert printed["subgroup_bounds"]["region=isles"][1] > 0.99
    pb.verify("m", given, loans.outcome)
    audit.save("p")
    assert "--target and --score and --against" in run("verify p loans.csv", 2).stderr
    run("verify p loans.csv --target outcome --score risk --against old")


@pytest.mark.parametrize(
    "command",
    [
        f"{SCORES} --by region",
        f"{SCORES} --min-precision 0.85",
        f"{SCORES} --max-miss-rate 0.1",
        f"{SCORES} --threshold 0.5 --miss-cost 5 --false-alarm-cost 1 --weight size --max-weight 4",
        f"{AUDIT} --prediction decision --means approve good --means decline bad --groups id",
    ],
)
def test_every_kind_is_saved_verified_and_monitored(command, loans):
    run(f"{command} --out m")
    loans.to_parquet("same.parquet")
    run("verify m same.parquet")
    run("monitor m same.parquet")
    loans.assign(outcome=loans.outcome[::-1].to_numpy()).to_csv("other.csv", index=False)
    run("verify m other.csv", 1)
    run("monitor m other.csv", 1)


@pytest.mark.parametrize(
    ("where", "change"),
    [
        (["certificate", "precision_bound"], 1e-4),
        (["certificate", "recall_bound"], 1e-4),
        (["certificate", "threshold"], 1e-12),
        (["certificate", "subgroup_bounds", 0, 1, 0], 1e-4),
        (["certificate", "subgroup_bounds", 0, 1, 1], -1e-4),
        (["certificate", "gap_bounds", 1, 1, 1], -1e-4),
        (["certificate", "referral", "cutoff"], -1e-12),
        (["certificate", "referral", "error_bound"], -1e-4),
        (["certificate", "referral", "share_bound"], -1e-4),
        (["certificate", "comparison", "lower"], 1e-4),
        (["certificate", "comparison", "upper"], -1e-4),
        (["certificate", "class_counts", 0, 1], 1),
        (["route", "max_error"], 0.01),
        (["route", "tested", "threshold"], 0.01),
        (["route", "other", "positive"], -1),
    ],
    ids=str,
)
def test_verify_finds_a_claim_that_was_made_stronger(where, change):
    run(f"{EVERYTHING} --out m")
    kind, _, record, _ = container.read("m")
    part = record
    for key in where[:-1]:
        part = part[key]
    part[where[-1]] += change
    container.write("m", kind, record)
    run("verify m loans.csv", 1)
    if abs(change) == 1e-4:
        part[where[-1]] -= 2 * change
        container.write("m", kind, record)
        run("verify m loans.csv")


@pytest.mark.parametrize(
    ("command", "edits"),
    [
        ("--max-miss-rate 0.1", {"certificate": {"false_alarm_bound": None}}),
        (
            "--threshold 0.5 --miss-cost 5 --false-alarm-cost 1",
            {
                "route": {"flags": False},
                "certificate": dict.fromkeys(
                    ["positive", "empirical_precision", "empirical_recall"]
                )
                | dict.fromkeys(["precision_bound", "recall_bound"]),
            },
        ),
        ("--threshold 0.5", {"source": {"score": 77}}),
    ],
)
def test_verify_finds_what_was_left_out_to_mislead(command, edits):
    run(f"{SCORES} {command} --out m")
    kind, _, record, _ = container.read("m")
    container.write("m", kind, record | {part: record[part] | x for part, x in edits.items()})
    run("verify m loans.csv", 1)


def test_an_audit_remembers_how_its_subgroups_were_read(loans):
    loans.assign(region=loans.region.replace("south", "North")).to_csv("loans.csv", index=False)
    printed = run(f"{SCORES} --by region --exact-text --missing isles --out m --json").stdout
    assert list(json.loads(printed)["subgroup_bounds"]) == ["North", "east", "north", "(missing)"]
    assert "no use for --against" in run("verify m loans.csv --against old").stderr


def test_an_audit_remembers_a_decimal_mark_that_it_was_told(loans):
    loans.assign(risk=loans.risk + 1).to_csv("loans.csv", index=False, sep=";", float_format="%.3f")
    run(f"{SCORES} --threshold 1500 --decimal , --out m")
    run("verify m loans.csv")
    run("monitor m loans.csv")


def test_exact_text_keeps_a_prediction_apart_from_a_label():
    Path("t.csv").write_text("y,prediction\n" + "a,a\nb,b\nb,b\na,A\n" * 10)
    for flag, risk in (("", 0), ("--exact-text", 0.25)):
        printed = json.loads(run(f"audit t.csv --target y --json {flag}").stdout)
        assert printed["empirical_risk"] == risk


def test_predict_marks_the_referrals_and_carries_columns_through(later):
    cutoff = json.loads(run(f"{EVERYTHING} --json --out m").stdout)["referral"]["cutoff"]
    later.assign(region="=1+1").drop(columns="outcome").to_csv("new.csv", index=False)
    result = run("predict m new.csv --keep id --keep region")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [row["id"] for row in rows] == later.id.tolist()
    assert [row["prediction"] == "bad" for row in rows] == (later.risk >= 0.5).tolist()
    assert [row["referred"] == "True" for row in rows] == (
        abs(later.risk.astype("float32").astype(float) - 0.5) < cutoff
    ).tolist()
    assert (rows[0]["region"], "apostrophe" in result.stderr) == ("'=1+1", True)


def test_a_fitted_model_carries_an_id_and_is_monitored(loans):
    loans[["id", "risk", "outcome"]][:300].to_csv("few.csv", index=False)
    run("fit few.csv --ignore id --features linear --splits 1 --out m")
    assert run("predict m later.csv --keep id").stdout.splitlines()[2].startswith("00001,")
    first, second = (json.loads(run("monitor m later.csv --json", 1).stdout) for _ in range(2))
    assert 500 < first["alarm_row"] < 800
    assert first == second


def test_the_report_names_its_sources_and_keeps_names_as_text(loans):
    loans.assign(region=loans.region.replace("isles", "<script>")).to_csv("loans.csv", index=False)
    command = f"{EVERYTHING} --out m --report r.html --require-bound 0.15 --json"
    filing = json.loads(run(command, 1).stdout)["filing"]
    assert (filing["data"]["sha256"], filing["model"]["sha256"]) == (
        sha256("loans.csv"),
        sha256("m"),
    )
    assert (filing["command"], filing["required_bound_met"]) == (f"pacbayes {command}", False)
    assert abs(datetime.date.fromisoformat(filing["date"]) - datetime.date.today()).days <= 1
    page = Path("r.html").read_text("utf-8")
    said = [filing["command"], filing["date"], sha256("loans.csv"), sha256("m"), "jax "]
    said += [f"bad: {sum(loans.outcome == 'bad')}", "15% is not met", "region=&lt;script&gt;"]
    assert [
        words for words in (*said, "plot-subgroups", "plot-referrals") if words not in page
    ] == []
    assert "<script" not in page
    assert len(re.findall(r"\.( |$)", re.search('"summary">(.*)</p>', page)[1])) == 3
    row = json.loads(run("monitor m later.csv --json --report r.html", 1).stdout)["alarm_row"]
    page = Path("r.html").read_text("utf-8")
    assert all(
        x in page for x in (f"By row {row}", "plot-evidence", sha256("m"), sha256("later.csv"))
    )


def test_a_report_from_python_has_digests_and_a_verdict(loans):
    audit = pb.audit_predictions(
        None, loans.outcome, scores=loans.risk, positive="bad", threshold=0.5
    )
    pb.report(audit, "r.html", require_bound=0.3)
    assert all(x in Path("r.html").read_text("utf-8") for x in ("not saved; SHA-256", "30% is met"))
    audit.save("m")
    pb.report(pb.verify("m", loans.risk, loans.outcome), "r.html")
    assert sha256("m") in Path("r.html").read_text("utf-8")
    with pytest.raises(pb.InputError, match="as a fraction"):
        pb.report(audit, "r.html", require_bound=30)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{AUDIT} --score risk --positive late --threshold 0.5", "'late' is not among"),
        (f"{SCORES} --threshold 50", "flags no row"),
        (f"{SCORES} --require-bound 0.8", "For an AUC of 0.8, require 0.2"),
        (f"{SCORES} --by id", "'id' has 1,200 different values"),
        (f"{SCORES} --min-precision 0.9999", "No threshold can be proved"),
        (f"{SCORES} --min-precision 90", "--min-precision must be strictly between"),
        (f"{SCORES} --threshold 0.5 --prediction decision", "drop --prediction"),
        (f"{SCORES} --threshold 0.5 --miss-cost 5", "go together"),
        (f"{SCORES} --threshold 0.5 --against outcome", "names the target"),
        (f"{AUDIT} --prediction decision", "--means PREDICTION LABEL"),
        (f"{AUDIT} --prediction decision --means good approve", "Give the prediction first"),
        (
            "audit gaps.csv --target outcome --score risk",
            "'risk' needs a value in each row, but row 3",
        ),
        ("monitor m gaps.csv", "row 3 is empty"),
        ("monitor m absent.csv", "no file of that name"),
        ("monitor m late.csv", "row 2 is none of the audit's classes"),
        ("monitor loans.csv later.csv", "not a model file"),
        ("predict m late.csv --keep prediction", "has its own column 'prediction'"),
        ("predict m later.csv --keep nothing", "no column 'nothing'"),
        ("plan --risk 0.2 --target 0.15", "No number of rows"),
    ],
)
def test_bad_input_has_one_message_and_its_own_status(command, message):
    Path("gaps.csv").write_text("outcome,risk\nbad,0.9\ngood,0.1\nbad,\n")
    Path("late.csv").write_text("outcome,risk,prediction\nbad,0.9,a\nlate,0.1,b\n")
    run(f"{SCORES} --threshold 0.5 --out m")
    result = run(command, 2)
    assert (message in result.stderr, result.stderr.count("Error:"), result.stdout) == (True, 1, "")


def test_the_planned_rows_are_just_enough():
    n = json.loads(run("plan --risk 0.136 --target 0.15 --json").stdout)["rows"]
    enough, fewer = (pb.certify_holdout([i < int(0.136 * m) for i in range(m)]) for m in (n, 1700))
    assert enough.bound <= 0.15 < fewer.bound
    assert n < 1850
