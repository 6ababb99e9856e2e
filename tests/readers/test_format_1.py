"""Models that release 0.2.0 saved from data that is now read otherwise.

Each was fitted with linear features and the deterministic predictor, on a frame from here or on
the file beside it. predictions.json holds what that release predicted for the same rows.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import pacbayes_jax as pb
from pacbayes_jax.cli._reading import source_of
from pacbayes_jax.readers import Hints, Roles, read_answers, read_like

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FOLDER = Path(__file__).parents[1] / "fixtures" / "reading-1"
Y = [i // 2 % 2 for i in range(20)]
MIXED = [str(label) if i % 3 == 0 else label for i, label in enumerate(Y)]
FRAME = pd.DataFrame(
    {
        "number": [f"{label}.5" for label in Y],
        "word": ["Red", "red", "red", "red", "?"] * 4,
        "time": [pd.Timestamp(f"2024-01-01T10:00+0{1 + label}:00") for label in Y],
        "month": pd.period_range("2024", periods=20, freq="M"),
        1: Y,
        "1": range(20),
    }
)
FILES = ("declared.arff", "int96.parquet", "qid.libsvm", "stray.csv")


def saved_again(name, folder):
    pb.load(FOLDER / f"{name}.model").save(folder / "again.model")
    return pb.load(folder / "again.model")


@pytest.mark.parametrize("name", ["frame", *FILES])
def test_a_model_reads_its_data_as_it_did(name, tmp_path):
    for model in (pb.load(FOLDER / f"{name}.model"), saved_again(name, tmp_path)):
        X, y = FRAME, MIXED
        if name in FILES:
            data = read_like(FOLDER / name, Hints(), source_of(model), labelled=True)
            X, y = data.X, data.y
        pb.verify(model, X, y, rebuild=True)
        expected = json.loads((FOLDER / "predictions.json").read_text())[name]
        assert model.predict(X).tolist() == expected


def test_an_audit_reads_its_predictions_as_it_did(tmp_path):
    pb.verify(saved_again("mixed", tmp_path), MIXED, Y)
    audit = saved_again("guarded.csv", tmp_path)
    hints = Hints(format_1=audit._fitted.options.format == 1)
    X = read_answers(FOLDER / "guarded.csv", hints, Roles(target="y", prediction="prediction"))[0].X
    assert pb.verify(
        audit, X["predictions"].rows(), X["y"].rows()
    ).certificate.empirical_risk == pytest.approx(2 / 3)
