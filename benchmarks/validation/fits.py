"""Each route of `pb.fit`, with the separate statements of the same certificates."""

import functools

import numpy as np
import truths
from populations import about, blobs, draw_seed, numbers, patients, serving_key
from sklearn.feature_selection import SelectKBest
from tally import DELTA, Statement, main_statement

import pacbayes_jax as pb

ALL = ("mean predictor", "hold-out", "classes", "AUC")


def fit(population, n, rng, **options):
    # A Gaussian route compiles for each size, so it keeps to one.
    X, y, groups = population.sample(rng, n if "prior" in options else about(rng, n))
    options = {"features": "linear", "schema": pb.Schema(classes=population.classes)} | options
    return pb.fit(X, y, delta=DELTA, seed=draw_seed(rng), groups=groups, **options)


def fitted(population, n, rng, *, loss="zero-one", sides=(), **options):
    model = fit(population, n, rng, loss=loss, **options)
    found, X, y = model.certificate, population.X, population.y
    guesses = model.predict(X, key=serving_key(rng))
    drawn = truths.risk(population, loss, guesses)
    if found.predictor == "deterministic":
        errors = population.classes and truths.class_errors(population, guesses)
        yield "bound", main_statement(found, drawn)
    elif population.classes:
        errors = [model.risk(X[y == label], y[y == label]) for label in population.classes]
        yield "bound", main_statement(found, truths.overall(population, loss, errors), drawn)
    else:
        yield "bound", main_statement(found, model.risk(X, y), drawn)

    def separate(field, guesses):
        return truths.separate(found, field, truths.risk(population, loss, guesses))

    if "mean predictor" in sides:
        yield "mean predictor", separate("mean_predictor_bound", model.predict_mean(X))
    if "hold-out" in sides:
        guesses = held_out_guesses(model, X) if "prior" in options else model.predict_mean(X)
        yield "hold-out", separate("holdout_bound", guesses)
    if "classes" in sides:
        yield "classes", truths.classes(found, errors)
    if "AUC" in sides:
        yield "AUC", truths.auc(found, population, model.decision_function(X))
    if "baseline" in sides:
        best = truths.best_constant(population, loss)
        yield "baseline", truths.separate(found, "baseline_bound", best)


def held_out_guesses(model, X):
    """The predictions behind a Gaussian route's `holdout_bound`, which no public call gives."""
    inner = model._fitted
    predictor = inner.route.prior.holdout_predictor
    return inner.target.decode(predictor.predict(inner.target, inner.preprocessor(X), None))


def miss_rate(rng):
    population = blobs(0.5, 0.5, signal=1)
    model = fit(population, 300, rng, loss=pb.losses.miss_rate(positive=1, at_most=0.3))
    found, errors = model.certificate, truths.class_errors(population, model.predict(population.X))
    bounds = [found.false_alarm_bound, found.miss_rate_bound]
    measured = [found.empirical_false_alarms, found.empirical_risk]
    yield "misses and false alarms", Statement(bounds, errors, measured, theorem=found.theorem)
    yield "classes", truths.classes(found, errors)
    yield "AUC", truths.auc(found, population, model.decision_function(population.X))


def sites(rng):
    """The latitudes of five places a few streets apart, fitted as float64 and served as float32."""
    places = 52.5 + 0.0005 * (np.arange(5)[:, None] + rng.random((5, 1)))
    chances, at = np.array([0, 0, 0.6, 0.8, 1]), rng.integers(5, size=200)
    X, y = rng.arranged(places[at], rng.random(200) < chances[at])
    loss = pb.losses.miss_rate(positive=True, at_most=0.2)
    model = pb.fit(X, y, delta=DELTA, seed=draw_seed(rng), loss=loss, features="linear")
    missed = np.average(~model.predict(places.astype(np.float32)), weights=chances)
    yield "bound", main_statement(model.certificate, missed)


def transformer(rng):
    """Selecting columns on the scored rows would find a signal in this noise."""
    y = rng.integers(2, size=about(rng, 100))
    X, y = rng.arranged(rng.normal(size=(len(y), 200)), y)
    estimator = pb.sklearn.CertifiedClassifier(
        transformer=SelectKBest(k=5), delta=DELTA, seed=draw_seed(rng)
    )
    found = estimator.fit(X, y).certificate_
    yield "bound", main_statement(found, 0.5)


def kind(*given, **options):
    return functools.partial(fitted, *given, **options)


TWO, THREE, RARE = blobs(0.5, 0.5, signal=1), blobs(0.4, 0.3, 0.3, columns=3), blobs(0.85, 0.15)
EASY = blobs(0.5, 0.5, signal=2.2)
WIDE = blobs(0.5, 0.5, columns=63, signal=0.5)  # a posterior gains most by fitting the noise
FIXED = {"predictor": "deterministic"}
LEARNED = {"prior": "learned", "posterior": "diagonal"}
DATA_FREE = {"prior": "data-free", "posterior": "diagonal"}
ABSOLUTE, SQUARED = pb.losses.absolute(clip=0.5), pb.losses.squared(clip=0.5)

KINDS = {
    "fit": kind(TWO, 150, sides=(*ALL, "baseline")),
    "fit-balanced": kind(RARE, 200, loss="balanced", sides=("mean predictor",)),
    "fit-groups": kind(patients(), 50, sides=ALL),
    "fit-absolute": kind(numbers(), 200, loss=ABSOLUTE, sides=(*ALL[:2], "baseline")),
    "fixed": kind(TWO, 300, **FIXED, sides=("classes", "AUC")),
    "fixed-rare": kind(blobs(0.9, 0.1, signal=0.5), 4000, **FIXED),
    "fixed-auto-features": kind(THREE, 80, features="auto", **FIXED, sides=("classes",)),
    "fixed-balanced": kind(RARE, 300, loss="balanced", **FIXED, sides=("hold-out",)),
    "fixed-groups": kind(patients(), 150, **FIXED),
    "fixed-squared": kind(numbers(), 300, loss=SQUARED, **FIXED),
    "fixed-within": kind(numbers(), 300, loss=pb.losses.within(tolerance=0.5), **FIXED),
    "miss-rate": miss_rate,
    "miss-rate-float32": sites,
    "sklearn-transformer": transformer,
    "learned": kind(TWO, 160, prior="learned", posterior="full", sides=ALL),
    "learned-balanced": kind(RARE, 160, loss="balanced", **LEARNED),
    "learned-groups": kind(patients(), 80, **LEARNED),
    "learned-absolute": kind(numbers(), 160, loss=ABSOLUTE, **LEARNED, sides=ALL[:1]),
    "learned-margin": kind(EASY, 160, **LEARNED, **FIXED),
    "data-free": kind(WIDE, 64, **DATA_FREE, sides=("hold-out", "classes")),
    "data-free-draw": kind(WIDE, 64, **DATA_FREE, **FIXED),
    "data-free-power": kind(WIDE, 64, **DATA_FREE, features="power"),
    "data-free-squared": kind(numbers(), 96, loss=SQUARED, **DATA_FREE),
}
