"""The host's side of a sampled risk. Most tests replace the compiled draws with known numbers."""

import dataclasses
from fractions import Fraction

import jax
import numpy as np
import pytest

import pacbayes_jax as pb
from pacbayes_jax.architectures._architecture import Draw
from pacbayes_jax.certificates import _monte_carlo
from pacbayes_jax.certificates._budget import Budget
from pacbayes_jax.certificates._claim import Claim
from pacbayes_jax.certificates._measure import Drawing
from pacbayes_jax.certificates._monte_carlo import (
    Draws,
    Schedule,
    fresh_key,
    monte_carlo,
    repeatable_means,
)
from pacbayes_jax.risks._sampled import key_of

import reference
from exact import assert_above, from_leaves, mp


def gaussian(mean):
    return jax.tree.map(np.float32, from_leaves(mean, 0))


KEY = key_of(np.array([0, 1], np.uint32))
RISK = pb.risks.sampled(lambda w, x: w[0], lambda w, y: w)
STANDARD = gaussian([0])
LOSSES = np.arange(14, dtype=np.float32) / 16


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(_monte_carlo, "_BLOCK_ROWS", 4)


@pytest.fixture
def keys(monkeypatch):
    """Makes each row's loss its target, and its X whether its output is finite. Lists the keys."""
    seen = []

    def draw(risk, passes, posterior, X, y, key, *place):
        seen.append((*jax.random.key_data(key).tolist(), *place))
        return np.tile(np.asarray(y), (passes, 1)), np.tile(np.asarray(X) > 0, (passes, 1))

    monkeypatch.setattr(_monte_carlo, "_draw", draw)
    return seen


def certify(y=LOSSES, X=None, posterior=STANDARD, **options):
    options = {"key": KEY, "prior_data": [0, 1, 2], "passes": 34} | options
    return pb.certify(RISK, posterior, STANDARD, np.ones(len(y)) if X is None else X, y, **options)


@pytest.mark.parametrize(("candidates", "passes"), [(1, 34), (2, 1), (3, 37)])
def test_the_draws_and_the_theorem_each_pay_their_share_for_each_candidate(
    candidates, passes, keys, small_blocks
):
    found = certify(
        theorem="monte_carlo_seeger",
        delta=0.25,
        delta_mc=0.0625,
        candidates=candidates,
        passes=passes,
    )
    risk = reference.kl_inv_upper(0.5, mp.log(16 * candidates) / (11 * passes))
    assert_above(found.empirical_risk, risk, 1e-11)
    assert_above(found.bound, reference.seeger(risk, 0, n=11, delta=0.1875 / candidates), 1e-11)
    assert 0.5 < found.parameters["mc_risk"] < 0.5 + 1e-12
    assert (found.n, found.parameters["passes"], found.parameters["delta_mc"]) == (
        11,
        passes,
        0.0625,
    )
    assert (
        0.25 - 1e-11 < sum(Fraction(share.delta) for share in found.ledger) <= found.delta == 0.25
    )
    shared = f", shared by {candidates} candidates" if candidates > 1 else ""
    assert (
        found.ledger[-1].purpose
        == f"Monte Carlo: {11 * passes} draws, {passes} for each row{shared}"
    )
    assert found.mean_predictor_bound is None
    assert [one.code for one in found.assumptions[2:4]] == ["drawn-in-jax", "own-functions"]


def test_any_theorem_on_the_mean_may_follow_the_draws(keys):
    found = certify(theorem="catoni", lam=20)
    assert (found.theorem, found.parameters["lam"]) == ("catoni", 20)


def test_only_booleans_are_called_an_error_rate(keys):
    assert (certify(LOSSES > 0.5).quantity, certify().quantity) == ("error rate", "mean loss")


def test_no_two_blocks_posteriors_or_keys_share_their_draws(keys, small_blocks):
    certify()
    certify(posterior=gaussian([1e-30]))
    certify(key=key_of(np.array([0, 2], np.uint32)))
    assert len(set(keys)) == len(keys) == 3 * 3 * 2
    assert (0, 1) not in {key[:2] for key in keys}


