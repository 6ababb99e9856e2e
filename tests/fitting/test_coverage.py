"""False certificates from `fit`, counted against the true risk of `predict`.

The population is a finite table, so averaging a predictor's loss over it gives its true risk.
"""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
from scipy.stats import binom

import pacbayes_jax as pb
from pacbayes_jax import proof
from pacbayes_jax.fitting import _search
from pacbayes_jax.fitting._context import FitContext

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DELTA, RUNS, N, POPULATION = 0.1, 14, 40, 3000
TASKS = {
    "two": ("zero-one", lambda guess, y: guess != y),
    "three": ("zero-one", lambda guess, y: guess != y),
    "absolute": (pb.losses.absolute(clip=2), lambda guess, y: np.minimum(abs(guess - y), 2)),
    "squared": (pb.losses.squared(clip=2), lambda guess, y: np.minimum(abs(guess - y), 2) ** 2),
    "within": (pb.losses.within(tolerance=0.7), lambda guess, y: abs(guess - y) > 0.7),
}
ROUTES = {
    "sequential": {},
    "hold-out": {"predictor": "deterministic", "splits": 4},
    "learned": {"prior": "learned", "posterior": "diagonal", "features": "linear"},
    "data-free": {"prior": "data-free", "posterior": "diagonal"},
}
LIMIT = binom.ppf(0.999, RUNS, DELTA)


def false_certificates(task, options, signal):
    """Counts for `predict` and `predict_mean`. There are more columns than rows, to overfit on."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(POPULATION, 2 * N))
    X[:, :20] += 2 * rng.normal(size=(POPULATION, 1)) * (signal > 0)
    y = signal * X[:, :20].mean(axis=1) + rng.normal(size=POPULATION)
    y = {"two": y > 0, "three": np.digitize(y, [-0.45, 0.45])}.get(task, y)
    loss, measure = TASKS[task]
    schema = pb.Schema(classes=np.unique(y) if loss == "zero-one" else None)
    counts = np.zeros(2, int)
    for run in range(RUNS):
        rows = rng.integers(POPULATION, size=N)
        model = pb.fit(X[rows], y[rows], delta=DELTA, loss=loss, schema=schema, **options)
        drawn = measure(model.predict(X, key=jax.random.key(run)), y).mean()
        counts[0] += drawn > model.certificate.bound
        mean = measure(model.predict_mean(X[:300]), y[:300]).mean()
        counts[1] += mean > model.certificate.mean_predictor_bound
    return counts


@pytest.mark.parametrize(
    ("task", "route"),
    [
        *itertools.product(("two", "three", "absolute"), ROUTES),
        *(("squared", "sequential"), ("squared", "learned"), ("within", "hold-out")),
    ],
)
def test_certificates_hold(task, route):
    # Two classes get fair coins; the other tasks get something to learn.
    assert false_certificates(task, ROUTES[route], signal=float(task != "two")).max() <= LIMIT


@pytest.mark.parametrize(("task", "route"), [("two", "data-free"), ("absolute", "learned")])
def test_certificates_of_a_trained_posteriors_fixed_predictor_hold(task, route):
    options = ROUTES[route] | {"predictor": "deterministic"}
    assert false_certificates(task, options, signal=1.0).max() <= LIMIT


@pytest.mark.parametrize("route", ["sequential", "hold-out", "learned"])
@pytest.mark.parametrize("task", ["two", "absolute"])
def test_the_count_catches_a_prior_that_saw_the_scored_rows(monkeypatch, task, route):
    honest = FitContext.fit_first

    def leaky(context, count, spec=None, **options):
        spec = honest(context, count, spec, **options)[1]
        greedy = tuple(part._replace(penalty=1e-3) for part in spec.members)
        return honest(context, N, dataclasses.replace(spec, members=greedy), **options)

    monkeypatch.setattr(FitContext, "fit_first", leaky)
    assert false_certificates(task, ROUTES[route] | {"features": "linear"}, signal=0)[0] > LIMIT


def memoriser(context, prior):
    y = context.sample.y
    aims = 2.0 * y - 1 if context.sample.class_count == 2 else np.eye(3)[y]
    mean = np.linalg.lstsq(prior.features(context.table), aims)[0]
    return 0, pb.IsotropicGaussian(mean, 1e-3), "no", None


@pytest.mark.parametrize("task", ["two", "three"])
def test_the_count_catches_a_dropped_kl(monkeypatch, task):
    monkeypatch.setattr(_search, "best_posterior", memoriser)
    assert false_certificates(task, ROUTES["data-free"], signal=0)[0] <= LIMIT
    monkeypatch.setattr(proof, "kl_upper", lambda posterior, prior: 0.0)
    assert false_certificates(task, ROUTES["data-free"], signal=0)[0] > LIMIT


@pytest.mark.parametrize("task", ["two", "three"])
def test_the_count_catches_a_single_draws_dropped_ratio(monkeypatch, task):
    monkeypatch.setattr(_search, "best_posterior", memoriser)
    options = ROUTES["data-free"] | {"predictor": "deterministic"}
    assert false_certificates(task, options, signal=0)[0] <= LIMIT
    honest = proof.draw
    monkeypatch.setattr(proof, "draw", lambda *given: (honest(*given)[0], 0.0))
    assert false_certificates(task, options, signal=0)[0] > LIMIT
