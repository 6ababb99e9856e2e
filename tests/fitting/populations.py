"""Finite populations of groups, in which every statement of a certificate has a known truth."""

import collections
from typing import NamedTuple

import jax
import numpy as np
from scipy.stats import binom

import pacbayes_jax as pb
from pacbayes_jax.routes import Holdout, Sequential

DELTA = 0.3


def limit(runs, delta=DELTA):
    """A sound guarantee is false more often than this in one test of a thousand."""
    return binom.ppf(0.999, runs, delta)


class Population(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray | None = None  # in runs, numbered from 0

    @property
    def weights(self):
        """Each row's chance of being a random row of a random group."""
        if self.groups is None:
            return np.ones(len(self.y))
        return 1 / np.bincount(self.groups)[self.groups]

    def sample(self, rng, n):
        if self.groups is None:
            rows = rng.integers(len(self.y), size=n)
            return self.X[rows], self.y[rows], None
        picked = [np.flatnonzero(self.groups == g) for g in rng.choice(self.groups[-1] + 1, n)]
        rows = np.concatenate(picked)
        return self.X[rows], self.y[rows], np.repeat(np.arange(n), [len(p) for p in picked])


def blobs(shares, *, d=2, signal=1.0, tied=False, size=2000):
    """Classes with these shares, a `signal` apart along the first column."""
    rng = np.random.default_rng(1)
    y = rng.choice(len(shares), size, p=shares)
    X = rng.normal(size=(size, d))
    X[:, 0] += signal * y
    return Population(1.0 * (X[:, :1] > signal / 2) if tied else X, y)


def patients(*, numbers=False):
    """Groups of near copies, a few with mixed labels. The large ones are the easier."""
    rng = np.random.default_rng(2)
    sizes = rng.choice([1, 3, 20], 400, p=[0.4, 0.3, 0.3])
    groups = np.repeat(np.arange(len(sizes)), sizes)
    centres = rng.normal(size=(len(sizes), 2))
    aims = centres[:, 0] + rng.normal(size=len(sizes)) * np.where(sizes > 3, 0.5, 1.2)
    X = centres[groups] + 0.05 * rng.normal(size=(len(groups), 2))
    y = aims[groups] + 0.1 * rng.normal(size=len(groups))
    return Population(X, y if numbers else (y > 0.3).astype(int), groups)


def true_auc(scores, y, weights):
    """A tie counts one half. Rounding makes ties of the equal rows that BLAS scored apart."""
    scores = scores.round(9)
    order = np.argsort(scores[y == 0])
    below = np.cumsum([0, *weights[y == 0][order]])
    places = (scores[y == 0][order].searchsorted(scores[y == 1], end) for end in ("left", "right"))
    beaten = sum(below[place] for place in places) / (2 * below[-1])
    return np.average(beaten, weights=weights[y == 1])


def false_statements(model, certificate, population, loss, run):
    """The names of the statements that are false, by the model's public methods."""
    X, y, weights = population.X, population.y, population.weights
    name = getattr(loss, "name", loss)

    def losses(guesses):
        if name in ("zero-one", "balanced", "miss-rate"):
            return guesses != y
        errors = np.abs(guesses - y)
        clipped = np.minimum(errors, loss.limit)
        return {"within": errors > loss.limit, "absolute": clipped, "squared": clipped**2}[name]

    def by_class(values):
        return np.bincount(y, weights * values) / np.bincount(y, weights)

    def risk(guesses):
        if name == "miss-rate":
            return by_class(losses(guesses))[loss.positive]
        if name == "balanced":
            return by_class(losses(guesses)).mean()
        return np.average(losses(guesses), weights=weights)

    ours = isinstance(model, pb.Model)
    guesses = model.predict(X, key=jax.random.key(run)) if ours else model.predict(X)
    false = {"bound": risk(guesses) > certificate.bound}
    if ours:
        point = risk(model.predict_mean(X))
        false["mean"] = point > certificate.mean_predictor_bound
        # A Gaussian route compares with a predictor that is not public.
        if isinstance(model._fitted.route, Sequential | Holdout):
            false["hold-out"] = point > certificate.holdout_bound
    if certificate.class_bounds:
        bounds = [certificate.class_bounds[k] for k in range(y.max() + 1)]
        false["classes"] = np.any(by_class(losses(guesses)) > bounds)
    if certificate.auc_bound is not None:
        false["auc"] = true_auc(model.decision_function(X), y, weights) < certificate.auc_bound
    if name == "miss-rate":
        alarms = np.average(guesses == loss.positive, weights=weights * (y != loss.positive))
        false["alarms"] = alarms > certificate.false_alarm_bound
        false["either"] = false["alarms"] or false["bound"]
    else:
        constants = np.unique(np.quantile(y, np.linspace(0, 1, 21), method="nearest"))
        best = min(risk(constant) for constant in constants)
        false["baseline"] = best > certificate.baseline_bound + 1e-12
    return [statement for statement, is_false in false.items() if is_false]


def count_false(population, n, runs, *, loss="zero-one", audited=None, **options):
    """How often each statement is false, over fits or audits of n fresh rows or groups."""
    rng, counts = np.random.default_rng(0), collections.Counter()
    if population.y.dtype.kind == "i":
        options.setdefault("schema", pb.Schema(classes=range(population.y.max() + 1)))
    for run in range(runs):
        X, y, groups = population.sample(rng, n)
        given = {"loss": loss, "groups": groups, "delta": DELTA, "seed": run, **options}
        if audited is None:
            # One split leaves the statements the least slack, and test_splits.py covers more.
            model = pb.fit(X, y, **{"features": "linear", "splits": 1} | given)
            certificate = model.certificate
        else:
            model, certificate = audited, pb.audit(audited, X, y, **given).certificate
        counts.update(false_statements(model, certificate, population, loss, run))
    print(f"False of {runs}: {dict(counts)}")
    return counts


def worst(counts):
    return max(counts.values(), default=0)
