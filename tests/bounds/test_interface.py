"""How the formulas take their arguments, and how the registry tells them apart."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pacbayes_jax import InputError, bounds
from pacbayes_jax.bounds._theorems import REFUSED, THEOREMS, find_theorem

import reference

ROOT = Path(__file__).parents[2]
SETTING = {"n": 1000, "delta": 0.05}
OTHERS = sorted(set(bounds.__all__) - THEOREMS.keys())


@pytest.mark.parametrize("name", OTHERS)
def test_what_certify_refuses_says_so(name):
    assert "not a certificate" in " ".join(getattr(bounds, name).__doc__.lower().split())
    reason = "" if name == "oracle_lams" else REFUSED.get(name, "is a part of other theorems")
    for asked in (name, getattr(bounds, name)):
        with pytest.raises(InputError, match=f"{name}.* {re.escape(reason)}.*Choose from: seeger"):
            find_theorem(asked)


@pytest.mark.parametrize("name", THEOREMS)
def test_a_theorem_is_found_by_name_or_function(name):
    assert find_theorem(name) is find_theorem(getattr(bounds, name)) is THEOREMS[name]
    assert "not a certificate" not in getattr(bounds, name).__doc__.lower()


def test_a_namesake_is_not_taken_for_a_theorem():
    def seeger(risk, kl, *, n, delta):
        return risk

    with pytest.raises(InputError, match=r"not one of pb\.bounds"):
        find_theorem(seeger)
    with pytest.raises(InputError, match="'seger' is unknown"):
        find_theorem("seger")


def test_the_docs_list_every_function_and_name_real_tests():
    page = (ROOT / "docs/theorems.md").read_text(encoding="utf-8")
    assert [name for name in bounds.__all__ if f"`{name}`" not in page] == []
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/corrections.md").read_text(encoding="utf-8"))
    tests = Path(__file__).with_name("test_corrections.py").read_text(encoding="utf-8")
    assert set(named) == set(re.findall(r"def (test_\w+)", tests))


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(
    ("risk", "dtype"),
    [
        (0.125, None),
        (0, None),
        ([0.125, 0.25], None),
        (np.float32(0.125), jnp.float32),
        (np.float16(0.125), jnp.float16),
        (jnp.bfloat16(0.125), jnp.bfloat16),
    ],
)
def test_python_numbers_take_the_dtype_of_the_arrays(risk, dtype, wide):
    with jax.enable_x64(wide):
        got = bounds.mcallester(risk, 20, n=10**10, delta=0.05)
        assert got.dtype == (dtype or (jnp.float64 if wide else jnp.float32))
    expected = reference.mcallester(float(np.ravel(risk)[0]), 20, n=10**10, delta=0.05)
    assert float(np.ravel(got)[0]) == pytest.approx(
        expected, rel=4 * float(jnp.finfo(got.dtype).eps)
    )


def test_an_integer_n_neither_overflows_nor_promotes():
    def bound(n):
        return bounds.hoeffding_linear(jnp.float32(0.125), 20, n=n, delta=0.05, lam=1e5)

    got = jax.jit(bound)(jnp.int32(2 * 10**9))
    assert got.dtype == jnp.float32
    expected = reference.hoeffding_linear(0.125, 20, n=2 * 10**9, delta=0.05, lam=1e5)
    assert float(got) == pytest.approx(expected, rel=1e-6)


def test_a_list_runs_along_the_last_axis():
    # As many risks as lams, so that a mix-up of the axes would still broadcast.
    risks, grids = [0.01, 0.3], [[100, 3000], [10, 400]]
    got = bounds.catoni_grid(np.array(risks)[:, None], 20, lams=grids, **SETTING)
    expected = [[reference.catoni_grid(r, 20, lams=g, **SETTING) for g in grids] for r in risks]
    np.testing.assert_allclose(got, np.array(expected, float), rtol=1e-5)


def test_a_list_may_hold_traced_values():
    def bound(lam):
        return bounds.catoni_grid(0.1, 20, lams=[lam, 5.0], **SETTING)

    slope = reference.mp.diff(
        lambda lam: reference.catoni_grid(0.1, 20, lams=[lam, 5], **SETTING), 300, h=1e-15
    )
    assert float(jax.grad(bound)(300.0)) == pytest.approx(slope, rel=1e-4)


def test_a_concrete_mistake_raises_even_under_jit():
    with pytest.raises(InputError, match="thiemann needs 0 < lam < 2, got lam=2"):
        jax.jit(lambda risk: bounds.thiemann(risk, 1.0, lam=2, **SETTING))(0.1)


def test_a_traced_mistake_spoils_the_gradient_too():
    slope = jax.grad(lambda kl: bounds.mcallester(0.1, kl, **SETTING))
    assert np.isnan(slope(-1.0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.seeger([0.1, 0.2], [1, 2, 3], **SETTING), "broadcast together"),
        (lambda: bounds.seeger("0.1", 1, **SETTING), "risk must be .* real numbers"),
        (lambda: bounds.seeger(0.1, None, **SETTING), "kl must be .* real numbers"),
        (lambda: bounds.seeger([0.1, 1.5], 1, **SETTING), "got risk=1.5"),
        (lambda: bounds.catoni_grid(0.1, 1, lams=[], **SETTING), "list of numbers for lams"),
        (lambda: bounds.catoni_grid(0.1, 1, lams=5, **SETTING), "list of numbers for lams"),
        (
            lambda: bounds.recursive_step(
                [0.5, 0.5], 1, n_val=10, delta=0.05, gamma=0.5, stages=2, previous_bound=0.5
            ),
            "three frequencies in f, got 2",
        ),
        (lambda: bounds.oracle_lams(n=0, delta=0.05), "n must be"),
        (lambda: bounds.oracle_lams(n=10, delta=1), "delta must be"),
        (lambda: bounds.oracle_lams(n=10, delta=0.05, b=0), "b > 0"),
    ],
)
def test_malformed_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("n", [1, 1000, 10**9])
def test_the_adaptive_grid_of_lams(n):
    expected = np.array(reference.oracle_lams(n=n, delta=0.05, b=2), float)
    np.testing.assert_allclose(bounds.oracle_lams(n=n, delta=0.05, b=2), expected, rtol=1e-12)


def test_the_adaptive_grid_builds_under_jit():
    got = jax.jit(lambda b: bounds.oracle_lams(b=b, **SETTING))(2.0)
    np.testing.assert_allclose(got, np.array(reference.oracle_lams(b=2, **SETTING), float), 1e-6)
