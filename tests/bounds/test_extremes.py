"""Numbers that float32 cannot hold, and fractions in a grid's index."""

import jax
import numpy as np
import pytest

import pacbayes_jax as pb
from pacbayes_jax import bounds
from pacbayes_jax.bounds._arithmetic import JAX
from pacbayes_jax.bounds._chances import CHANCES, logged_if_small
from pacbayes_jax.bounds._formula import FORMULAS

import reference
from bounds import cases

SETTING = {"n": 1000, "delta": 0.05}


def test_every_formula_takes_a_delta_by_its_logarithm():
    """It is only traced, since compiling each formula again would take long."""
    for name, formula in FORMULAS.items():
        row = {key: np.float32(x) for key, x in cases.point(name).items()}
        if small := {key: logged_if_small(1e-300) for key in CHANCES if key in row}:
            assert (
                jax.eval_shape(lambda row, f=formula: f.body(JAX, **row), row | small).shape == ()
            )


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("seeger", {"kl": 1.0, "delta": 1e-40}),
        ("variance_grid", {"delta": 1e-320, "j": 10**25}),
        ("mcallester", {"n": 10**45, "kl": 1e43}),
        ("mcallester", {"delta": 1 - 1e-12}),
        ("hostile", {"moment": 1e-60, "delta": 1e-58}),
    ],
)
def test_python_numbers_need_not_fit_float32(name, changes):
    row = cases.point(name) | changes
    got = getattr(bounds, name)(**row)
    assert got.dtype == np.float32
    assert float(got) == pytest.approx(float(getattr(reference, name)(**row)), rel=1e-5)


def test_an_objective_takes_a_tiny_delta_under_jit():
    prior = pb.DiagonalGaussian(np.zeros(1), 1.0)
    objective = pb.objective(pb.risks.linear_zero_one(), prior, n=1000, delta=1e-60)
    got = jax.jit(lambda objective: objective._combine(0.1, 1.0))(objective)
    expected = reference.seeger_exact_xi(0.1, 1.0, n=1000, delta=1e-60)
    assert float(got) == pytest.approx(float(expected), rel=1e-5)


def test_beside_traced_arguments_the_precision_is_named():
    with pytest.raises(pb.InputError, match="rounded to float32"):
        jax.grad(lambda risk: bounds.seeger(risk, 1.0, n=1e45, delta=0.05))(0.1)


def test_a_grids_index_has_a_slope_between_its_points_but_no_bound():
    slope = jax.grad(lambda j: bounds.variance_grid(0.1, 20.0, j=j, **SETTING))(5.5)
    expected = reference.mp.diff(
        lambda j: reference.variance_grid(0.1, 20.0, j=j, **SETTING), 5.5, h=1e-15
    )
    assert float(slope) == pytest.approx(float(expected), rel=1e-4)
    assert float(jax.grad(bounds.grid_variance)(5.5)) == pytest.approx(-1e-3 * np.exp(-0.055))
    for call in (bounds.grid_variance, lambda j: bounds.variance_grid(0.1, 20.0, j=j, **SETTING)):
        with pytest.raises(pb.InputError, match=r"an integer j >= 1, got j=5\.5"):
            call(5.5)