def test_a_key_is_the_same_on_every_machine():
    swapped = jax.tree.map(lambda leaf: leaf.astype(">f8"), from_leaves([0.3], 0.1))
    assert fresh_key(KEY, swapped) == fresh_key(KEY, from_leaves([0.3], 0.1))


def test_each_row_of_each_pass_gets_weights_of_its_own(small_blocks):
    scored = np.arange(3, 14)
    blocks = list(Draws(RISK, STANDARD, LOSSES, LOSSES, scored).blocks(KEY, 34))
    assert sorted(np.concatenate([rows for rows, _ in blocks])) == sorted(np.tile(scored, 34))
    assert len(set(np.concatenate([weights for _, (weights, _) in blocks]))) == 34 * 11


@pytest.mark.parametrize(
    ("weights", "rows", "effort", "passes", "block"),
    [
        (1, 1024, 1, 256, 1024),
        (1, 1025, 1, 256, 513),
        (1, 40_000, 1, 32, 1000),
        (1, 40_000, 2, 64, 1000),
        (2**15 - 1, 128, 1, 32, 128),
        (2**15 - 1, 129, 0.5, 16, 65),
        (2**22, 200, 1, 1, 1),
    ],
)
def test_passes_and_blocks_follow_from_sizes(weights, rows, effort, passes, block, keys):
    ones = np.ones(rows, np.float32)
    draws = Draws(RISK, gaussian(np.zeros(weights)), ones, ones, np.arange(rows))
    assert (draws.default_passes() if effort == 1 else draws.default_passes(effort)) == passes
    assert len(next(draws.blocks(KEY, 64))[0]) == 32 * block


def test_a_rows_features_count_towards_its_size():
    X, rows = np.broadcast_to(np.float32(1), (14, 2**20 - 1)), np.arange(14)
    assert _monte_carlo.schedule_for(RISK, STANDARD, X.shape[1:]).rows == 4
    assert Draws(RISK, STANDARD, X, LOSSES, rows).default_passes() == 8


def test_a_given_schedule_is_followed(keys):
    draws = Draws(RISK, STANDARD, np.ones((14, 3), "f4"), LOSSES, np.arange(14), Schedule(7, 3))
    assert next(dataclasses.replace(draws, X=LOSSES).blocks(KEY, 4))[0].tolist() == [*range(7)] * 2
    with pytest.raises(pb.InputError, match="rows must be"):
        Schedule(0, 3)


def test_a_total_carries_the_rounding_of_its_passes(monkeypatch):
    monkeypatch.setattr(_monte_carlo, "U", 1e-6)
    mean = monte_carlo(np.array([1.0, 4.0]), 5, Budget.of(0.05))[1]
    assert mean == pytest.approx(0.5 * (1 + 2 * (5 + 2) * 1e-6), abs=1e-13)


def test_by_default_the_draws_spend_a_tenth_of_delta(keys):
    found = certify(passes=None).parameters
    assert (found["passes"], found["delta_mc"]) == (256, 0.005)


def spoiled(array, value):
    return np.where(np.arange(len(array)) == 5, value, array).astype(np.result_type(array, value))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": spoiled(LOSSES, 1.001)}, "gave 1.001 on row 5"),
        ({"y": spoiled(LOSSES, -1e-30)}, "gave -1e-30 on row 5"),
        ({"X": spoiled(np.ones(14), 0)}, "output on row 5 is NaN"),
        ({"key": None}, "Pass key="),
        ({"passes": 0}, "passes must be"),
        ({"delta_mc": 0}, "delta_mc must be"),
        ({"delta_mc": 0.05}, "must be smaller"),
        ({"theorem": "split_kl"}, "bound only its mean"),
        ({"posterior": from_leaves([0], 0)}, "float64 leaves"),
        ({"posterior": jax.tree.map(np.float16, STANDARD)}, "float16 leaves"),
    ],
)
def test_bad_input_never_gets_a_certificate(options, message, keys):
    with pytest.raises(pb.InputError, match=message):
        certify(**options)


