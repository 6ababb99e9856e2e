"""What every formula must do. A new one joins by being defined."""

import inspect

import jax
import numpy as np
import pytest

from pacbayes_jax import InputError, bounds

import reference
from bounds import cases

# With float64 switched on, a stray constant would promote float32.
pytestmark = pytest.mark.usefixtures("x64")
every_formula = pytest.mark.parametrize("name", cases.NAMES)
both_dtypes = pytest.mark.parametrize("dtype", [np.float64, np.float32])
TOLERANCE = {np.float64: 1e-9, np.float32: 1e-4}

RISKS = {"risk", "mc_risk", "tandem", "risk_plus", "k"}
DIVERGENCES = {"kl", "renyi", "log_ratio"}


def assert_matches(rows, got, expected, dtype):
    with np.errstate(over="ignore"):
        expected = np.array(expected, float).astype(dtype)
    close = np.isclose(got, expected, rtol=TOLERANCE[dtype], atol=np.finfo(dtype).tiny)
    assert [(rows[i], got[i], expected[i]) for i in np.flatnonzero(~close)] == []


def test_the_sweep_misses_no_public_function():
    public = {name for name in vars(bounds) if not name.startswith("_")} - {"internal"}
    # The length of oracle_lams depends on its arguments, so it has tests of its own.
    assert public == set(bounds.__all__) == {*cases.NAMES, "oracle_lams"}


@pytest.mark.parametrize("name", bounds.__all__)
def test_arguments_and_defaults_are_the_references(name):
    def described(function):
        return [
            (x.name, x.kind, x.default) for x in inspect.signature(function).parameters.values()
        ]

    assert described(getattr(bounds, name)) == described(getattr(reference, name))


@every_formula
def test_values(name):
    rows = cases.edges(name)
    assert_matches(rows, cases.values(name, rows), cases.expected(name), np.float64)


@both_dtypes
@every_formula
def test_values_under_jit_vmap_and_grad(name, dtype):
    rows = cases.edges(name)
    assert_matches(rows, cases.traced(name, rows, dtype)[0], cases.expected(name), dtype)


def _slope(name, row, argument, index):
    """A central difference of the reference, whose digits allow a tiny step."""

    def moved(step):
        value = np.array(reference.number(row[argument]), object)
        value[index] += step
        return getattr(reference, name)(**row | {argument: value.tolist()})

    step = reference.mp.mpf(2) ** -60
    return float((moved(step) - moved(-step)) / (2 * step))


@both_dtypes
@every_formula
def test_gradients_match_finite_differences(name, dtype):
    row = cases.point(name)
    _, gradient = cases.traced(name, [row], dtype)
    for argument, value in row.items():
        if argument == "k":  # the reference counts whole errors; see test_solvers.py
            continue
        expected = np.zeros(np.shape(value))
        for index in np.ndindex(expected.shape):
            expected[index] = _slope(name, row, argument, index)
        np.testing.assert_allclose(
            gradient[argument][0], expected, rtol=10 * TOLERANCE[dtype], err_msg=argument
        )


@both_dtypes
@every_formula
def test_gradients_are_finite_wherever_the_value_is(name, dtype):
    # In float32 a slope in so small a delta can overflow with good reason.
    rows = [
        row
        for row in cases.edges(name)
        if all(np.isfinite(x).all() for x in row.values()) and row.get("delta", 1) > 1e-20
    ]
    value, gradient = cases.traced(name, rows, dtype)
    for argument, slopes in gradient.items():
        broken = np.isfinite(value) & ~np.isfinite(slopes).reshape(len(rows), -1).all(axis=1)
        assert [rows[i] for i in np.flatnonzero(broken)] == [], argument


def _taking(*groups):
    return [name for name in cases.NAMES if all(cases.ranges(name).keys() & g for g in groups)]


@both_dtypes
@pytest.mark.parametrize("name", _taking(RISKS, DIVERGENCES))
def test_training_has_a_direction_at_risk_0_and_kl_0(name, dtype):
    measured = cases.ranges(name).keys() & (RISKS | DIVERGENCES)
    spreads = cases.ranges(name).keys() & {"var", "second_moment", "disagreement"}
    _, gradient = cases.traced(
        name, [cases.point(name, **dict.fromkeys(measured | spreads, 0))], dtype
    )
    assert all(np.isfinite(slope).all() for slope in gradient.values())
    assert all(gradient[argument][0] > 0 for argument in measured)


