"""A draw whose variance leaves float32 is refused, unless that cannot change it."""

import jax
import numpy as np
import pytest

import pacbayes_jax as pb
from pacbayes_jax.networks import mlp, zero_one

KEY, NETWORK = jax.random.key(0), zero_one(mlp([1]))
ONES, LABELS = np.ones((100, 1), "float32"), np.ones(100, int)


def gaussian(first=1.0, last=1.0, noise=2.0, bias=1e-9):
    """One hidden unit, and then a lead for class 1. Each std is `noise` times its weight's size."""
    sizes = [{"w": first, "b": bias * first}, {"w": last, "b": bias * first * last}]
    mean = [
        {"w": np.full((1, 1), first), "b": np.zeros(1)},
        {"w": np.array([[0, last]]), "b": np.zeros(2)},
    ]
    return pb.DiagonalGaussian(mean, jax.tree.map(lambda size: noise * size, sizes))


def risk(posterior, X=ONES, risk=NETWORK):
    certificate = pb.certify(risk, posterior, posterior, X, LABELS, prior_data="none", key=KEY)
    return certificate.parameters["mc_risk"]


@pytest.mark.parametrize(
    ("scales", "x"),
    [
        ({"last": 1e-20}, 1),  # the last layer's variances vanish
        ({"first": 1e-20, "last": 1e15}, 1),  # a hidden layer's
        ({"first": 1e15, "bias": 1e-40}, 1e-20),  # the inputs' squares
        ({"first": 1e-10, "last": 1e-10}, 1),  # only their products
        ({"first": 1e-25, "bias": 1}, 1e18),  # a weight's variance, beside a large input
    ],
)
def test_a_variance_that_vanishes_is_refused(scales, x):
    with pytest.raises(pb.InputError, match="too small or too large for float32"):
        risk(gaussian(**scales), ONES * np.float32(x))


@pytest.mark.parametrize(("first", "last", "x"), [(1, 1e20, 1), (1e10, 1e-10, 1e10)])
def test_a_variance_that_overflows_is_refused(first, last, x):
    with pytest.raises(pb.InputError, match="NaN or infinite"):
        risk(gaussian(first, last), ONES * np.float32(x))


def test_scales_that_change_nothing_are_certified():
    plain = risk(gaussian())
    assert plain > 0.3
    assert risk(gaussian(1e-10, 1e10)) == pytest.approx(plain, abs=0.02)
    assert risk(gaussian(noise=1e-25, bias=1)) < 1e-6  # too little noise to matter


def test_weights_that_would_be_drawn_as_zero_are_refused():
    positive = pb.risks.sampled(lambda w, x: w, lambda w, y: w > 0)
    with pytest.raises(pb.InputError, match="mean and std are both below 1e-31"):
        risk(pb.DiagonalGaussian(0.0, 2e-38), risk=positive)
    assert risk(pb.DiagonalGaussian(0.0, 1e-30), risk=positive) == pytest.approx(0.5, abs=0.02)
    assert risk(pb.DiagonalGaussian(-1e-30, 2e-38), risk=positive) == 0
    mixed = pb.risks.sampled(lambda w, x: w[0], lambda w, y: w > 0)
    with jax.enable_x64(True), pytest.raises(pb.InputError, match="where float32 loses"):
        risk(pb.DiagonalGaussian([np.float32(0), np.float64(1)], 2e-38), risk=mixed)