def test_losses_may_be_0_or_1_but_not_nan():
    draws, rows = Draws(RISK, STANDARD, LOSSES, LOSSES, np.arange(2)), np.arange(2)
    assert draws.losses(rows, (np.array([0.0, 1]), np.ones(2, bool))).tolist() == [0, 1]
    with pytest.raises(pb.InputError, match="gave nan on row 1"):
        draws.losses(rows, (np.array([0, np.nan]), np.ones(2, bool)))


def test_a_loss_with_a_clip_can_only_fail_by_being_negative():
    risk, rows = pb.risks.sampled(max, pb.losses.custom(max, clip=1)), np.arange(2)
    draws = Draws(risk, STANDARD, LOSSES, LOSSES, rows)
    assert draws.losses(rows, (np.array([0.0, 1]), np.ones(2, bool))).tolist() == [0, 1]
    with pytest.raises(pb.InputError, match="negative or NaN on row 1"):
        draws.losses(rows, (np.array([0, -1]), np.ones(2, bool)))


def test_each_rows_losses_and_their_squares_are_summed(keys):
    totals, _, squares = Draws(RISK, STANDARD, np.ones(14), LOSSES, np.arange(14)).totals(KEY, 34)
    assert (totals.tolist(), squares.tolist()) == ((34 * LOSSES).tolist(), [*34 * LOSSES**2])


def test_the_callers_family_has_no_std_to_check():
    @dataclasses.dataclass(frozen=True)
    class Point(pb.Distribution):
        mean: jax.Array
        sample = kl = None

    draws = Draws(RISK, Point(LOSSES), LOSSES, LOSSES, np.arange(14))
    assert draws._check_precision() is None


def test_a_networks_scores_are_checked_and_then_integrated(monkeypatch):
    def estimate(drawn):
        monkeypatch.setattr(_monte_carlo, "_draw", lambda *_: drawn)
        totals, zero_one, _ = draws.totals(KEY, 1)
        assert zero_one
        return monte_carlo(totals[draws.rows], 1, Budget.of(0.05))

    risk, y = pb.networks.zero_one(pb.networks.mlp([])), np.array([0, 1, 1], np.int32)
    draws = Draws(risk, STANDARD, LOSSES[:3], y, np.arange(1, 3), Schedule(2, 1))
    drawn = Draw(np.array([[[0, 5], [0, 10]]]), np.array([[[3.0, 4]] * 2]), np.zeros((1, 2, 2)))
    upper, mean = estimate(drawn)
    assert_above(mean, (mp.ncdf(-1) + mp.ncdf(-2)) / 2, 1e-12)
    assert_above(upper, reference.kl_inv_upper(mean, -mp.log(0.05) / 2), 1e-15)
    for part in Draw._fields:
        with pytest.raises(pb.InputError, match="output on row 2 is NaN"):
            estimate(drawn._replace(**{part: np.array([[[1, 1], [np.inf, 1]]])}))


BIG = 2.0**24  # float32 has no BIG + 1


@pytest.mark.parametrize(
    ("column", "refused"),
    [
        ([BIG + 1, BIG + 9_990], True),
        ([BIG + 1, BIG + 10_010], False),
        ([-BIG - 1, -BIG - 9_990], True),
        ([-BIG - 1, -BIG - 10_010], False),
        ([64 + 1.1e-6, 64], True),
        ([64 + 0.9e-6, 64], False),
        ([1e39, 0], True),
        ([2**31, -(2**62)], True),
        ([2**31 - 1, 0], False),
    ],
)
@pytest.mark.parametrize("name", ["X", "y"])
def test_a_column_that_32_bits_would_blur_is_refused(name, column, refused, monkeypatch):
    monkeypatch.setattr(_monte_carlo, "host_blocks", lambda rows, _: [rows[:2], rows[2:]])
    table = np.column_stack([[*column, column[1]], [0, 2**30, 0]])
    draws = Draws(RISK, STANDARD, LOSSES[:3], LOSSES[:3], np.arange(3))
    draws = dataclasses.replace(draws, **{name: table})
    if refused:
        with pytest.raises(pb.InputError, match=f"{name} would move"):
            draws._check_precision()
    else:
        assert draws._check_precision() is None


