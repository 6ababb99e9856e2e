"""The verdict of a comparison, and the rows that would decide it."""

import pytest

from pacbayes_jax.certificates._findings import Comparison


@pytest.mark.parametrize(
    ("lower", "seen", "upper", "verdict", "rows"),
    [
        (-0.3, -0.2, -1e-9, "better", None),
        (1e-9, 0.2, 0.3, "worse", None),
        # A limit of exactly 0 allows the models to be equal.
        (-0.5, -0.25, 0.0, "not enough rows", 2000),
        (0.0, 0.25, 0.75, "not enough rows", 2000),
        # Only the margin on the side of 0 counts, and it shrinks with the root of the rows.
        (-0.02, 0.01, 0.09, "not enough rows", 18_000),
        (-0.09, -0.01, 0.016, "not enough rows", 14_000),
        (-0.1, 1e-300, 0.1, "not enough rows", 2 * 10**21),
        (-0.1, 0.0, 0.1, "not enough rows", None),
        (-0.1, None, 0.1, "not enough rows", None),
    ],
)
def test_a_verdict_needs_both_limits_on_one_side(lower, seen, upper, verdict, rows):
    found = Comparison(lower=lower, upper=upper, empirical_difference=seen, n=1000)
    assert (found.verdict, found.rows_needed) == (verdict, rows)


def test_the_rows_needed_are_whole_and_rounded_up():
    found = Comparison(lower=-0.125, upper=1.0, empirical_difference=0.5, n=1)
    assert (found.rows_needed, type(found.rows_needed)) == (4, int)
