import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from networks import test_files as networks

import pacbayes_jax as pb
from pacbayes_jax.monitoring._evidence import log_evidence

from models import kinds

AUDIT = pb.audit_predictions(np.ones(1000, bool), np.arange(1000) >= 103)


def watch(wrong, **options):
    return pb.monitor(AUDIT, np.ones(len(wrong), bool), ~wrong, **options)


@pytest.mark.parametrize("bound", [0.003, 0.12, 0.9])
def test_at_the_bound_the_evidence_has_a_mean_of_exactly_1_after_every_row(bound):
    """That makes it a martingale, and any weight too many or any stake too bold would show."""
    streams = np.array(list(itertools.product([0.0, 1.0], repeat=7)))
    chances = np.where(streams, bound, 1 - bound).prod(axis=1)
    wealth = np.exp([log_evidence(losses - bound, bound) for losses in streams])
    assert chances @ wealth == pytest.approx(np.ones(7))
    assert wealth[-1, -1] > 1 > wealth[0, -1]


def test_false_alarms_are_rare_where_a_test_on_every_row_would_give_many():
    rng, bound, rows = np.random.default_rng(0), AUDIT.certificate.bound, np.arange(1, 2001)
    streams = rng.random((80, 2000)) < bound
    assert np.mean([watch(wrong, alpha=0.2).alarm_row is not None for wrong in streams]) <= 0.2
    z = (streams.cumsum(axis=1) - rows * bound) / np.sqrt(rows * bound * (1 - bound))
    assert np.mean((z > 0.85).any(axis=1)) > 0.6


def test_a_late_rise_is_caught_soon_and_at_the_same_row_as_the_file_grows():
    rng, rates = np.random.default_rng(0), np.repeat([0.1, 0.25, 0.0], [10_000, 1000, 3000])
    streams = rng.random((9, len(rates))) < rates
    found = [watch(wrong) for wrong in streams]
    assert 10_000 < np.median([one.alarm_row for one in found]) < 10_300
    assert abs(np.median([one.since_row for one in found]) - 10_000) < 100
    row = found[0].alarm_row
    assert [watch(streams[0, :n]).alarm_row for n in (row - 1, row, row + 1)] == [None, row, row]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"threshold": 0.5}, "error rate"),
        ({"threshold": 0.5, "loss": "balanced"}, None),
        ({"threshold": 0.5, "loss": pb.losses.costs(miss=3, false_alarm=1)}, "mean cost"),
        ({"threshold": 0.5, "max_error": 0.1}, "is wrong on|error rate"),
        ({"loss": pb.losses.miss_rate(positive="bad", at_most=0.1)}, "miss rate"),
    ],
)
def test_an_audit_is_held_to_what_it_promised(loans, later, options, words):
    audit = pb.audit_predictions(None, loans.outcome, scores=loans.risk, positive="bad", **options)
    assert pb.monitor(audit, later.risk[:500], later.outcome[:500]).alarm_row is None
    if words is not None:
        found = pb.monitor(audit, later.risk, later.outcome)
        assert 500 < found.alarm_row < 700
        assert any(word in found.contradicted for word in words.split("|"))


@pytest.mark.parametrize("options", [{}, {"threshold": 0.5, "loss": "balanced"}])
def test_a_ranking_and_a_balanced_error_do_not_mind_which_class_is_common(loans, options):
    audit = pb.audit_predictions(None, loans.outcome, scores=loans.risk, positive="bad", **options)
    rare = loans[(loans.outcome == "bad") | (loans.index % 5 == 0)]
    assert pb.monitor(audit, rare.risk, rare.outcome).alarm_row is None
    spoilt = np.where(loans.index < 600, loans.risk, 1 - loans.risk)
    assert 600 < pb.monitor(audit, spoilt, loans.outcome).alarm_row < 700


def test_a_required_precision_is_watched_on_the_flagged_rows(loans):
    audit = pb.audit_predictions(
        None, loans.outcome, scores=loans.risk, positive="bad", min_precision=0.85
    )
    scores = np.tile([1.0, 1.0] + [0.0] * 18, 100)
    found = pb.monitor(audit, scores, np.tile(["bad"] + ["good"] * 19, 100))
    assert "15% of the model's flags are wrong" in found.contradicted


