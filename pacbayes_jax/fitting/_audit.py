"""Certifying a model that was fitted elsewhere, by a hold-out test."""

import dataclasses
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pacbayes_jax._checks import Floats, Indices, InputError, check_count, check_delta
from pacbayes_jax.certificates import warned
from pacbayes_jax.features import Answers, AnswersPreprocessor, GivenAnswers, as_groups
from pacbayes_jax.fitting import _audit_notes
from pacbayes_jax.fitting._audit_request import Request
from pacbayes_jax.fitting._audit_target import target_of
from pacbayes_jax.fitting._plan import checked_loss, checked_schema
from pacbayes_jax.fitting._threads import parallel_map
from pacbayes_jax.losses import Loss
from pacbayes_jax.models import (
    Audit,
    Digests,
    Fitted,
    Options,
    outputs,
    shares_of_cap,
    take_columns,
)
from pacbayes_jax.rows import checked_cap
from pacbayes_jax.tables import Schema

_THREADS_FROM = 1_000_000  # rows


def audit(
    model: Any,
    X: Any,
    y: Any,
    *,
    delta: float = 0.05,
    loss: str | Loss = "auto",
    schema: Schema | None = None,
    groups: Any = None,
    seed: int = 0,
    positive: Any = None,
    threshold: float | None = None,
    min_precision: float | None = None,
    by: Any = None,
    max_error: float | None = None,
    confidence: Any = None,
    against: Any = None,
    means: Mapping[Any, Any] | None = None,
    sample_weight: Any = None,
    max_weight: float = 1.0,
) -> Audit:
    """Certifies any fitted model on rows that played no part in building or choosing it.

    Args:
        model: Anything with `predict`, such as a scikit-learn estimator. For two classes, its
            `decision_function` or `predict_proba` also gets a bound on its AUC.
        X: The held-out rows, as `model.predict` takes them.
        y: Their targets.
        groups: An id for each row, or the name of X's column of them.
        threshold: It cuts the positive class's `predict_proba`; or `decision_function`, if the
            model has no other. So does a threshold that is chosen.
        by: The name of X's column of subgroups, or a list of names; or as in `audit_predictions`.
        confidence: By default, the chance of the likeliest class, or else its score's lead; and
            under a threshold, the distance from that.
        against: Another fitted model, or its predictions.
        delta, loss, schema, seed, positive, min_precision, max_error: As in `audit_predictions`.
        means, sample_weight, max_weight: Likewise.

    >>> from sklearn.dummy import DummyClassifier
    >>> always = DummyClassifier().fit([[0]] * 3, ["no", "no", "yes"])
    >>> result = audit(always, [[0]] * 100, ["no"] * 97 + ["yes"] * 3)
    >>> print(f"{result.certificate.bound:.4f}", result.certificate.class_bounds["yes"])
    0.0757 1.0
    """
    declared, classes = checked_schema(schema), np.asarray(getattr(model, "classes_", [])).tolist()
    if classes and loss == "auto":
        loss = "zero-one"
    checked = checked_loss(loss)
    request = Request.of(checked, positive, threshold, min_precision, max_error, None, means)
    X, groups, by = take_columns(model, X, groups, by)
    asked = outputs(
        model,
        X,
        positive=request.positive,
        for_threshold=request.cuts_scores,
        with_confidence=max_error is not None and confidence is None and not request.cuts_scores,
    )
    against = against.predict(X) if hasattr(against, "predict") else against
    answers = _labelled(y, **{"confidence": confidence, "by": by, "against": against} | asked)
    assert answers.y is not None
    known, found = declared.classes is not None, set(answers.y.values.tolist())
    if not known and checked is not None and checked._OF_CLASSES and found & set(classes):
        # A class of the model's counts, even if none of these rows has it.
        known = found <= set(classes)
        declared = dataclasses.replace(declared, classes=list({*classes, *found}))
    if set(declared.classes or ()) != set(classes) and not request.cuts_scores:
        # The scores rank only the model's own two classes.
        answers = dataclasses.replace(answers, scores=None)
    return audit_answers(
        answers,
        request,
        groups=groups,
        schema=declared,
        known=known,
        delta=delta,
        seed=seed,
        sample_weight=sample_weight,
        max_weight=max_weight,
        excerpt=_audit_notes.excerpt_of(X, len(answers)),
        asked=tuple(asked),
    )


