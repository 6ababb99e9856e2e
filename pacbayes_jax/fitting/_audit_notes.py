"""What `audit` tells the user about the predictions. Nothing here changes the result."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.certificates import Certificate
from pacbayes_jax.features import Answers, AnswersPreprocessor, Classes, GivenAnswers, Numbers
from pacbayes_jax.fitting import _notes
from pacbayes_jax.fitting._audit_request import Request
from pacbayes_jax.models import MOST_ROWS, sampled_runs
from pacbayes_jax.routes import Sample
from pacbayes_jax.tables import Table, as_array, as_table, column_names, preview, take_rows

_SEARCHED_CELLS, _LEAST_SEARCHED_ROWS = 1_000_000, 5000
_INVERTED_BELOW = 0.45


class Excerpt(NamedTuple):
    """What else is known of some of the audited rows. It is searched for signs of dependence."""

    table: Table
    rows: Indices


def what_was_read(sample: Sample, positive: int, cap: float | None) -> Iterator[str]:
    answers, target, order = sample.rows, sample.target, sample.order
    kind = "scores" if answers.predictions is None else "predictions"
    yield f"{len(answers):,} {kind}{', all of them scored' * (cap is None)}."
    yield from _notes.about_groups(order.whole or order, target)
    yield from _notes.about_weights(order, cap)
    yield from _notes.about_balance(target)
    if isinstance(target, Classes) and answers.scores is not None:
        yield f"The scores were taken to be higher for {target.labels.tolist()[positive]!r}."
    if isinstance(target, Numbers) and (clipped := _clipped(answers, target)).size:
        yield (
            f"The clip of {target.limit:g} cut {clipped.size:,} of the errors, or "
            f"{clipped.size / len(answers.y):.2%}. The largest was {clipped.max():.4g}."
        )


def about_referrals(certificate: Certificate, answers: Answers) -> Iterator[str]:
    threshold, referral = certificate.threshold, certificate.referral
    if referral is not None and threshold is not None and answers.confidence is None:
        yield (
            "The model's confidence is a score's distance from the threshold, so it refers the "
            f"scores from about {threshold - referral.cutoff:.6g} to "
            f"{threshold + referral.cutoff:.6g}."
        )


def data_warnings(
    given: GivenAnswers,
    preprocessor: AnswersPreprocessor,
    sample: Sample,
    groups: Indices | None,
    excerpt: Excerpt | None,
) -> Iterator[str]:
    """Things that cast doubt on the bound's assumptions, or on what it is taken to mean."""
    target, y, n = sample.target, sample.y, len(given)
    columns = {"predictions": given.predictions}
    if not preprocessor.against_scores:
        columns["predictions of the other model"] = given.against
    answers = {name: preprocessor.translated(x) for name, x in columns.items() if x is not None}
    if isinstance(target, Numbers):
        yield from _notes.clipped_errors(_clipped(sample.rows, target).size / n, target.limit)
    else:
        for name, column in answers.items():
            if (is_strange := target.encode(column.values) < 0).any():
                yield (
                    f"The classes are {preview(target.labels.tolist())}, but "
                    f"{column.spread(is_strange).sum():,} of the {n:,} {name} are something else: "
                    f"{preview(list(dict.fromkeys(column.values[is_strange].tolist())))}. They "
                    "count as errors. If they stand for those classes, say so with means= or "
                    "--means; if they are scores, pass them as scores."
                )
    assert given.y is not None
    yield from _notes.merged_labels(target, given.y.values, *(x.values for x in answers.values()))
    yield from _notes.unscored_classes(sample, 0)
    if excerpt is not None:
        table, rows = excerpt
        yield from _notes.dependence(
            table, target, y[rows], None if groups is None else groups[rows]
        )


def inverted_scores(certificate: Certificate, positive: int, request: Request) -> Iterator[str]:
    """Warns of an AUC below chance, unless the caller named the label and decides nothing by it."""
    if certificate.empirical_auc is None or certificate.empirical_auc >= _INVERTED_BELOW:
        return
    labels = list(certificate.class_counts or ())
    first, last = labels[1 - positive], labels[positive]
    found = f"The AUC is {certificate.empirical_auc:.4f}, which is worse than chance."
    if request.positive is None:
        yield (
            f"{found} The scores were taken to be higher for {last!r}, the label that sorts last. "
            f"If they are meant to be higher for {first!r}, name that label with --positive, or "
            "with positive= in pb.audit_predictions."
        )
    elif request.cuts_scores:
        yield (
            f"{found} The threshold calls the high scores {last!r}. If low scores mean that, "
            "negate the scores and the threshold."
        )


def rows_to_search(n: int, columns: int) -> Indices:
    """Returns the rows to search for signs of dependence, few enough to keep an audit quick."""
    most = np.clip(_SEARCHED_CELLS // max(1, columns), _LEAST_SEARCHED_ROWS, MOST_ROWS)
    return sampled_runs(n, int(most))


def excerpt_of(X: Any, n: int) -> Excerpt | None:
    """Returns some of X's n rows as a table, or None for texts, a sparse matrix or the like."""
    # NumPy would pad every text in a list to the length of the longest.
    if isinstance(X, list | tuple) and isinstance(X[0], str | bytes):
        return None
    try:
        X = X if column_names(X) else as_array(X)
        rows = rows_to_search(n, int(np.prod(np.shape(X)[1:])))
        return Excerpt(as_table(take_rows(X, rows)), rows)
    except Exception:  # the model may take anything at all, and no bound depends on this
        return None


def _clipped(answers: Answers, target: Numbers) -> Floats:
    """Returns the errors of plain answers that count as less than they are."""
    assert answers.predictions is not None
    errors = np.abs(answers.predictions - answers.y)
    return errors[(errors > target.limit) & (not target.loss._IS_RATE)]
