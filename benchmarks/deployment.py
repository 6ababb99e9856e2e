"""Every route to a deterministic predictor; and the balanced error, AUC and miss rate on adult.

    python benchmarks/deployment.py DATA [--repeats 3] [--only routes|adult]

DATA is as for tightness.py. Each route's figure is at the whole delta, as if it alone were tried.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from tightness import RIVALS, held_out

import pacbayes_jax as pb
from pacbayes_jax.certificates._budget import Budget

METHODS = ("margin", "tandem", "c-bound", "draw")


def each_method(model, X, y):
    fitted = model._fitted
    route, sample = fitted.route, fitted.sample(fitted.preprocessor(X), y, None)
    prover, budget = route._prover(sample), Budget.of(fitted.options.delta)
    return {name: route._main(prover, name, sample, budget).risk.bound for name in METHODS}


def measure(frame, size, seed):
    frame = frame.iloc[np.random.default_rng(seed).permutation(len(frame))[:size]]
    X, y = frame.drop(columns="label"), frame["label"].to_numpy()
    gibbs = pb.fit(X, y, prior="learned").certificate
    fixed = pb.fit(X, y, prior="learned", predictor="deterministic")
    return {
        "logistic": held_out(RIVALS["logistic"], X, y, seed),
        "hold-out": pb.fit(X, y, predictor="deterministic", splits=1).certificate.bound,
        "gibbs": gibbs.bound,
        "twice": min(1, 2 * gibbs.bound),
        "its mean": gibbs.mean_predictor_bound,
        **each_method(fixed, X, y),
        "paid": fixed.certificate.bound,
        "kept": fixed._fitted.route.method,
    }


def routes(folder, repeats):
    rows = {}
    for name, facts in sorted(json.loads((folder / "published.json").read_text()).items()):
        frame = pd.read_csv(folder / f"{name}.csv")
        runs = pd.DataFrame([measure(frame, facts["train_rows"], seed) for seed in range(repeats)])
        kept = "/".join(runs.pop("kept").unique())
        rows[name] = {**runs.mean(), "kept": kept}
    results = pd.DataFrame.from_dict(rows, orient="index")
    print('The hold-out is a plain one; paid is what prior="learned" keeps.')
    print(results.to_string(float_format="{:.4f}".format))
    pairs = [("hold-out", "logistic"), ("margin", "gibbs"), ("its mean", "gibbs")]
    for top, bottom in [*pairs, ("paid", "hold-out")]:
        ratios = results[top] / results[bottom]
        spread = f"{ratios.min():.3f} to {ratios.max():.3f}"
        print(f"{top} / {bottom}: median {ratios.median():.3f}, {spread}")


def adult(folder):
    frame = pd.read_csv(folder / "adult.csv")
    halves = pb.split_rows(frame, frame["label"], prior_fraction=0.5)
    train, test = (frame.iloc[rows] for rows in halves)
    (X, y), (new_X, new_y) = ((f.drop(columns="label"), f["label"]) for f in (train, test))
    rare = y.value_counts().idxmin()
    print(f"adult: {len(y):,} rows fitted, {len(new_y):,} tested; positive is {rare!r}")

    for predictor in ("gibbs", "deterministic"):
        model = pb.fit(X, y, loss="balanced", predictor=predictor)
        print(
            f"balanced error, {predictor}: at most {model.certificate.bound:.4f}, "
            f"test {model.risk(new_X, new_y):.4f}"
        )
    auc = roc_auc_score(new_y, model.decision_function(new_X))
    print(f"AUC of the latter: at least {model.certificate.auc_bound:.4f}, test {auc:.4f}")
    model = pb.fit(X, y, loss=pb.losses.miss_rate(positive=rare, at_most=0.1))
    alarms = np.mean(model.predict(new_X[new_y != rare]) == rare)
    print(f"miss rate: at most {model.certificate.bound}, test {model.risk(new_X, new_y):.4f}")
    print(f"false alarms: at most {model.certificate.false_alarm_bound:.4f}, test {alarms:.4f}")

    # One test set's miss rate has a standard error of about 0.008, so here are many.
    X, y, rates = pd.get_dummies(frame.drop(columns="label")).to_numpy(float), frame["label"], []
    for seed in range(40):
        fitted, tested = pb.split_rows(X, y, prior_fraction=0.5, seed=seed)
        loss = pb.losses.miss_rate(positive=rare, at_most=0.1)
        model = pb.fit(X[fitted], y[fitted], features="linear", loss=loss)
        rates.append(model.risk(X[tested], y[tested]))
    above = sum(rate > 0.1 for rate in rates)
    print(f"40 splits, linear features: test miss rate {np.mean(rates):.4f}, above 0.1 on {above}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["routes", "adult"])
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if options.only != "routes":
        adult(options.data / "tables")
    if options.only != "adult":
        routes(options.data / "tables", options.repeats)


if __name__ == "__main__":
    main()
