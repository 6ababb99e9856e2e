"""The best of several splits, with learners of the caller's that make the most of the choice."""

import zlib

import numpy as np
from fits import kind
from populations import Population, numbers, patients
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import pacbayes_jax as pb

# Each point occurs with both labels, so every classifier errs on half, and every AUC is a half.
COINS = Population(
    np.tile(np.random.default_rng(4).random((300, 2)), (2, 1)), np.arange(600) // 300
)
NUMBERED = Population(np.arange(2000.0)[:, None], np.arange(2000) % 2)


class Lucky(ClassifierMixin, BaseEstimator):
    """Each fit errs on other rows, so the splits fail apart, and a union over them has no slack."""

    def __init__(self, risk=0.1):
        self.risk = risk

    def fit(self, X, y):
        self.classes_ = np.arange(2)
        rng = np.random.default_rng(zlib.crc32(X.tobytes()))
        self.answers_ = NUMBERED.y ^ (rng.random(len(NUMBERED.y)) < self.risk)
        return self

    def predict(self, X):
        return self.answers_[X[:, 0].astype(int)]


def learner(population, n, estimator, **options):
    return kind(population, n, learner=estimator, features="auto", **options)


KINDS = {
    "learner-coins": learner(
        COINS, 80, KNeighborsClassifier(1), sides=("classes", "AUC", "baseline")
    ),
    "learner-lucky": learner(NUMBERED, 200, Lucky(0.3), splits=16, sides=("classes",)),
    "learner-lucky-rare": learner(NUMBERED, 200, Lucky(0.045), splits=16),
    "learner-groups": learner(patients(), 100, DecisionTreeClassifier(), sides=("classes",)),
    "learner-absolute": learner(
        numbers(), 200, DecisionTreeRegressor(), loss=pb.losses.absolute(0.5), sides=("baseline",)
    ),
}
