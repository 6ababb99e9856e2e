"""An audit's further statements, and the monitor."""

import contextlib
import functools

import numpy as np
from populations import Population, about, draw_seed
from tally import DELTA, Statement, main_statement

import pacbayes_jax as pb

SCORE, OTHER, REGION, WEIGHT = range(4)
REGIONS = (0.5, 0.3, 0.19, 0.01)  # the last has about four rows in a data set, and often none
TARGET = 0.2


@functools.cache
def loans(*, tied):
    """Under a clean top, the precision wavers about its target, and so is not monotone."""
    rng, n = np.random.default_rng(4), 2000
    scores = np.linspace(1, 0, n)
    wanted = TARGET * np.arange(1, n + 1) * np.interp(scores, [0, 0.4, 0.6, 0.8], [2, 1, 1, 0.1])
    wanted += 2 * np.sin(60 * scores) * (scores < 0.6)
    y = np.ones(n, int)
    for row in range(n):
        y[row] = np.sum(y[:row] == 0) + 1 > wanted[row]
    region = rng.choice(len(REGIONS), n, p=REGIONS)
    other = scores + 0.15 * rng.normal(size=n)
    scores = scores.round(1) if tied else scores
    return Population(np.column_stack([scores, other, region, 1 + y + (region == 1)]), y)


@functools.cache
def households():
    """Groups of one to four copies of a loan, in which the large groups score higher."""
    single = loans(tied=True)
    sizes = 1 + (3 * single.X[:, SCORE]).astype(int)
    return Population(np.repeat(single.X, 4, axis=0), np.repeat(single.y, 4), sizes)


@functools.cache
def forecasts():
    """Errors that are small beside the clip of 1, but for a rare one that reaches it."""
    rng, n = np.random.default_rng(5), 2000
    errors = 0.05 * rng.normal(size=(n, 2)) + (rng.random((n, 2)) < 0.02)
    return Population(
        np.column_stack([errors, rng.choice(len(REGIONS), n, p=REGIONS)]), np.zeros(n)
    )


def at_least(bound, truth, measured):
    return Statement(1 - bound, 1 - truth, 1 - (measured or 0))


def between(limits, truth, measured):
    """Lower limits are upper limits on the negative."""
    lower, upper = np.transpose(limits)
    seen = np.array([np.nan if one is None else one for one in measured])
    return Statement(np.r_[upper, -lower], np.r_[truth, -np.array(truth)], np.r_[seen, -seen])


def by_region(found, population, losses, weights):
    """The gap is among the regions that the data set has. Any other claims nothing."""
    regions, names = population.X[:, REGION], [str(region) for region in range(len(REGIONS))]
    truth = [np.average(losses, weights=weights * (regions == int(name))) for name in names]
    limits = [found.subgroup_bounds.get(name, (0, found.max_loss)) for name in names]
    yield "subgroups", between(limits, truth, map(found.subgroup_risks.get, names))
    gap = np.ptp([truth[int(name)] for name in found.subgroup_bounds])
    yield "gap", between([*found.gap_bounds.values()], [gap], [None])


def against(found, losses, others, weights):
    one, truth = found.comparison, np.average(1.0 * losses - others, weights=weights)
    return "comparison", between([(one.lower, one.upper)], [truth], [one.empirical_difference])


def accepted(attempt):
    """Draws again if the target is refused. That claims nothing, so this only raises the rates."""
    for _ in range(20):
        with contextlib.suppress(pb.InputError):
            return attempt()
    return attempt()


def audited(population, rng, *, weighted=False, **options):
    X, y, groups = population.sample(rng, about(rng, 400))
    if weighted:
        options |= {"sample_weight": X[:, WEIGHT], "max_weight": 3}
    if getattr(options.get("loss"), "name", None) != "miss-rate":
        options |= {"against": X[:, OTHER], "against_threshold": 0.4}
    return pb.audit_predictions(
        None,
        y,
        scores=X[:, SCORE],
        by=X[:, REGION],
        groups=groups,
        delta=DELTA,
        seed=draw_seed(rng),
        **options,
    )