@every_formula
def test_broadcasting_in_forward_mode(name):
    """Arguments alternate between a column, a row and a scalar, and vmap maps the first again."""
    function, row = getattr(bounds, name), cases.point(name)
    first = next(iter(row))
    shapes = dict(zip(row, [(2, 1), (3,), ()] * len(row), strict=False))
    arguments = {key: np.broadcast_to(x, shapes[key] + np.shape(x)) for key, x in row.items()}
    start = np.stack([arguments[first], arguments[first]])
    start[1, 1] = start[1, 1] // 2 if first == "j" else start[1, 1] * 0.96875

    def with_slope(x):
        return jax.jvp(lambda x: function(**arguments | {first: x}), (x,), (x * 0 + 1,))

    value, slope = cases.jit(jax.vmap(with_slope))(start)
    assert value.shape == (2, *np.broadcast_shapes(*shapes.values()))
    rows = [row | {first: x} for x in start.reshape(4, *np.shape(row[first])).tolist()]
    expected, gradient = cases.traced(name, rows)
    for got, one_by_one in ((value, expected), (slope, gradient[first].reshape(4, -1).sum(axis=1))):
        np.testing.assert_allclose(got, np.broadcast_to(one_by_one.reshape(2, 2, 1), got.shape))


LADDERS = {
    **dict.fromkeys(RISKS - {"k"}, np.linspace(0, 1, 200)),
    **dict.fromkeys(DIVERGENCES, np.r_[0, np.geomspace(1e-3, 500, 200)]),
    **dict.fromkeys(["n", "n_val", "n_target", "draws"], np.geomspace(1e9, 2, 200).round()),
    **dict.fromkeys(["delta", "delta_mc"], np.geomspace(0.99, 1e-12, 200)),
    "k": np.arange(0, 1001, 5),
    "var": np.linspace(0, 0.5, 200),
    "second_moment": np.linspace(0, 4, 200),
    "risk_minus": np.linspace(0.8, 0, 200),
}
"""Each runs from good news to bad."""

# These grow with n, and bound no risk.
RISING = {("xi", "n"), ("oracle_lam", "n")}
# A grid gains a point now and then, or a branch changes, so these may step back a little.
JUMPY = {
    "empirical_bernstein": {"kl", "n", "delta"},
    "oracle_adaptive": {"delta"},
    "unexpected_bernstein": {"n", "delta"},
}


@pytest.mark.parametrize("name", _taking(LADDERS.keys()))
def test_worse_news_never_lowers_a_bound(name):
    for argument in cases.ranges(name).keys() & LADDERS.keys():
        rows = cases.allowed(name, [cases.point(name, **{argument: x}) for x in LADDERS[argument]])
        values = cases.values(name, rows[::-1] if (name, argument) in RISING else rows)
        step_back = 0.03 if argument in JUMPY.get(name, ()) else 1e-13
        assert (np.diff(values) >= -step_back * np.abs(values[1:])).all(), argument
        # There n only limits lam.
        assert values[-1] > values[0] or (name, argument) == ("aggregation_expected", "n")


@both_dtypes
@every_formula
def test_nan_in_gives_nan_out(name, dtype):
    rows = cases.with_nan(name)
    assert np.isnan(cases.values(name, rows)).all()
    assert np.isnan(cases.traced(name, rows, dtype)[0]).all()


@every_formula
def test_out_of_range_is_an_error_where_concrete(name):
    for argument, row in cases.out_of_range(name):
        with pytest.raises(InputError, match=rf"{name} needs .*, got .*\b{argument}="):
            getattr(bounds, name)(**row)


@both_dtypes
@every_formula
def test_out_of_range_is_nan_where_traced(name, dtype):
    wrong = [row for _, row in cases.out_of_range(name)]
    value, _ = cases.traced(name, [*wrong, cases.point(name)], dtype)
    assert np.isnan(value[:-1]).all()
    assert np.isfinite(value[-1])
