"""How tight `pb.fit` is on small tables, beside published bounds and plain hold-out tests.

    python benchmarks/tightness.py DATA [--repeats 10] [--only NAME]... [--plot PNG]

DATA/tables holds NAME.csv, with the class in `label`, and published.json, which gives each table's
`train_rows` and `published` bound. Every figure is a mean over random training sets of that size.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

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

# No default of `fit` was chosen by looking at its results on these.
SET_ASIDE = {"breast-cancer", "heart", "ionosphere", "letter-OQ", "mushroom"}

RIVALS = {
    "logistic": lambda: LogisticRegression(max_iter=1000),
    "svm": SVC,
    "boosting": HistGradientBoostingClassifier,
}


def held_out(learner, X, y):
    """The Clopper-Pearson bound of a scikit-learn model that is trained on half of the rows."""
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer(
        (one_hot, make_column_selector(dtype_exclude="number")), remainder="passthrough"
    )
    half = len(y) // 2
    model = make_pipeline(encoder, StandardScaler(), learner()).fit(X[:half], y[:half])
    return pb.certify_holdout(model.predict(X[half:]) != y[half:]).bound


def measure(frame, size, seed):
    frame = frame.iloc[np.random.default_rng(seed).permutation(len(frame))]
    X, y = frame.drop(columns="label"), frame["label"].to_numpy()
    start = time.perf_counter()
    model = pb.fit(X[:size], y[:size])
    seconds = time.perf_counter() - start
    gaussian = pb.fit(X[:size], y[:size], prior="learned").certificate
    return {
        "route": model.certificate.theorem,
        "bound": model.certificate.bound,
        "test": model.risk(X[size:], y[size:]),
        "seconds": seconds,
        "gaussian": gaussian.bound,
        "kl": gaussian.kl,
        "holdout": model.certificate.holdout_bound,
        "fixed": pb.fit(X[:size], y[:size], predictor="deterministic").certificate.bound,
        **{name: held_out(learner, X[:size], y[:size]) for name, learner in RIVALS.items()},
    }


def summarise(title, results):
    best = results[list(RIVALS)].min(axis=1)
    print(
        f"{title} ({len(results)} tables): under the published bound on "
        f"{(results['bound'] < results['published']).sum()}, and the Gaussian on "
        f"{(results['gaussian'] < results['published']).sum()}; median ratio to logistic "
        f"{(results['bound'] / results['logistic']).median():.3f}, to the best of three "
        f"{(results['bound'] / best).median():.3f}, to our own fixed predictor "
        f"{(results['bound'] / results['fixed']).median():.3f}; of that predictor to logistic "
        f"{(results['fixed'] / results['logistic']).median():.3f}"
    )


def plot(results, path):
    results = results.sort_values("published")
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for column, label, marker, colour in (
        ("published", "Germain et al. (2009)", "s", "#999999"),
        ("logistic", "hold-out test of a logistic regression", "x", "#b34700"),
        ("bound", "pb.fit", "o", "#1f4e8c"),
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
        route = "/".join(runs.pop("route").unique())
        rows[name] = {"rows": size, "route": route, "published": facts["published"], **runs.mean()}

    results = pd.DataFrame.from_dict(rows, orient="index")
    aside = results.index.isin(SET_ASIDE)
    for title, part in (("Used in development", results[~aside]), ("Set aside", results[aside])):
        if len(part):
            print(part.to_string(float_format="{:.4f}".format))
            summarise(title, part)
    summarise("All", results)
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