def audit_predictions(
    predictions: Any,
    y: Any,
    *,
    scores: Any = None,
    positive: Any = None,
    delta: float = 0.05,
    loss: str | Loss = "auto",
    schema: Schema | None = None,
    groups: Any = None,
    seed: int = 0,
    threshold: float | None = None,
    min_precision: float | None = None,
    by: Any = None,
    max_error: float | None = None,
    confidence: Any = None,
    against: Any = None,
    against_threshold: float | None = None,
    means: Mapping[Any, Any] | None = None,
    sample_weight: Any = None,
    max_weight: float = 1.0,
) -> Audit:
    """Certifies a model from its predictions, or its scores, on rows that it never saw.

    Args:
        predictions: A label or a number for each row; or None, to audit the scores alone.
        y: The true ones.
        scores: For two classes, a number for each row that is higher for `positive`. Their AUC
            then gets a bound. A tie counts one half.
        positive: The label whose precision and recall are bounded, and that the scores are higher
            for. By default, the scores are higher for the label that sorts last.
        delta: The probability that the certificate is false.
        loss: As in `fit`, or `pb.losses.costs`. A numeric target needs a clip or a tolerance, fixed
            in advance. Under `pb.losses.miss_rate` the threshold is chosen to meet that rate.
        schema: The classes, or the target's range, if they are known in advance.
        groups: An id for each row, where rows come in dependent groups.
        seed: Picks one row of each group, and thins weighted rows.
        threshold: A row is called positive if its score is at least this, fixed in advance.
        min_precision: Choose the lowest threshold that is proved to give this precision.
        by: A subgroup for each row; or a frame or a dict of such columns. Each value gets a lower
            and an upper bound on its risk.
        max_error: Refer the least sure rows to a person, until the error rate on the rest is proved
            to be at most this.
        confidence: How sure the model is of each row. By default, the score's distance from the
            threshold.
        against: Another model's predictions, to compare with.
        against_threshold: Take `against` as scores, and cut them here.
        means: The label that each prediction stands for, such as `{"approve": "good"}`.
        sample_weight: Bound the mean loss with these weights on the rows, as in `fit`.
        max_weight: The most that any row could weigh.

    >>> scores, y = [0.9] * 50 + [0.2] * 50, [1] * 45 + [0] * 55
    >>> found = audit_predictions(None, y, scores=scores, threshold=0.5).certificate
    >>> print(f"{found.precision_bound:.3f} {found.recall_bound:.3f}")
    0.801 0.936
    """
    asked = positive, threshold, min_precision, max_error, against_threshold, means
    declared, request = checked_schema(schema), Request.of(checked_loss(loss), *asked)
    return audit_answers(
        _labelled(
            y, predictions=predictions, scores=scores, confidence=confidence, against=against, by=by
        ),
        request,
        groups=groups,
        schema=declared,
        known=declared.classes is not None,
        delta=delta,
        seed=seed,
        sample_weight=sample_weight,
        max_weight=max_weight,
    )


def _labelled(y: Any, **columns: Any) -> GivenAnswers:
    if y is None:
        raise InputError("y must hold one value for each row, got None.")
    return GivenAnswers.of(y, **columns)


def _digests(
    preprocessor: AnswersPreprocessor, rows: Answers, codes: Indices | None, chances: Floats | None
) -> Digests:
    """Hashes a large audit's answers beside its targets, on another core."""
    jobs: list[Callable[[], Any]] = [
        lambda: preprocessor.digests(rows, rows),
        lambda: Digests.of({}, rows.y, codes, chances),
    ]
    columns, others = (
        parallel_map(operator.call, jobs) if len(rows) >= _THREADS_FROM else (job() for job in jobs)
    )
    return dataclasses.replace(others, columns=columns)


def audit_answers(
    given: GivenAnswers,
    request: Request,
    *,
    groups: Any,
    schema: Schema,
    known: bool,
    delta: float,
    seed: int,
    sample_weight: Any,
    max_weight: float,
    excerpt: _audit_notes.Excerpt | None = None,
    asked: tuple[str, ...] = (),
) -> Audit:
    """Returns the audit. `known` says that the list of classes was not read off these rows."""
    request.check(given)
    if sample_weight is None and checked_cap(max_weight) != 1:
        raise InputError("max_weight caps the rows' weights. Pass sample_weight too, or drop it.")
    target, preprocessor = target_of(given, request, schema)
    preprocessor = dataclasses.replace(preprocessor, asked=asked)
    options = Options(
        delta=check_delta(delta),
        seed=check_count("seed", seed, at_least=0),
        loss=target.loss,
        schema=schema if known else Schema(),
        max_weight=None if sample_weight is None else checked_cap(max_weight),
    )
    rows, codes = preprocessor.plain(given, target), as_groups(groups, len(given), options.format)
    route = request.route(rows, target)
    chances = shares_of_cap(options, None, sample_weight, len(given))
    fitted = Fitted(
        options, preprocessor, target, route, _digests(preprocessor, rows, codes, chances)
    )
    sample = fitted.sample(rows, rows.y, codes, chances)
    if not len(sample.order):
        raise InputError(
            f"The weights are so far below their cap of {options.max_weight:g} that no row counts. "
            "Declare a cap that is near the largest possible weight."
        )
    if sample.order.grouped and len(sample.order) == 1:
        raise InputError("1 group is too few to say anything about new ones. Bring more.")
    certificate = fitted.certify(sample)
    cautions = [
        *_audit_notes.data_warnings(given, preprocessor, sample, codes, excerpt),
        *_audit_notes.inverted_scores(certificate, route.tested.positive, request),
        *route.tested.doubts(rows.scores),
    ]
    notes = (
        *_audit_notes.what_was_read(sample, route.tested.positive, options.max_weight),
        *_audit_notes.about_referrals(certificate, rows),
        *warned(cautions, stacklevel=3),
    )
    return Audit(dataclasses.replace(certificate, notes=notes), fitted)
