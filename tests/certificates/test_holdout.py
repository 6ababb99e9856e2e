import json

import numpy as np
import pytest
from scipy.stats import binom

import pacbayes_jax as pb

import exact
from exact import mp


def errors(k, n):
    return np.arange(n) < k


@pytest.mark.parametrize(("k", "n"), [(0, 1), (0, 500), (3, 100), (20, 40), (39, 40)])
@pytest.mark.parametrize("delta", [1e-12, 0.05, 0.9])
def test_errors_get_the_exact_binomial_limit(k, n, delta):
    def tail(p):
        return sum(mp.binomial(n, j) * p**j * (1 - p) ** (n - j) for j in range(k + 1))

    certificate = pb.certify_holdout(errors(k, n), delta=delta)
    assert tail(mp.mpf(certificate.bound)) <= delta < tail(mp.mpf(certificate.bound) - 1e-9)
    assert mp.mpf(k) / n <= certificate.empirical_risk < k / n + 1e-15
    assert (certificate.n, certificate.kl, certificate.predictor) == (n, 0, "deterministic")
    assert [share.delta for share in certificate.ledger] == [delta]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_fractional_losses_get_the_kl_limit(dtype):
    losses = np.random.default_rng(0).beta(1, 5, size=200).astype(dtype)
    risk = mp.fsum(map(float, losses)) / 200
    truth = exact.kl_inverse(risk, -mp.log(0.05) / 200)
    certificate = pb.certify_holdout(losses)
    assert risk <= certificate.empirical_risk
    assert truth <= certificate.bound < truth + 1e-12


@pytest.mark.parametrize("zero_one", [True, False])
def test_the_exact_failure_rate_is_at_most_delta(zero_one):
    n, delta, risks = 25, 0.1, np.linspace(0.001, 0.999, 999)[:, None]
    bounds = np.array(
        [
            pb.certify_holdout(errors(k, n), delta=delta, zero_one=zero_one).bound
            for k in range(n + 1)
        ]
    )
    rates = (binom.pmf(np.arange(n + 1), n, risks) * (bounds < risks)).sum(axis=1)
    assert 0.9 * delta < rates.max() <= delta


def test_a_guess_that_the_loss_is_zero_one_is_listed():
    guessed, known = pb.certify_holdout([0.0, 1.0, 0.0]), pb.certify_holdout([False, True, False])
    assert guessed.bound == known.bound < pb.certify_holdout([0, 1, 0], zero_one=False).bound
    (extra,) = set(guessed.assumptions) - set(known.assumptions)
    assert "only be 0 or 1" in extra


@pytest.mark.parametrize(
    ("losses", "zero_one", "words"),
    [
        ([0, 1], np.True_, ("clopper_pearson_upper", "zero-one", "error rate")),
        ([0, 1], False, ("kl_inv_upper", "the", "mean loss")),
        ([0, 0.5], None, ("kl_inv_upper", "the", "mean loss")),
    ],
)
def test_the_record_names_its_loss_and_what_it_trusts(losses, zero_one, words):
    found = pb.certify_holdout(losses, zero_one=zero_one)
    assert (found.theorem, found.loss.split()[0], found.quantity) == words
    assert [one.code for one in found.assumptions] == [
        "independent-rows",
        "model-saw-nothing",
        "one-run",
    ]


def test_a_model_that_is_always_wrong_is_vacuous():
    record = json.loads(json.dumps(pb.certify_holdout([1] * 5).to_dict()))
    assert (record["bound"], record["vacuous"], record["mean_predictor_bound"]) == (1, True, None)


@pytest.mark.parametrize(
    ("losses", "options", "message"),
    [
        ([0, np.nan], {}, r"losses\[1\] is nan"),
        ([0, np.inf], {}, r"losses\[1\] is inf"),
        ([0, None], {}, r"losses\[1\] is nan"),
        ([0, -1e-300], {}, "outside"),
        ([0, 1 + 1e-15], {}, "outside"),
        ([], {}, "one number for each row"),
        (0.1, {}, "one number for each row"),
        # What comparing a column of predictions with a vector of labels gives.
        (np.zeros((5, 5)), {}, "one number for each row"),
        (["0", "1"], {}, "real numbers"),
        ([0, 0.5], {"zero_one": True}, "a loss is 0.5"),
        ([0, 1], {"zero_one": "no"}, "zero_one must be"),
        ([0, 1], {"delta": 0}, "delta must be"),
        ([0, 1], {"delta": 1}, "delta must be"),
    ],
)
def test_bad_input_never_gets_a_certificate(losses, options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.certify_holdout(losses, **options)
