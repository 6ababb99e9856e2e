"""What audits and the monitor achieve, and how long a large audit takes.

    python benchmarks/audits.py DATA [--only NAME]... [--runs N] [--rows N]

DATA holds concrete.csv, and tables/ with adult.csv and the other tables that are named below.
`mapie` needs that package, which the project does not depend on.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pacbayes_jax as pb
from pacbayes_jax.cli import main as command

DELTA = 0.05
# Three of the larger tables whose classes overlap, and the precisions that are asked of them.
TABLES = {
    "tables/adult": (0.7, 0.8, 0.9),
    "svmguide1": (0.95, 0.98),
    "tables/letter-OQ": (0.9, 0.95),
}
METHODS = ("bonferroni_holm", "fixed_sequence", "split_fixed_sequence")


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def regression(options):
    """The model that `fit` tests, audited on the rows that `fit` scored."""
    frame = pd.read_csv(options.data / "concrete.csv")
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()
    print("| clip | measured | `fit` | kl bound | audit | share of the gap closed |")
    for loss in ("auto", pb.losses.absolute(20)):
        found = []
        for seed in range(5):
            model = pb.fit(X, y, predictor="deterministic", splits=1, loss=loss, seed=seed)
            fitted, own = model._fitted, model.certificate
            rows = fitted.sample(None, y, None).order.span(len(y) - own.n)
            audit = pb.audit_predictions(model.predict(X)[rows], y[rows], loss=own._loss)
            bounds = own.bound, own.holdout_bound, audit.certificate.bound
            found.append((own.max_loss, own.empirical_risk, *bounds))
        *_, fit, kl, ours = means = np.mean(found, axis=0)
        print("|", " | ".join(f"{x:.3g}" for x in means), f"| {(kl - ours) / (kl - fit):.0%} |")


def precision(options):
    """The widest gap between the measured precision and its bound, with 1,500 of 5,000 flagged."""
    scores, gaps = np.arange(5000.0)[::-1], []
    for right in range(50, 1501, 50):
        y = (np.arange(5000) < right) | (np.arange(5000) >= 4900)
        found = pb.audit_predictions(None, y, scores=scores, threshold=3500).certificate
        gaps.append(found.empirical_precision - found.precision_bound)
    print(f"The bound on precision is at most {max(gaps):.4f} under the measurement.")


def monitor(options):
    def alarm(audit, *stretches):
        wrong = np.concatenate([rng.random(n) < rate for n, rate in stretches])
        return pb.monitor(audit, np.ones(len(wrong), bool), ~wrong).alarm_row or np.inf

    def audited(errors, n):
        return pb.audit_predictions(np.ones(n, bool), np.arange(n) >= errors)

    rng, runs, audit = np.random.default_rng(0), range(options.runs), audited(103, 1000)
    bound = audit.certificate.bound
    alarms = [alarm(audit, (100_000, bound)) < np.inf for _ in runs]
    print(f"At the bound of {bound:.4f} for 100,000 rows: {np.mean(alarms):.1%} false alarms.")
    for n in (200, 2000):
        alarms = [alarm(audited(rng.binomial(n, 0.1), n), (100_000, 0.1)) < np.inf for _ in runs]
        print(f"After a new audit of {n:,} rows, with no change: {np.mean(alarms):.1%} alarms.")
    for rate in (0.25, 0.15):
        delays = [alarm(audit, (10_000, 0.1), (20_000, rate)) - 10_000 for _ in runs]
        middle, late = np.quantile(delays, [0.5, 0.95])
        print(f"A rise from 0.1 to {rate}: a median of {middle:.0f} rows; 95% within {late:.0f}.")


def mapie(options):
    """A third of each table fits the model, a third chooses the threshold, and a third tests it."""
    from mapie.risk_control import BinaryClassificationController

    def ours(scores, y, least):
        with contextlib.suppress(pb.InputError):
            audit = pb.audit_predictions(None, y, scores=scores, min_precision=least, delta=DELTA)
            return audit.certificate.threshold

    def theirs(method):
        def choose(scores, y, least):
            controller = BinaryClassificationController(
                lambda s: np.column_stack([1 - s, s]),
                "precision",
                least,
                1 - DELTA,
                fwer_method=method,
            )
            if method == "split_fixed_sequence":
                cut = len(y) * 3 // 10
                controller.learn_fixed_sequence_order(scores[:cut], y[:cut])
                scores, y = scores[cut:], y[cut:]
            return controller.calibrate(scores, y).best_predict_param

        return choose

    choosers = {"ours": ours} | {method: theirs(method) for method in METHODS}
    print("| table | precision |", " | ".join(choosers), "|")
    for name, targets in TABLES.items():
        frame = pd.read_csv(options.data / f"{name}.csv")
        y = np.unique(frame.pop("label"), return_inverse=True)[1]
        X, found = pd.get_dummies(frame).to_numpy(float), {}
        for seed in range(20):
            fit, choose, test = np.array_split(np.random.default_rng(seed).permutation(len(y)), 3)
            model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[fit], y[fit])
            scores = model.predict_proba(X)[:, 1]
            for least in targets:
                for who, chooser in choosers.items():
                    threshold, seconds = timed(chooser, scores[choose], y[choose], least)
                    flagged = scores[test] >= (np.inf if threshold is None else threshold)
                    found.setdefault((least, who), []).append(
                        (flagged[y[test] == 1].mean(), seconds)
                    )
        for least in targets:
            results = (np.transpose(found[least, who]) for who in choosers)
            cells = (f"{recall.mean():.3f} ({1000 * np.median(t):.0f} ms)" for recall, t in results)
            print(f"| {Path(name).name} | {least} |", " | ".join(cells), "|")


def scale(options):
    """Two files with 50 subgroups: of predictions, and of 17-digit scores. Best of five runs."""
    rng, n = np.random.default_rng(0), options.rows
    scores = rng.random(n)
    shared = {
        "outcome": 1 * (rng.random(n) < scores),
        "region": pa.array([f"region {i}" for i in range(50)]).take(rng.integers(50, size=n)),
    }
    files = {
        "prediction": (1 * (scores >= 0.5), []),
        "score": (scores, ["--score", "score", "--threshold", "0.5"]),
    }
    print("| file | timed | audit | pyarrow | ratio |")
    for name, (column, flags) in files.items():
        with tempfile.TemporaryDirectory() as folder:
            path, plain = f"{folder}/rows.csv", pyarrow.csv.WriteOptions(quoting_style="none")
            pyarrow.csv.write_csv(pa.table(shared | {name: column}), path, plain)
            words = ["audit", path, "--target", "outcome", "--by", "region", "--json", *flags]
            for how, pair in _contenders(words, path).items():
                ours, theirs = np.min([[timed(one)[1] for one in pair] for _ in range(5)], axis=0)
                print(f"| {name} | {how} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.1f} |")


def _contenders(words, path):
    def audit():
        with contextlib.redirect_stdout(io.StringIO()):
            command(words, standalone_mode=False)

    def process(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    read = f"import pyarrow.csv; pyarrow.csv.read_csv({path!r})"
    return {
        "in a running process": (audit, lambda: pyarrow.csv.read_csv(path)),
        "as a new process": (process("-m", "pacbayes_jax", *words), process("-c", read)),
    }


PARTS = {part.__name__: part for part in (regression, precision, monitor, mapie, scale)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--runs", type=int, default=1000, help="streams for the monitor")
    parser.add_argument("--rows", type=int, default=10_000_000, help="rows of the large audit")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.only or PARTS:
        print(f"\n{name}")
        PARTS[name](options)


main()
