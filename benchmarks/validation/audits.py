"""`pb.audit`, of a model that never changes."""

import functools

import numpy as np
import truths
from populations import about, blobs, draw_seed, numbers, patients
from tally import DELTA, main_statement

import pacbayes_jax as pb


class Classifier:
    classes_ = np.arange(2)

    def decision_function(self, X):
        return X[:, 1] - X[:, 0]

    def predict(self, X):
        return 1 * (self.decision_function(X) > 0)


class ByFirstColumn(Classifier):
    def decision_function(self, X):
        return X[:, 0]


class Graded(Classifier):
    """Three grades, so that many scores tie."""

    def decision_function(self, X):
        return np.clip(np.round(super().decision_function(X)), -1, 1)


class Regressor:
    def predict(self, X):
        return X[:, 0]


def audited(model, population, rng, *, loss="zero-one", sides=()):
    X, y, groups = population.sample(rng, about(rng, 200))
    options = {"schema": pb.Schema(classes=population.classes), "seed": draw_seed(rng)}
    found = pb.audit(model, X, y, delta=DELTA, loss=loss, groups=groups, **options).certificate
    guesses = model.predict(population.X)
    yield "bound", main_statement(found, truths.risk(population, loss, guesses))
    if "classes" in sides:
        yield "classes", truths.classes(found, truths.class_errors(population, guesses))
        yield "AUC", truths.auc(found, population, model.decision_function(population.X))
    if "baseline" in sides:
        best = truths.best_constant(population, loss)
        yield "baseline", truths.separate(found, "baseline_bound", best)


def kind(*given, **options):
    return functools.partial(audited, *given, **options)


KINDS = {
    "audit": kind(Classifier(), blobs(0.5, 0.5, signal=1), sides=("classes", "baseline")),
    "audit-balanced": kind(Classifier(), blobs(0.9, 0.1, signal=1), loss="balanced"),
    "audit-ties": kind(Graded(), blobs(0.5, 0.5, signal=1), sides=("classes",)),
    "audit-groups": kind(ByFirstColumn(), patients(), sides=("classes",)),
    "audit-absolute": kind(Regressor(), numbers(), loss=pb.losses.absolute(clip=0.5)),
}
