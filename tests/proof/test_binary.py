"""The certified empirical risk is an upper bound, also where plain float64 is not."""

import numpy as np
import pytest
from scipy.special import ndtr

import pacbayes_jax as pb

import exact

pytestmark = pytest.mark.usefixtures("x64")

RISK = pb.risks.linear_zero_one()


def certified(posterior, X, y):
    prior = exact.from_leaves(np.zeros(X.shape[1]), 0)
    return pb.certify(RISK, posterior, prior, X, y, prior_data="none").empirical_risk


def plain(posterior, X, y):
    full = isinstance(posterior, pb.FullGaussian)
    spread = X @ np.asarray(posterior.scale_tril) if full else X * np.asarray(posterior.std)
    margin = (2 * y - 1) * (X @ np.asarray(posterior.mean))
    return ndtr(-margin / np.linalg.norm(spread, axis=1)).mean()


def cancelling_margin(rng):
    """Terms of 1e12 sum to a margin near 1."""
    x, mean = rng.normal(size=4), 1e12 * rng.normal(size=4)
    mean[-1] = (rng.normal() - x[:-1] @ mean[:-1]) / x[-1]
    return pb.DiagonalGaussian(mean, 1.0), x


def cancelling_std(rng):
    """The row is all but orthogonal to the one wide direction, of length 1e12."""
    x, factor = rng.uniform(0.5, 2, size=4), np.eye(4)
    factor[:, 0] = 1e12 * rng.uniform(0.5, 2, size=4)
    factor[-1, 0] = (2 - x[:-1] @ factor[:-1, 0]) / x[-1]
    return pb.FullGaussian(np.full(4, 0.5), factor), x


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("case", [cancelling_margin, cancelling_std])
def test_the_budget_covers_cancellation(case, label):
    rng, shortfalls = np.random.default_rng(0), []
    for _ in range(20):
        posterior, x = case(rng)
        row = (posterior, x[None], np.array([label]))
        truth = exact.binary_risk(*row)
        assert truth <= certified(*row) < truth + 0.05
        shortfalls.append(truth - plain(*row))
    assert max(shortfalls) > 1e-7


@pytest.mark.parametrize("label", [0, 1])
def test_the_budget_covers_the_rounding_of_the_normal_tails(label):
    shortfalls = []
    for z in np.linspace(4, 45, 42):
        row = (pb.DiagonalGaussian(np.array([z]), 1.0), np.ones((1, 1)), np.array([label]))
        truth = exact.binary_risk(*row)
        # A normal distribution function that is low by 1e-14 would still be within the budget.
        assert min(truth + 1e-14, 1) <= certified(*row) <= truth + 1e-13
        shortfalls.append(truth - plain(*row))
    assert max(shortfalls) > 0


@pytest.mark.parametrize("family", exact.FAMILIES)
@pytest.mark.parametrize("size", [5e-324, 1e-300, 1e-162, 1e-150, 1e-120, 1e60])
def test_rows_that_underflow_or_are_huge_never_lower_the_risk(family, size):
    rng = np.random.default_rng(0)
    posterior = exact.draw_gaussian(family, rng)
    for x in size * rng.integers(-3, 4, size=(4, 1, 4)):
        for label in (0, 1):
            row = (posterior, x, np.array([label]))
            assert exact.binary_risk(*row) <= certified(*row) <= 1


def test_integers_too_long_for_float64_are_covered():
    # Rounded to float64 the margin is 1024, and it is really -1022.
    X = np.array([[2**63 + 1025, 2**63 + 1023, 1024]], np.uint64)
    posterior = pb.DiagonalGaussian(np.array([1.0, -1, -1]), 1e-30)
    assert certified(posterior, X, np.array([1])) == 1


def test_a_score_that_overflows_is_an_error():
    posterior = pb.DiagonalGaussian(np.ones(4), 1.0)
    with pytest.raises(pb.InputError, match="overflows"):
        certified(posterior, np.full((1, 4), 1e308), np.array([1]))


def test_the_unused_half_of_the_factor_changes_nothing():
    rng = np.random.default_rng(0)
    posterior = exact.draw_gaussian("full", rng)
    littered = posterior._of(
        posterior.mean, posterior.log_diagonal, posterior.lower + np.triu(np.full((4, 4), 9.0))
    )
    X, y = rng.normal(size=(10, 4)), rng.integers(2, size=10)
    assert certified(littered, X, y) == certified(posterior, X, y)