def decisions(population, rng, *, weighted=False, **options):
    """Every statement about the threshold, whether that was given or chosen."""
    found = accepted(lambda: audited(population, rng, weighted=weighted, **options)).certificate
    X, y, loss = population.X, population.y, options.get("loss", pb.losses.zero_one())
    flagged, weights = X[:, SCORE] >= found.threshold, X[:, WEIGHT] if weighted else np.ones(len(y))
    costs = np.where(y, loss.miss, loss.false_alarm) if loss.name == "costs" else 1
    losses, others = (costs * (x != y) for x in (flagged, X[:, OTHER] >= 0.4))
    counted = weights * (y if loss.name == "miss-rate" else 1)
    main = main_statement(found, np.average(losses, weights=counted))
    if found.false_alarm_bound is not None:
        alarms = found.false_alarm_bound, flagged[y == 0].mean(), found.empirical_false_alarms
        main = Statement(*zip(main[:3], alarms, strict=True))
    yield "bound", main
    precision = np.average(y, weights=weights * flagged)
    yield "precision", at_least(found.precision_bound, precision, found.empirical_precision)
    recall = np.average(flagged, weights=weights * y)
    yield "recall", at_least(found.recall_bound, recall, found.empirical_recall)
    yield from by_region(found, population, losses, counted)
    if found.comparison is not None:
        yield against(found, losses, others, counted)


def referrals(population, rng):
    """The model calls every row positive, and is as sure of it as the score is high."""

    def attempt():
        X, y, _ = population.sample(rng, about(rng, 400))
        return pb.audit_predictions(y**0, y, confidence=X[:, SCORE], max_error=TARGET, delta=DELTA)

    audit = accepted(attempt)
    found = audit.certificate.referral
    referred = audit.refers({"predictions": population.y**0, "confidence": population.X[:, SCORE]})
    truth = np.mean(population.y[~referred] == 0), referred.mean()
    measured = found.empirical_error, found.empirical_share
    yield "referrals", Statement((found.error_bound, found.share_bound), truth, measured)


def amounts(rng):
    population = forecasts()
    X, y, _ = population.sample(rng, about(rng, 400))
    options = {"loss": pb.losses.absolute(1), "by": X[:, REGION], "against": X[:, OTHER]}
    found = pb.audit_predictions(X[:, SCORE], y, delta=DELTA, **options).certificate
    losses, others = np.minimum(1, np.abs(population.X[:, :REGION])).T
    yield "bound", main_statement(found, losses.mean())
    yield from by_region(found, population, losses, 1)
    yield against(found, losses, others, None)


@functools.cache
def watched():
    return pb.audit_predictions(np.ones(1000, bool), np.arange(1000) >= 103)


def monitored(rng):
    """The true error is the bound itself, for 20,000 rows. At 1, the evidence is a false alarm."""
    is_right = rng.random(20_000) >= watched().certificate.bound
    found = pb.monitor(watched(), np.ones(len(is_right), bool), is_right)
    yield "alarm", Statement(1, found.evidence, 0, found.alpha)


def kind(function, population, **options):
    return functools.partial(function, population, **options)


TIED, SMOOTH, COSTS = loans(tied=True), loans(tied=False), pb.losses.costs(miss=1, false_alarm=0.2)
KINDS = {
    "audit-threshold": kind(decisions, TIED, threshold=0.5),
    "audit-precision": kind(decisions, SMOOTH, min_precision=1 - TARGET),
    "audit-precision-ties": kind(decisions, TIED, min_precision=1 - TARGET),
    "audit-miss-rate": kind(decisions, SMOOTH, loss=pb.losses.miss_rate(positive=1, at_most=0.1)),
    "audit-costs": kind(decisions, TIED, threshold=0.5, loss=COSTS),
    "audit-weights": kind(decisions, TIED, threshold=0.5, weighted=True),
    "audit-households": kind(decisions, households(), threshold=0.5),
    "audit-referrals": kind(referrals, SMOOTH),
    "audit-referrals-ties": kind(referrals, TIED),
    "audit-amounts": amounts,
    "monitor": monitored,
}
IN_TIME_ORDER = ("monitor",)
