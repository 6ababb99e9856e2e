"""What a certificate promised, as a loss for each later row whose mean it bounds."""

import math
import warnings
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices, InputError
from pacbayes_jax.certificates import Certificate, at_most, is_rate, percent
from pacbayes_jax.features import Classes, as_groups, as_target
from pacbayes_jax.losses import MISRANKING, Balanced
from pacbayes_jax.models import Audit, Face, Fitted, OwnModel, shares_of_cap
from pacbayes_jax.routes import Threshold
from pacbayes_jax.tables import preview

_LEAST_SORTED = 200  # rows; fewer may come one class after another by chance
_PATIENCE = 6  # times the rows that the rarest class took to come, when it was certified
_USUAL_RUN = 20  # rows for each class, where an older file has no counts


class Promise(NamedTuple):
    """The mean of weight x (loss - bound) is at most 0. Losses run from 0 to 1.

    Attributes:
        words: The promise, as a clause.
        scale: What a loss of 1 is in the user's units; None for a rate.
        rows: Where several rows make one entry, the last of them.
    """

    words: str
    bound: float
    losses: NDArray[Any]
    weights: NDArray[Any]
    scale: float | None = None
    rows: Indices | None = None


class Stream(NamedTuple):
    """The later rows, as the promises that they test."""

    promises: list[Promise]
    rows: int


def stream_of(model: Face, X: Any, y: Any, groups: Any, sample_weight: Any) -> Stream:
    certificate, options = model.certificate, model._fitted.options
    if isinstance(model, Audit):
        rows, groups = model._inputs(X, y, groups, deciding=True)
        labels, promises = rows.y, list(_of_audit(model, rows))
    else:
        X, groups = model._inputs(X, y, groups)
        labels, promises = _of_model(model, X, y)
    if certificate.class_counts:
        _warn_if_sorted(labels)
    n = len(labels)
    shares = shares_of_cap(options, X, sample_weight, n)
    codes = as_groups(groups, n, options.format)
    for name, given, is_needed in (
        ("weights", shares, options.max_weight is not None),
        ("groups", codes, certificate.unit == "groups"),
    ):
        if (given is not None) != is_needed:
            flags = "sample_weight= or --weight" if name == "weights" else "groups= or --groups"
            raise InputError(
                f"The certificate is for rows with {name}. Give the new ones with {flags}."
                if is_needed
                else f"The certificate is for rows without {name}. Drop {flags}."
            )
    if certificate._loss == MISRANKING or isinstance(certificate._loss, Balanced):
        if shares is not None or codes is not None:
            raise InputError(
                f"The {certificate.quantity} cannot be monitored on rows with groups or weights. "
                "Audit a batch of the new rows instead."
            )
        promises[0] = _by_rounds(promises[0], labels, certificate)
    if shares is not None:
        promises = [one._replace(weights=one.weights * shares) for one in promises]
    return Stream(promises if codes is None else [_by_group(x, codes) for x in promises], n)


def _of_model(model: Face, X: Any, y: Any) -> tuple[NDArray[Any], list[Promise]]:
    if isinstance(model, OwnModel):
        losses = model._fitted.row_losses(X, y)
        return np.asarray(y), [_main(model.certificate, losses)]
    fitted: Fitted = model._fitted
    rows, target, route = fitted.preprocessor(X), fitted.target, fitted.route
    y = as_target(y, len(rows), strict=True)
    known, labels = np.flatnonzero(target.known(y, strict=True)), target.encode(y)
    if isinstance(route, Threshold):
        decisions = route.predictor.predict(target, rows, None)
        return labels, list(
            _of_misses(model.certificate, decisions, labels, route.classifier.positive)
        )
    losses = np.ones(len(y))
    losses[known] = route.predictor.repeatable_losses(target, rows, labels, known)
    return labels, [_main(model.certificate, losses)]


def _of_audit(model: Audit, rows: Any) -> Iterator[Promise]:
    certificate, rule, target, y = model.certificate, model._rule, model._fitted.target, rows.y
    if isinstance(target, Classes) and (strangers := np.flatnonzero(y < 0)).size:
        raise InputError(
            f"The label in row {strangers[0] + 1:,} is none of the audit's classes, "
            f"{preview(target.labels.tolist())}. Spell the labels as they were in the audit."
        )
    if certificate._loss == MISRANKING:
        # Each row is paired with the one before it, which `_by_rounds` uses where classes differ.
        lead = np.where(y == rule.positive, 1, -1) * _direction(rows.scores)
        yield _main(certificate, (1 - lead) / 2)
        return
    decisions = rule.predict(target, rows, None)
    if isinstance(target, Classes) and (strangers := np.flatnonzero(decisions < 0)).size:
        found = (
            f"{strangers.size:,} of the {len(y):,} predictions, first in row {strangers[0] + 1:,}, "
            f"are none of the audit's classes, {preview(target.labels.tolist())}."
        )
        if strangers.size == len(y):  # which no further rows can bring about
            raise InputError(f"{found} Give the predictions as they were in the audit.")
        warnings.warn(f"{found} They count as errors.", stacklevel=4)
    if certificate.false_alarm_bound is not None:
        yield from _of_misses(certificate, decisions, y, rule.positive)
        return
    yield _main(certificate, rule.losses_of(target, decisions, y))
    if (least := certificate.parameters.get("min_precision")) is not None:
        words = f"at most {percent(1 - Decimal(repr(least)))} of the model's flags are wrong"
        yield Promise(words, 1 - least, y != rule.positive, decisions == rule.positive)
    if (referral := certificate.referral) is not None:
        is_referred = rule.confidence(rows) < referral.cutoff
        most, share = referral.error_bound, referral.share_bound
        words = f"the model is wrong on at most {percent(most)} of the rows that it answers"
        yield Promise(words, most, rule.errors(target, decisions, y), ~is_referred)
        words = f"the model refers at most {at_most(certificate, share, rate=True)} of rows"
        yield Promise(words, share, is_referred, np.ones(len(y)))


