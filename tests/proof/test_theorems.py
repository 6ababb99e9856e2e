"""The last step of a proof, against mpmath."""

import numpy as np
import pytest

from pacbayes_jax import InputError
from pacbayes_jax.bounds._theorems import THEOREMS
from pacbayes_jax.proof._theorems import holdout_upper, rate_upper, theorem_upper

import reference
from exact import assert_above, mp

KNOWN = {"risk": 0.1, "kl": 3.0, "n": 500, "delta": 0.05}


def test_a_theorem_is_rounded_up_and_capped_at_1(slack):
    for kl in [*range(8), 1e4]:
        truth = min(1, reference.mcallester(**KNOWN | {"kl": kl}))
        assert_above(theorem_upper(THEOREMS["mcallester"], KNOWN | {"kl": kl}), truth, slack)


def test_a_renyi_divergence_of_any_size_gives_a_bound():
    def bound(renyi):
        return theorem_upper(THEOREMS["begin_renyi"], KNOWN | {"renyi": renyi, "alpha": 2.0})

    truth = reference.begin_renyi(0.1, 1.5, alpha=2, n=500, delta=0.05)
    assert_above(bound(1.5), truth, 1e-15)
    assert [bound(renyi) for renyi in (1e3, 1e29, 1e300, np.inf)] == [1] * 4


def test_a_measurement_out_of_range_is_refused():
    with pytest.raises(InputError, match="kl >= 0"):
        theorem_upper(THEOREMS["mcallester"], KNOWN | {"kl": -1.0})


def test_a_holdout_of_errors_gets_the_binomial_limit():
    for k in range(8):
        bound, risk = holdout_upper(1.0 * (np.arange(21) < k), 0.05, zero_one=True)
        assert_above(risk, mp.mpf(k) / 21, 1e-15)
        assert_above(bound, reference.clopper_pearson_upper(k, n=21, delta=0.05), 1e-14)


@pytest.mark.parametrize(("k", "n"), [(23, 70), (24, 70), (300, 7000), (70, 70)])
def test_a_rate_needs_only_its_counts(k, n):
    bound, risk = rate_upper(k, n, 0.05)
    assert_above(risk, mp.mpf(k) / n, 1e-15)
    assert_above(bound, reference.clopper_pearson_upper(k, n=n, delta=0.05), 2e-13)


def test_a_holdout_of_fractions_gets_the_kl_limit(slack):
    lost = [np.array([1, 2.0**-60, 0, 0]), np.array([1] + [2.0**-54] * 63)]
    for losses in [*lost, *np.random.default_rng(0).random((8, 7))]:
        bound, risk = holdout_upper(losses, 0.05, zero_one=False)
        truth = mp.fsum(losses) / len(losses)
        assert_above(risk, truth, slack)
        assert_above(bound, reference.kl_inv_upper(truth, -mp.log(0.05) / len(losses)), slack)
    assert holdout_upper(np.ones(3), 0.05, zero_one=False) == (1, 1)


def test_a_loss_with_no_top_is_never_capped():
    known = KNOWN | {"risk": 7.0, "lam": 10.0, "s2": 3.0}
    truth = reference.sub_gaussian(**known)
    assert_above(theorem_upper(THEOREMS["sub_gaussian"], known, np.inf), truth, 1e-15)
    hopeless = KNOWN | {"renyi": 1e300, "p": 2.0, "moment": 1.0}
    assert theorem_upper(THEOREMS["hostile"], hopeless, np.inf) == np.inf


@pytest.mark.parametrize("n", [1, 2, 30])
def test_the_anytime_bound_pays_the_regret_of_the_arcsine_mixture(n):
    regret = mp.log(mp.mpf(4) ** n / mp.binomial(2 * n, n))
    truth = 1 - mp.exp((mp.log(0.05) - regret) / n)
    known = KNOWN | {"risk": 0.0, "kl": 0.0, "n": n}
    assert_above(theorem_upper(THEOREMS["anytime"], known), truth, 1e-15)
