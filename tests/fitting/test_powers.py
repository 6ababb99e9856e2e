"""Power features: the best of several fixed maps under a data-free prior, paid for."""

import dataclasses

import mpmath as mp
import numpy as np
import pytest

import pacbayes_jax as pb
from pacbayes_jax.features._maps import Power
from pacbayes_jax.routes._gaussian import EXPONENTS

from inside import recertified, with_route

_rng = np.random.default_rng(0)
LOGS = _rng.normal(size=(200, 2)) * [1, 3] + [3, 9]
X, Y = np.exp(LOGS), LOGS @ [3, -1] > 0
OPTIONS = {"prior": "data-free", "posterior": "full"}


@pytest.fixture(scope="module")
def model():
    return pb.fit(X, Y, features="power", **OPTIONS)


@pytest.mark.parametrize("p", EXPONENTS)
def test_the_map_is_odd_and_exact(p):
    for x in (0.0, 1e-20, 0.3, 1e15):
        exact = float(mp.expm1(p * mp.log1p(x)) / p if p else mp.log1p(x))
        assert Power(p)(np.array([x, -x])) == pytest.approx([exact, -exact], rel=1e-13, abs=0)


def test_the_best_power_is_kept_and_all_are_paid_for(model):
    found = model.certificate
    assert model._fitted.route.exponent == 0
    assert found.bound < 0.8 * pb.fit(X, Y, **OPTIONS).certificate.bound
    assert [share.delta for share in found.ledger] == pytest.approx([0.01] * 5)
    paid = pb.bounds.seeger_exact_xi(found.empirical_risk, found.kl, n=200, delta=0.01)
    assert found.bound == pytest.approx(float(paid), rel=1e-5)


def test_it_saves_verifies_and_rebuilds(model, tmp_path):
    model.save(tmp_path / "power.model")
    loaded = pb.load(tmp_path / "power.model")
    assert np.array_equal(loaded.predict_mean(X), model.predict_mean(X))
    assert "uses no data" in " ".join(pb.verify(loaded, X, Y, rebuild=True).checked)


@pytest.mark.parametrize("forgery", ["off the list", "not paid for"])
def test_a_power_that_the_ledger_does_not_cover_is_not_data_free(model, forgery):
    prior = model._fitted.route.prior
    changes = {"candidates": prior.candidates[:1]}
    if forgery == "off the list":
        changes = {"features": dataclasses.replace(prior.features, maps=(Power(0.1),))}
    forged = recertified(with_route(model, prior=dataclasses.replace(prior, **changes)), X, Y)
    assert "uses no data" not in " ".join(pb.verify(forged, X, Y).checked)


def test_it_needs_a_data_free_prior():
    with pytest.raises(pb.InputError, match='Add prior="data-free"'):
        pb.fit(X, Y, features="power")
