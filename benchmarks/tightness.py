"""How tight `pb.fit` is on small tables, beside published bounds and plain hold-out tests.

    python benchmarks/tightness.py DATA [--repeats 10] [--only NAME]... [--plot PNG]

DATA/tables holds NAME.csv, with the class in `label`, and published.json, which gives each table's
`train_rows` and `published` bound. Every figure is a mean over random training sets of that size.
"""

import argparse
import json
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import pacbayes_jax as pb
from pacbayes_jax.fitting import _holdout

# No default of `fit` was chosen by looking at its results on these.
SET_ASIDE = {"breast-cancer", "heart", "ionosphere", "letter-OQ", "mushroom"}

RIVALS = {
    "logistic": lambda: LogisticRegression(max_iter=1000),
    "svm": SVC,
    "boosting": HistGradientBoostingClassifier,
}


PLAIN_SPLITS = 3  # a plain test's figure is a mean over so many, which only lowers its noise


def pipeline(learner):
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer(
        (one_hot, make_column_selector(dtype_exclude="number")), remainder="passthrough"
    )
    return make_pipeline(encoder, StandardScaler(), learner())


def held_out(learner, X, y, seed):
    """The Clopper-Pearson bound of a model that is trained on half of the rows. None is ours."""
    if learner is None:
        with mock.patch.object(_holdout, "by_size", return_value=0.5):  # its share grows with size
            return pb.fit(X, y, predictor="deterministic", splits=1, seed=seed).certificate.bound
    seen, held = pb.split_rows(X, y, prior_fraction=0.5, seed=seed)
    model = pipeline(learner).fit(X.iloc[seen], y[seen])
    return pb.certify_holdout(model.predict(X.iloc[held]) != y[held]).bound


def measure(frame, size, seed):
    frame = frame.iloc[np.random.default_rng(seed).permutation(len(frame))]
    X, y = frame.drop(columns="label"), frame["label"].to_numpy()
    rows, rest = (X[:size], y[:size]), (X[size:], y[size:])
    default, fixed = pb.fit(*rows), pb.fit(*rows, predictor="deterministic")
    found = {
        "default": default.certificate.bound,
        "test": default.risk(*rest),
        "auc": default.certificate.auc_bound,
        "fixed": fixed.certificate.bound,
        "fixed test": fixed.risk(*rest),
        "fixed auc": fixed.certificate.auc_bound,
        "plain auc": pb.fit(*rows, predictor="deterministic", splits=1).certificate.auc_bound,
        "gaussian": pb.fit(*rows, prior="learned").certificate.bound,
    }
    for name in ("logistic", "boosting"):
        found[f"fixed {name}"] = pb.fit(*rows, learner=pipeline(RIVALS[name])).certificate.bound
    for name, learner in ({"ours": None} | RIVALS).items():
        found[name] = np.mean([held_out(learner, *rows, i) for i in range(PLAIN_SPLITS)])
    return found


def ratios(results):
    best = results[list(RIVALS)].min(axis=1)
    pairs = [("fixed", "ours"), ("fixed logistic", "logistic"), ("fixed boosting", "boosting")]
    pairs += [("default", "ours"), ("default", "logistic"), ("default", "fixed")]
    pairs += [("default", "published"), ("gaussian", "published")]
    found = {f"{ours} / {theirs}": results[ours] / results[theirs] for ours, theirs in pairs}
    found |= {f"{ours} / best of three": results[ours] / best for ours in ("fixed", "default")}
    found |= {f"plain auc - {x}": results["plain auc"] - results[x] for x in ("auc", "fixed auc")}
    return pd.DataFrame(found)


def plot(results, path):
    results = results.sort_values("published")
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for column, label, marker, colour in (
        ("published", "Germain et al. (2009)", "s", "#999999"),
        ("logistic", "hold-out test of a logistic regression", "x", "#b34700"),
        ("default", "pb.fit", "o", "#1f4e8c"),
        ("fixed", "pb.fit, deterministic", "|", "#007a5e"),
    ):
        axes.plot(100 * results[column], results.index, marker, color=colour, label=label)
    axes.set(xlabel="certified error rate (%), at 95% confidence; lower is better", xlim=0)
    axes.grid(axis="y", color="#e5e5e5")
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--only", action="append")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)

    folder, rows = options.data / "tables", {}
    for name, facts in sorted(json.loads((folder / "published.json").read_text()).items()):
        if options.only and name not in options.only:
            continue
        frame, size = pd.read_csv(folder / f"{name}.csv"), facts["train_rows"]
        runs = pd.DataFrame([measure(frame, size, seed) for seed in range(options.repeats)])
        rows[name] = {"rows": size, "published": facts["published"], **runs.mean()}
        print(name, {key: round(float(x), 4) for key, x in rows[name].items()}, flush=True)

    results = pd.DataFrame.from_dict(rows, orient="index")
    each, aside = ratios(results), results.index.isin(SET_ASIDE)
    parts = {"development": each[~aside], "set aside": each[aside], "all": each}
    summary = {name: part.median() for name, part in parts.items()}
    summary |= {"least": each.min(), "most": each.max()}
    print(pd.DataFrame(summary).to_string(float_format="{:.3f}".format))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
