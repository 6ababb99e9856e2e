"""Sorted tables whose truth is known. Each test also shows what a dropped payment would do."""

import numpy as np
import pytest
from scipy.special import bdtr

import pacbayes_jax as pb
from pacbayes_jax.certificates import Budget
from pacbayes_jax.routes import _units

DELTA, RUNS = 0.2, 60
ALLOWED = 0.33  # of 60 runs; at a true rate of 0.2, more has a chance of under 1%


def coins(seed, n=300):
    """Scores that tell nothing, so that any threshold or subgroup has an error of one half."""
    rng = np.random.default_rng(seed)
    scores, y = rng.random(n), np.sort(rng.integers(2, size=n))
    return scores, y, rng


def test_subgroups_hold_together_only_if_they_share_delta(monkeypatch):
    def is_false(seed):
        scores, y, rng = coins(seed)
        by = np.minimum(rng.geometric(0.15, len(y)), 20)  # the last few are rare
        found = pb.audit_predictions(1 * (scores > 0.5), y, by=by, delta=DELTA).certificate
        return any(not lower <= 0.5 <= upper for lower, upper in found.subgroup_bounds.values())

    assert np.mean([is_false(seed) for seed in range(RUNS)]) <= ALLOWED
    shared_by = Budget.shared_by
    monkeypatch.setattr(Budget, "shared_by", lambda self, count: shared_by(self, min(count, 2)))
    assert np.mean([is_false(seed) for seed in range(20)]) > 0.5


def test_the_share_referred_holds_only_if_the_cutoff_is_paid_for(monkeypatch):
    """Unpaid, the cutoff could be any row's, such as the one that flatters the share most."""

    def is_false(seed):
        confidence, _, _ = coins(seed)
        ordered = np.sort(confidence)
        worst = ordered[
            np.argmax((ordered - np.arange(300) / 300) / np.sqrt(ordered * (1 - ordered)))
        ]
        monkeypatch.setattr("pacbayes_jax.routes._cuts._safe_cut", lambda *_: worst)
        y = np.arange(300) % 2
        audit = pb.audit_predictions(y, y, confidence=confidence, max_error=0.5, delta=0.5)
        return audit.certificate.referral.share_bound < worst

    assert np.mean([is_false(seed) for seed in range(RUNS)]) <= 0.1  # its own delta is 0.05
    monkeypatch.setattr(_units.Units, "paying_for", lambda self, _, __, budget: (self, budget))
    assert np.mean([is_false(seed) for seed in range(RUNS)]) > 0.25


@pytest.mark.filterwarnings("ignore:The AUC")
@pytest.mark.parametrize("digits", [1, 12], ids=["tied", "distinct"])
def test_no_precision_is_proved_of_coins_but_by_the_allowed_chance(monkeypatch, digits):
    def is_false(seed):
        scores, y, _ = coins(seed)
        try:
            pb.audit_predictions(
                None, y, scores=scores.round(digits), positive=1, min_precision=0.5001, delta=DELTA
            )
        except pb.InputError:
            return False
        return True

    def any_cut_that_passes(scores, wrong, target, delta):
        cuts = np.unique(scores)
        sizes, errors = ((x >= cuts[:, None]).sum(axis=1) for x in (scores, wrong))
        return next(iter(cuts[bdtr(errors, sizes, target) <= delta]), None)

    assert np.mean([is_false(seed) for seed in range(RUNS)]) <= ALLOWED
    monkeypatch.setattr("pacbayes_jax.routes._cuts.safe_cut", any_cut_that_passes)
    assert np.mean([is_false(seed) for seed in range(RUNS)]) > ALLOWED


def test_equal_models_get_a_verdict_only_by_the_allowed_chance(monkeypatch):
    def is_false(seed):
        scores, y, rng = coins(seed)
        audit = pb.audit_predictions(
            1 * (scores > 0.5), y, against=rng.integers(2, size=300), delta=0.4
        )
        return audit.certificate.comparison.verdict != "not enough rows"

    assert np.mean([is_false(seed) for seed in range(RUNS)]) <= 0.4
    monkeypatch.setattr(Budget, "shared_by", lambda self, _: self)  # each side would have it all
    assert np.mean([is_false(seed) for seed in range(RUNS)]) > 0.5
