"""`pb.networks.fit`, with tiny networks and the shortest training."""

import functools

import numpy as np
import truths
from populations import blobs, draw_seed, serving_key
from tally import DELTA, Statement, main_statement

import pacbayes_jax as pb

HIDDEN, LINEAR = pb.networks.mlp([4]), pb.networks.mlp([])
POPULATION = blobs(0.5, 0.5, signal=1)


def fit(architecture, X, y, rng, **options):
    options |= {"delta": DELTA, "seed": draw_seed(rng), "classes": [0, 1]}
    return pb.networks.fit(architecture, X, y, **options, progress=False)


def on_blobs(architecture, rng, **options):
    model = fit(architecture, *POPULATION.sample(rng, 200)[:2], rng, **options)
    X, y = POPULATION.X, POPULATION.y
    guesses = model.predict(X, key=serving_key(rng))
    drawn, errors = (
        truths.risk(POPULATION, "zero-one", guesses),
        truths.class_errors(POPULATION, guesses),
    )
    if model.certificate.predictor == "deterministic":
        yield "bound", main_statement(model.certificate, drawn)
    else:
        # With two classes and no hidden layer, `risk` draws nothing and is exact.
        errors = [model.risk(X[y == label], y[y == label]) for label in (0, 1)]
        truth = truths.overall(POPULATION, "zero-one", errors)
        yield "bound", main_statement(model.certificate, truth, drawn)
    yield "classes", truths.classes(model.certificate, errors)


def on_noise(rng, **options):
    """Labels that nothing can predict, so that even a hidden layer's risk is known."""
    X, y = rng.arranged(rng.normal(size=(64, 32)), rng.integers(2, size=64))
    found = fit(HIDDEN, X, y, rng, epochs=1, **options).certificate
    yield "bound", main_statement(found, 0.5)
    # The two classes have the same rows, so their error rates add up to 1.
    bounds, measured = (np.mean([*one.values()]) for one in (found.class_bounds, found.class_risks))
    yield "mean of the classes", Statement(bounds, 0.5, measured)
    if options["prior"] == "recursive":
        yield "hold-out", truths.separate(found, "holdout_bound", 0.5)


LEARNED = {"prior_fraction": 0.5, "prior_epochs": 1}
DATA_FREE = {"prior": "data-free", "prior_std": 0.3}
KINDS = {
    "network-holdout": functools.partial(on_blobs, HIDDEN, predictor="deterministic", **LEARNED),
    "network-learned": functools.partial(on_blobs, LINEAR, epochs=1, passes=128, **LEARNED),
    "network-data-free": functools.partial(on_noise, **DATA_FREE, passes=128),
    "network-variance-grid": functools.partial(on_noise, prior="data-free", passes=128),
    "network-recursive": functools.partial(
        on_noise, prior="recursive", prior_std=0.3, stages=2, passes=128
    ),
    "network-draw": functools.partial(on_noise, **DATA_FREE, predictor="deterministic"),
}
