"""The chance of picking the wrong class, against quadrature and against its own derivation."""

import functools
import itertools

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import ndtr

from pacbayes_jax.proof import _classes
from pacbayes_jax.proof._classes import class_errors_upper
from pacbayes_jax.proof._scores import Scores

from exact import mp

KNOTS = np.linspace(-6, 6, 97)
MEANS, STDS = np.array([0.3, 0.9, -0.2]), np.array([0.7, 1.1, 0.9])


def proved(means, stds, label, mean_error=0.0, std_error=0.0):
    parts = np.broadcast_arrays(np.atleast_2d(means), mean_error, stds, std_error)
    return class_errors_upper(Scores(*parts), np.full(len(parts[0]), label))


def true_error(means, stds, label):
    others = np.arange(len(means)) != label

    def loses(t):
        z = (means[label] + stds[label] * t - means[others]) / stds[others]
        return np.exp(-t * t / 2) / np.sqrt(2 * np.pi) * (1 - ndtr(z).prod())

    return quad(loses, -10, 10, epsabs=1e-12)[0]


@functools.cache
def cells():
    """Each cell's mass, and its centroid's place within it."""
    ends = [(t, mp.ncdf(t), mp.npdf(t)) for t in KNOTS.tolist()]
    return [
        (q - p, ((f - g) / (q - p) - a) / (b - a))
        for (a, p, f), (b, q, g) in itertools.pairwise(ends)
    ]


def test_the_cells_are_rounded_down():
    for (mass, place), (true_mass, true_place) in zip(_classes._cells(), cells(), strict=True):
        assert true_mass * (1 - 2**-52) <= mass <= true_mass
        assert place == mp.floor(true_place * 2**20) / 2**20


@pytest.mark.parametrize("label", range(3))
def test_rows_of_every_difficulty_are_just_above_the_truth(label):
    rows = MEANS + np.outer([-40, -4, -1, 0, 2, 5, 40], np.arange(3) == label)
    for means, found in zip(rows, proved(rows, STDS, label), strict=True):
        truth = true_error(means, STDS, label)
        assert truth - 1e-12 <= found <= min(1, truth + 1.5e-3, 1.02 * truth + 1e-8)


def test_every_corner_of_wide_errors_is_covered():
    found = proved(MEANS, STDS, 1, mean_error=0.05, std_error=0.1)[0]
    worst = max(
        true_error(MEANS + np.array([0.05, -0.05, 0.05]), STDS + signs, 1)
        for signs in itertools.product([-0.1, 0.1], repeat=3)
    )
    assert worst <= found <= worst + 0.06


def wins_lower(z, classes, coarse):
    each = ndtr(z) - coarse.PHI_ERROR - 4 * coarse.U
    return np.maximum(0, each).prod(axis=-1) * (1 - 4 * (classes + 1) * coarse.U)


def test_two_classes_get_the_exact_tail_and_its_whole_budget(coarse):
    errors = {"mean_error": np.array([0.01, 0.02]), "std_error": np.array([1e-4, 2e-4])}
    z = (0.6 - 0.03) / (np.hypot(0.7, 1.1) + 3e-4)
    expected = 1 - wins_lower(np.array([z]), 2, coarse) + 2 * coarse.U
    assert abs(proved(MEANS[:2], STDS[:2], 1, **errors)[0] - expected) < 1e-14


def test_the_chords_carry_their_whole_budget(coarse):
    t, rivals = KNOTS[:, None], [0, 2]
    lead = MEANS[1] - MEANS[rivals] - 0.02 + t * STDS[1] - abs(t) * 0.001
    wins = wins_lower(lead / (STDS[rivals] + 0.001 * np.sign(lead)), 3, coarse)
    masses, places = np.array(cells(), float).T
    places = np.floor(places * 2**20) / 2**20
    expected = 1 - masses @ (wins[:-1] ** (1 - places) * wins[1:] ** places) + 2.0**-40
    assert abs(proved(MEANS, STDS, 1, mean_error=0.01, std_error=0.001)[0] - expected) < 1e-14