def _direction(scores: Floats) -> Floats:
    """Returns 1 where a score is above the one before it, -1 where below, and 0 for a tie."""
    return np.append(0.0, 1.0 * (scores[1:] > scores[:-1]) - (scores[1:] < scores[:-1]))


def _main(certificate: Certificate, losses: NDArray[Any]) -> Promise:
    words = (
        f"the model's {certificate.quantity} is at most {at_most(certificate, certificate.bound)}"
    )
    scale = None if is_rate(certificate) else certificate.max_loss
    bound = certificate.bound / certificate.max_loss
    return Promise(words, bound, losses, np.ones(len(losses)), scale)


def _of_misses(
    certificate: Certificate, decisions: NDArray[Any], y: NDArray[Any], positive: int
) -> Iterator[Promise]:
    is_flagged, bound = decisions == positive, certificate.false_alarm_bound
    yield _main(certificate, ~is_flagged)._replace(weights=y == positive)
    assert bound is not None
    words = f"the model's rate of false alarms is at most {at_most(certificate, bound)}"
    yield Promise(words, bound, is_flagged, y != positive)


def _by_rounds(promise: Promise, y: NDArray[Any], certificate: Certificate) -> Promise:
    """Returns one loss for each run of rows that ends as soon as it has had every class.

    Given the labels, the mean over a run's classes then has the balanced error as its mean. For a
    ranking, the run's last two rows are one of each class.
    """
    known, counts = np.flatnonzero(y >= 0), certificate.class_counts
    y, losses, count = y[known], promise.losses[known], len(certificate.class_bounds or (0, 1))
    by_class, again = np.argsort(y, kind="stable"), np.full(len(y), len(y))
    is_same = y[by_class[1:]] == y[by_class[:-1]]
    again[by_class[:-1][is_same]] = by_class[1:][is_same]
    firsts = np.unique(y, return_index=True)[1]
    # The run from row i ends at the latest of each class's first row from there on.
    ends = np.maximum.accumulate([firsts.max() if len(firsts) == count else len(y), *again])
    # A class that stops coming must not hide the others. It then counts as never wrong.
    usual = sum(counts.values()) / max(1, min(counts.values())) if counts else _USUAL_RUN * count
    longest = math.ceil(_PATIENCE * usual)
    if certificate._loss != MISRANKING:
        ends = np.minimum(ends, np.arange(len(ends)) + longest - 1)
    lasts, start = [], 0
    while ends[start] < len(y):
        lasts.append(ends[start])
        start = ends[start] + 1
    if certificate._loss == MISRANKING:
        means = losses[lasts]
        if len(y) - start > longest:
            message = (
                f"The last {len(y) - start:,} rows have one class, so no ranking is tested there."
            )
            warnings.warn(message, stacklevel=4)
    else:
        cells = np.searchsorted(lasts, np.arange(start)) * count + y[:start]
        totals, sizes = (np.bincount(cells, x, len(lasts) * count) for x in (losses[:start], None))
        means = (totals / np.maximum(sizes, 1)).reshape(-1, count).mean(axis=1)
    return promise._replace(losses=means, weights=np.ones(len(means)), rows=known[lasts])


def _by_group(promise: Promise, codes: Indices) -> Promise:
    """Returns one loss for each group. The last is left out, since more of its rows may come."""
    for row in np.flatnonzero(np.diff(codes) < 0)[:1]:
        raise InputError(
            f"Row {row + 2:,} returns to a group that had ended. Put each group's rows together, "
            "and add a group to the file only once it is complete."
        )
    sizes = np.bincount(codes)[:-1]
    weights, totals = (
        np.bincount(codes, x)[:-1] for x in (promise.weights, promise.weights * promise.losses)
    )
    losses = totals / np.where(weights > 0, weights, 1)
    return promise._replace(losses=losses, weights=weights / sizes, rows=np.cumsum(sizes) - 1)


def _warn_if_sorted(y: NDArray[Any]) -> None:
    changes = np.flatnonzero(y[1:] != y[:-1])
    runs = np.diff([-1, *changes[:1000], len(y) - 1])
    if len(y) >= _LEAST_SORTED and 0 < len(changes) < len(np.unique(y)) and runs.min() > 1:
        warnings.warn(
            "The rows seem to be sorted by their labels, which can raise a false alarm. Give them "
            "in the order in which they arrived.",
            stacklevel=4,
        )