def test_weights_and_groups_count_as_they_did_in_the_certificate():
    y, ones = np.arange(1000) % 20 > 0, np.ones(1000, bool)
    weighted = pb.audit_predictions(ones, y, sample_weight=np.ones(1000))
    assert pb.monitor(weighted, ones, y, sample_weight=np.ones(1000)).alarm_row is None
    assert pb.monitor(weighted, ones, y, sample_weight=np.where(y, 0.1, 1)).alarm_row
    grouped, burst = (
        pb.audit_predictions(ones, y, groups=np.arange(1000)),
        np.arange(1000) // 100 != 3,
    )
    assert pb.monitor(grouped, ones, burst, groups=np.arange(1000)).alarm_row
    assert pb.monitor(grouped, ones, burst, groups=np.arange(1000) // 100).alarm_row is None
    # The last group may still grow, so it does not count yet.
    row = pb.monitor(grouped, ones, ~ones, groups=np.arange(1000) // 2).alarm_row
    assert (
        pb.monitor(grouped, ones[:row], ~ones[:row], groups=np.arange(row) // 2).alarm_row is None
    )
    for model, options, message in (
        (weighted, {}, "with weights"),
        (grouped, {}, "with groups"),
        (grouped, {"groups": np.arange(1000) % 7}, "Row 8 returns to a group"),
        (AUDIT, {"groups": np.arange(1000)}, "without groups"),
        (AUDIT, {"alpha": 0.95}, "chance of a false alarm"),
        (AUDIT.certificate, {}, "model must come from"),
        (pb.audit_predictions([0, 1], [1, 0]), {}, "vacuous"),
    ):
        with pytest.raises(pb.InputError, match=message):
            pb.monitor(model, ones, y, **options)


def test_rows_that_are_sorted_by_label_get_a_warning():
    with pytest.warns(UserWarning, match="sorted by their labels"):
        watch(np.arange(1000) < 100)


@pytest.mark.parametrize("kind", ["sequential", "data-free", "miss-rate", "hold-out-tolerance"])
def test_a_saved_model_is_judged_by_its_expected_loss(kind):
    model, frame = kinds.load(kind, kinds.FIXTURES / f"{kind}.model"), kinds.rows()
    X, y = kinds.inputs(kind, frame), frame[kinds.KINDS[kind][0]]
    found = pb.monitor(model, X, y)
    assert found == pb.monitor(model, X, y)
    assert (found.alarm_row, found._watched[0][1]) == (None, f"{model.risk(X, y):.2%}")


@pytest.mark.parametrize("is_drawn", [False, True])
def test_a_model_from_your_own_loop_gives_each_row_one_loss_for_good(is_drawn):
    X = np.random.default_rng(0).normal(size=(600, 1))
    loss = (
        pb.losses.custom(lambda t, y: jnp.abs(t - y), clip=1) if is_drawn else pb.losses.absolute(1)
    )
    posterior, prior = (pb.DiagonalGaussian(np.ones(1), std) for std in (0.1, 1.0))
    options = {"key": jax.random.key(0), "passes": 32} if is_drawn else {}
    model = pb.certify_model(
        pb.risks.linear(loss), posterior, prior, X, X[:, 0], prior_data="none", **options
    )
    y = X[:, 0] + (np.arange(600) >= 300)
    row = pb.monitor(model, X, y).alarm_row
    assert 300 < row == pb.monitor(model, X[:row], y[:row]).alarm_row < 330
    assert model._fitted.row_losses(X, y)[:300].mean() == pytest.approx(0.064, abs=0.01)


def test_a_gibbs_networks_draws_depend_on_no_later_row():
    model = pb.load(kinds.FIXTURES.with_name("networks-2") / "recursive-mlp.model")
    fitted, rows = model._fitted, np.arange(len(networks.Y))
    given = fitted.target, fitted.preprocessor(networks.X), fitted.target.encode(networks.Y)
    whole, first = (fitted.route.predictor.repeatable_losses(*given, x) for x in (rows, rows[:20]))
    assert first.tolist() == whole[:20].tolist()
    assert whole.mean() == pytest.approx(model.risk(networks.X, networks.Y), abs=0.03)


def test_a_class_that_stops_coming_hides_nothing(loans):
    given = {"scores": loans.risk, "positive": "bad"}
    balanced = pb.audit_predictions(None, loans.outcome, threshold=0.5, loss="balanced", **given)
    assert pb.monitor(balanced, np.ones(2000), ["good"] * 2000).alarm_row
    assert pb.monitor(balanced, np.zeros(2000), ["good"] * 2000).alarm_row is None
    with pytest.warns(UserWarning, match="2,000 rows have one class"):
        pb.monitor(
            pb.audit_predictions(None, loans.outcome, **given), np.ones(2000), ["good"] * 2000
        )


def test_predictions_of_another_kind_are_bad_input_and_no_alarm():
    with pytest.raises(pb.InputError, match="none of the audit's classes"):
        pb.monitor(AUDIT, np.linspace(0.1, 0.9, 50), np.ones(50, bool))
    with pytest.warns(UserWarning, match="1 of the 3 predictions, first in row 2"):
        pb.monitor(AUDIT, [1, 7, 1], [True] * 3)
