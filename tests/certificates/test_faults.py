"""Ways in which a careful user could get a false certificate, and what prevents each."""

import re

import jax
import numpy as np
import pandas as pd
import pytest
from flint import arb, ctx

import pacbayes_jax as pb
from pacbayes_jax.certificates._monte_carlo import fresh_key
from pacbayes_jax.proof import _balls

KEY = jax.random.key(0)
LINEAR = pb.risks.linear_zero_one()


def test_a_frames_labels_are_not_read_as_positions():
    frame = pd.DataFrame({"x": [1.0, 1.0, -1.0]}, index=[2, 1, 0])
    prior = pb.DiagonalGaussian(np.array([9.0]), 1.0)
    rows, seen = (LINEAR, prior, prior, frame, np.ones(3)), frame.index[:2]
    with pytest.raises(pb.InputError, match="get_indexer"):
        pb.certify(*rows, prior_data=seen)
    assert pb.certify(*rows, prior_data=frame.index.get_indexer(seen)).empirical_risk == 1


@pytest.mark.parametrize("place", [jax.device_get, lambda gaussian: gaussian])
def test_float64_leaves_are_never_drawn_in_float32(place):
    with jax.enable_x64(True):
        narrow = place(pb.DiagonalGaussian(1 + 1e-9, 1e-12))
    # Every draw errs, but rounded to float32 none would.
    risk, zeros = pb.risks.sampled(lambda w, x: w - 1, lambda score, y: score > 0), np.zeros(9)
    with pytest.raises(pb.InputError, match="float64 leaves"):
        pb.certify(risk, narrow, narrow, zeros, zeros, prior_data="none", key=KEY)
    with pytest.raises(pb.InputError, match="float64 leaves"):
        narrow.sample(KEY)


def test_targets_are_not_rounded_where_the_loss_would_notice():
    # Float32 holds these to 128 seconds, which is little beside their year, but hides every error.
    x, prior = np.linspace(1.7e9, 1.73e9, 20), pb.DiagonalGaussian(0.0, 1.0)
    risk = pb.risks.sampled(lambda w, x: x + w, lambda output, y: abs(output - y) > 10)

    def certify(x):
        return pb.certify(risk, prior, prior, x, x + 20.1, prior_data="none", key=KEY, passes=1)

    with pytest.raises(pb.InputError, match="too coarse for this loss"):
        certify(x)
    assert certify(x / 1e6).empirical_risk == 1


def test_coarse_targets_are_found_at_the_end_of_a_sorted_table():
    x, prior = np.repeat([0.0, 2.0**31], 1024), pb.DiagonalGaussian(0.0, 1.0)
    risk = pb.risks.sampled(lambda w, x: x + w, lambda output, y: abs(output - y) > 10)
    with pytest.raises(pb.InputError, match="too coarse for this loss"):
        pb.certify(risk, prior, prior, x, x + 20.1, prior_data="none", key=KEY, passes=1)


def test_no_product_that_is_certified_or_predicts_is_left_to_an_accelerators_default():
    def everything(X):
        network = pb.networks.cnn([5, 2], [3])
        posterior = pb.DiagonalGaussian(network.init(KEY, X.shape[1:], 3), 1.0)
        model = pb.gibbs.linear_regression(X[0], X[0, 0], sigma=1, sigma_prior=1)
        return (
            network._sampler(posterior, X)(KEY),
            network.apply(posterior.mean, X[0]),
            model.posterior.sample(KEY),
            model.predict(X[0], key=KEY),
            pb.gibbs.finite(X[0, 0], lam=1.0).predict_mean(X[0]),
        )

    program = jax.jit(everything).lower(np.zeros((2, 4, 4), "f4")).as_text()
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)
    assert len(products) > 10
    assert [product for product in products if "HIGHEST" not in product] == []


def test_the_draws_use_threefry_whatever_the_callers_key():
    with jax.default_prng_impl("rbg"):
        key = fresh_key(jax.random.key(0), None)
    assert key.dtype == jax.random.key(0, impl="threefry2x32").dtype


def test_balls_take_python_numbers_exactly_and_compare_only_when_certain():
    with ctx.workprec(8):
        tenth, large, wide = arb(0.1), arb(10**30 + 1), arb(1, 0.5)
        assert tenth.is_exact()
        assert (float(tenth), int(large.unique_fmpz())) == (0.1, 10**30 + 1)
        assert wide.lower() <= 0.5 < 1.5 <= wide.upper()
        assert not any([wide < 1, wide <= 1, wide == 1, wide >= 1, wide > 1, arb("nan") <= 1])
        assert not (np.float64(1) / arb(3)).is_exact()


def test_a_thread_that_lowers_the_shared_precision_only_loosens_a_bound(monkeypatch):
    prior, X = pb.DiagonalGaussian(np.array([1.0]), 1.0), np.ones((50, 1))

    def bounds():
        linear = pb.certify(LINEAR, prior, prior, X, X[:, 0], prior_data="none")
        return np.array([linear.bound, pb.certify_holdout(np.arange(50) < 5).bound])

    tight = bounds()
    monkeypatch.setattr(_balls, "_BITS", 20)
    assert np.all(bounds() > tight)
