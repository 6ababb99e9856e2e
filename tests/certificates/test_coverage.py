"""Over many tables from a known distribution, false certificates occur at most at rate delta.

The learner keeps the best certificate of several posteriors, as it may. Two faults show that the
test can fail: scoring the prior's own rows, and dropping the KL.
"""

import functools

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import binom

import pacbayes_jax as pb
from pacbayes_jax.bounds._theorems import THEOREMS

import exact

RISK = pb.risks.linear_zero_one()
N, DELTA = 120, 0.1


def fair_coins(rng):
    """More columns than rows, and labels that nothing can predict."""
    return rng.normal(size=(N, 150)), rng.integers(2, size=N), lambda mean: 0.5


_rng = np.random.default_rng(0)
POPULATION = _rng.normal(size=(500, 3))
POPULATION_LABELS = POPULATION[:, 0] + 0.5 * _rng.normal(size=500) > 0


def finite_population(rng):
    """Rows drawn with replacement, so the true risk is a mean over the population."""

    def true_risk(mean):
        margins = np.where(POPULATION_LABELS, 1, -1) * (POPULATION @ np.asarray(mean))
        return ndtr(-margins / np.linalg.norm(POPULATION, axis=1)).mean()

    rows = rng.integers(len(POPULATION), size=N)
    return POPULATION[rows], POPULATION_LABELS[rows], true_risk


@functools.cache
def trial(world, seed):
    X, y, true_risk = world(np.random.default_rng(seed))
    prior_rows, _ = pb.split(N, prior_fraction=0.6, seed=seed)

    def learn(rows):
        # With more columns than rows, least squares fits every label.
        target = 3 * np.linalg.norm(X[rows], axis=1) * (2 * y[rows] - 1.0)
        return pb.IsotropicGaussian(np.linalg.lstsq(X[rows], target)[0], 1.0)

    prior = learn(prior_rows)
    return X, y, prior_rows, prior, (prior, learn(np.arange(N))), true_risk


def assert_covers(world, trials, fault=None, **options):
    false = 0
    for seed in range(trials):
        X, y, prior_rows, prior, posteriors, true_risk = trial(world, seed)
        certificates = [
            pb.certify(
                RISK,
                posterior,
                posterior if fault == "no KL" else prior,
                X,
                y,
                delta=DELTA,
                prior_data="none" if fault == "prior's rows counted" else prior_rows,
                **options,
            )
            for posterior in posteriors
        ]
        false += any(
            certificate.bound < true_risk(posterior.mean)
            for certificate, posterior in zip(certificates, posteriors, strict=True)
        )
    # A true rate of delta would exceed this once in a thousand runs.
    assert false <= binom.isf(0.001, trials, DELTA), f"{false} false certificates in {trials}"


@pytest.mark.parametrize("world", [fair_coins, finite_population])
@pytest.mark.parametrize("options", [{}, {"theorem": "catoni", "lam": 30}], ids=["kl", "catoni"])
def test_certificates_cover_the_true_risk(world, options):
    assert_covers(world, 100, **options)


@pytest.mark.parametrize("fault", ["prior's rows counted", "no KL"])
def test_the_same_test_catches_a_fault(fault):
    with pytest.raises(AssertionError, match="false certificates"):
        assert_covers(fair_coins, 100, fault)


@pytest.mark.parametrize("theorem", THEOREMS)
def test_no_theorem_certifies_a_memorised_table_unless_the_kl_is_dropped(theorem):
    options = {"theorem": theorem, **exact.parameters(theorem, 48)}
    assert_covers(fair_coins, 6, **options)
    with pytest.raises(AssertionError, match="false certificates"):
        assert_covers(fair_coins, 6, "no KL", **options)
