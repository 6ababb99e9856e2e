"""Shares of delta, in exact fractions."""

import itertools
from fractions import Fraction

import pytest

from pacbayes_jax.certificates._ledger import divide, ledger


def test_shares_never_add_up_to_more_than_delta_even_in_floats():
    for delta, parts in itertools.product([0.05, 0.1 / 3, 0.9, 1e-300], [2, 3, 7, 10, 1000]):
        share = divide(delta, parts)
        assert delta * (1 - 1e-12) < parts * Fraction(share) <= delta
        assert list(itertools.accumulate([share] * parts))[-1] <= delta
    assert divide(0.05, 1) == 0.05


KEPT = "the theorem seeger, for the prior that was kept"


@pytest.mark.parametrize(
    ("parts", "candidates", "expected"),
    [
        ([""], 1, {"the theorem seeger": 1}),
        (["a", "b"], 1, {"the theorem seeger: a": 1 / 2, "the theorem seeger: b": 1 / 2}),
        (
            ["a", "b"],
            2,
            {f"{KEPT}: a": 1 / 4, f"{KEPT}: b": 1 / 4, "other candidate prior 1 of 1": 1 / 2},
        ),
        (
            [""],
            100,
            {KEPT: 0.01} | {f"other candidate prior {i} of 99": 0.01 for i in range(1, 100)},
        ),
        ([""], 101, {KEPT: 1 / 101, "100 other candidate priors": 100 / 101}),
    ],
)
def test_every_part_and_every_candidate_is_listed(parts, candidates, expected):
    shares = ledger(0.05, "seeger", parts, candidates)
    assert {share.purpose: share.delta / 0.05 for share in shares} == pytest.approx(expected)
    assert sum(Fraction(share.delta) for share in shares) <= 0.05
