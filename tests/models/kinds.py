"""One small model of each kind. Run this file with some kinds, to save them in today's format.

A fixture is never rewritten: it stands for the files that a release saved.
"""

import json
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import pacbayes_jax as pb
from pacbayes_jax.models.container import VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
INPUTS = ["size", "weight", "colour"]
MISS_RATE = pb.losses.miss_rate(positive="no", at_most=0.3)
KINDS = {
    "sequential": ("two", {}),
    "sequential-classes": ("three", {"features": "stumps", "loss": "balanced"}),
    "sequential-groups": ("price", {"groups": "shop", "features": "linear"}),
    "hold-out": ("three", {"predictor": "deterministic", "features": "rbf"}),
    "hold-out-tolerance": ("price", {"predictor": "deterministic", "loss": pb.losses.within(3)}),
    "miss-rate": ("two", {"loss": MISS_RATE}),
    "learned": ("two", {"posterior": "full", "features": "rbf"}),
    "learned-mean": ("price", {"posterior": "diagonal", "predictor": "deterministic"}),
    "data-free": ("three", {"prior": "data-free", "posterior": "isotropic"}),
    "data-free-draw": (
        "two",
        {"prior": "data-free", "posterior": "diagonal", "predictor": "deterministic"},
    ),
    "data-free-power": (
        "two",
        {"prior": "data-free", "posterior": "diagonal", "features": "power"},
    ),
    "image": ("two", {"predictor": "deterministic"}),
    "function": ("two", {"predictor": "deterministic", "features": np.tanh}),
    "audit": ("two", {}),
}


def rows():
    return pd.read_csv(FIXTURES / "rows.csv")


def inputs(kind, frame):
    """The X that this kind takes."""
    if kind == "image":
        numbers = frame[["size", "weight"]].fillna(0).to_numpy()
        return np.round(numbers @ (np.arange(32).reshape(2, 16) ** 2 % 7)).reshape(-1, 4, 4)
    if kind == "audit":
        return {"predictions": np.where(frame["size"] > 0, "yes", "no"), "scores": frame["size"]}
    if kind == "function":
        return frame[["size"]].to_numpy()
    return frame[INPUTS + ["shop"] * ("groups" in KINDS[kind][1])]


def fit(kind, frame):
    target, options = KINDS[kind]
    if kind == "audit":
        return pb.audit_predictions(y=frame[target], **inputs(kind, frame))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return pb.fit(inputs(kind, frame), frame[target], **options)


def load(kind, path):
    return pb.load(path, features=np.tanh if kind == "function" else None)


def behaviour(kind, model, frame):
    """All that a user can see of a model, as JSON."""
    seen = {"certificate": model.certificate.to_dict()}
    if kind != "audit":
        X, y = inputs(kind, frame[:12]), frame[KINDS[kind][0]][:12]
        seen["predict"] = model.predict(X, key=jax.random.key(1)).tolist()
        seen["predict_mean"] = model.predict_mean(X).tolist()
        seen["risk"] = model.risk(X, y)
    return seen


if __name__ == "__main__":
    folder = FIXTURES.with_name(f"format-{VERSION}")
    folder.mkdir(exist_ok=True)
    for name in sys.argv[1:]:
        if not (path := folder / f"{name}.model").exists():
            fitted = fit(name, rows())
            fitted.save(path)
            expected = json.dumps(behaviour(name, fitted, rows()))
            path.with_suffix(".json").write_text(expected + "\n")