def test_rows_are_checked_before_they_are_drawn(keys):
    with pytest.raises(pb.InputError, match="X would move"):
        certify(X=np.arange(14) + 2**40)
    assert not keys


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize(("jump", "refused"), [(0.0021, True), (0.0019, False)])
def test_a_loss_that_feels_the_rounding_of_y_is_refused(side, jump, refused, monkeypatch):
    def draw(risk, passes, posterior, X, y, *_):
        losses = 0.5 + jump * (side * np.asarray(y) > side * 0.75)
        return losses[None], np.ones((1, len(y)), bool)

    monkeypatch.setattr(_monte_carlo, "_draw", draw)
    # Only the first lies between two floats, so the mean loss moves by half of the jump.
    y = np.array([0.75 + side * 1e-9, 0.75])
    if refused:
        with pytest.raises(pb.InputError, match="too coarse for this loss"):
            certify(y, prior_data="none", passes=1)
    else:
        assert certify(y, prior_data="none", passes=1).n == 2


def totals_against(y, loss_fn):
    risk, rows = pb.risks.sampled(lambda w, x: x, loss_fn), np.arange(len(y))
    return Draws(risk, STANDARD, y, y, rows).totals(KEY, 1)[0]


@pytest.mark.parametrize("first", [2**30, 2**31 - 300, -(2**31)])
def test_whole_targets_may_be_compared_but_not_rounded(first):
    y = first + np.arange(0, 300, 15)
    assert not totals_against(y, lambda x, y: (x ^ y) != 0).any()
    with pytest.raises(pb.InputError, match="too coarse for this loss"):
        totals_against(y, lambda x, y: abs(np.float32(1) * x - y) > 20)


def test_float64_targets_are_not_rounded_under_x64(x64):
    assert not totals_against(2.0**30 + np.arange(20), lambda x, y: abs(x - y) > 20).any()


def test_rows_that_are_only_answered_may_round_but_not_wrap_around(keys):
    def answered(x):
        return list(Draws(RISK, STANDARD, x, np.zeros(1), np.arange(1), None, False).blocks(KEY, 1))

    assert len(answered(np.array([100.1]))) == 1
    with pytest.raises(pb.InputError, match="As int32"):
        answered(np.array([2**40]))


def test_a_repeatable_mean_has_draws_of_its_own_whatever_rows_come_after():
    def totals(rows, words, passes):
        """As in JAX, every draw changes with the shape."""
        return (rows + np.random.default_rng([*words, len(rows)]).random((passes, len(rows)))).sum(
            0
        )

    rows = 3 * np.arange(600)
    noise = repeatable_means(totals, rows) - rows
    assert np.diff(np.sort(noise)).min() > 1e-11
    assert (noise.mean(), noise.var()) == pytest.approx((1 / 2, 1 / 12 / 32), rel=0.15)
    for n in (0, 1, 256, 257):
        assert np.array_equal(repeatable_means(totals, rows[:n]) - rows[:n], noise[:n])


def claim(risk):
    return Claim.of(risk, gaussian([0.5]), STANDARD, [0, 1, 2], "seeger", {}, 1)


def test_every_row_gets_its_drawn_loss_under_keys_that_depend_on_its_place_alone(keys):
    y = np.arange(300, dtype=np.float32) / 512
    for word, passes in ((1, 1), (2, 7)):
        drawing = Drawing(np.array([word], np.uint32), passes, None, Schedule(256, 32), False)
        assert np.array_equal(claim(RISK).row_losses(np.ones(300), y, drawing), y)
    assert keys[0] == keys[2] != keys[1] == keys[3]


def test_every_row_gets_a_bound_on_its_exact_loss():
    X, y = np.ones((5, 1)), np.arange(5) % 2
    found = claim(pb.risks.linear_zero_one()).row_losses(X, y, None)
    for loss, label in zip(found, y, strict=True):
        assert_above(loss, mp.ncdf(0.5 - label), 1e-9)
