"""Certifying a model that was fitted elsewhere, by a hold-out test."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import InputError, check_count, check_delta
from pacbayes_jax.certificates import warned
from pacbayes_jax.features import Answers, AnswersPreprocessor, Classes, Target, as_groups
from pacbayes_jax.fitting import _audit_notes
from pacbayes_jax.fitting._plan import checked_loss, checked_schema
from pacbayes_jax.fitting._task import read_task
from pacbayes_jax.losses import Loss, MissRate
from pacbayes_jax.models import Audit, Digests, Fitted, Options, outputs, take_groups
from pacbayes_jax.predictors import External
from pacbayes_jax.routes import Holdout
from pacbayes_jax.tables import Categories, Schema, as_floats, preview

_LEAST_SCORES = 3  # distinct fractions; one or two may be a model's way to abstain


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
) -> Audit:
    """Certifies any fitted model on rows that played no part in building or choosing it.

    Args:
        model: Anything with `predict`, such as a scikit-learn estimator. For two classes, its
            `decision_function` or `predict_proba` also gets a bound on its AUC.
        X: The held-out rows, as `model.predict` takes them.
        y: Their targets.
        groups: An id for each row, or the name of X's column of them.
        delta, loss, schema, seed: As in `audit_predictions`.

    >>> from sklearn.dummy import DummyClassifier
    >>> always = DummyClassifier().fit([[0]] * 3, ["no", "no", "yes"])
    >>> result = audit(always, [[0]] * 100, ["no"] * 97 + ["yes"] * 3)
    >>> print(f"{result.certificate.bound:.4f}", result.certificate.class_bounds["yes"])
    0.0757 1.0
    """
    if not hasattr(model, "predict"):
        raise InputError(
            f"model must have a predict method, and {type(model).__name__} has none. For "
            "predictions that are already made, use audit_predictions."
        )
    X, groups = take_groups(model, X, groups)
    try:
        given = outputs(model, X)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"The model cannot predict for X: {error}") from error
    answers = Answers.of(y=y, **given)
    declared, classes = checked_schema(schema), np.asarray(getattr(model, "classes_", [])).tolist()
    if classes and loss == "auto":
        loss = "zero-one"
    checked = checked_loss(loss)
    known, found = declared.classes is not None, set(answers.y.tolist())
    if not known and checked is not None and checked._OF_CLASSES and found & set(classes):
        # A class of the model's counts, even if none of these rows has it.
        known = found <= set(classes)
        declared = dataclasses.replace(declared, classes=list({*classes, *found}))
    if set(declared.classes or ()) != set(classes):
        # The scores rank only the model's own two classes.
        answers = dataclasses.replace(answers, scores=None)
    excerpt = _audit_notes.excerpt_of(X, len(answers.y))
    return audit_answers(
        answers, groups, checked, declared, delta, seed, known=known, excerpt=excerpt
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
) -> Audit:
    """Certifies a model from its predictions on rows that it never saw.

    Args:
        predictions: A label or a number for each row.
        y: The true ones.
        scores: For two classes, a number for each row that is higher for `positive`. Their AUC
            then gets a bound. A tie counts one half.
        positive: The label that the scores are higher for. By default, the one that sorts last.
        delta: The probability that the certificate is false.
        loss: As in `fit`. A numeric target needs a clip or a tolerance, fixed in advance.
        schema: The classes, or the target's range, if they are known in advance.
        groups: An id for each row, where rows come in dependent groups.
        seed: Picks the row of each group that statements about classes use.
    """
    declared, answers = checked_schema(schema), Answers.of(predictions, scores, y)
    known, checked = declared.classes is not None, checked_loss(loss)
    return audit_answers(
        answers, groups, checked, declared, delta, seed, known=known, positive=positive
    )


def audit_answers(
    answers: Answers,
    groups: Any,
    loss: Loss | None,
    schema: Schema,
    delta: float,
    seed: int,
    *,
    known: bool,
    positive: Any = None,
    excerpt: _audit_notes.Excerpt | None = None,
) -> Audit:
    """Returns the audit. `known` says that the list of classes was not read off these rows."""
    target = _target(answers, loss, schema)
    options = Options(
        delta=check_delta(delta),
        seed=check_count("seed", seed, at_least=0),
        loss=target.loss,
        schema=schema if known else Schema(),
    )
    tested, preprocessor = External(_positive(answers, target, positive)), AnswersPreprocessor()
    rows, codes = answers.plain(target), as_groups(groups, len(answers), options.format)
    digests = Digests.of(preprocessor.digests(rows, rows), rows.y, codes)
    fitted = Fitted(options, preprocessor, target, Holdout(tested, 0), digests)
    sample = fitted.sample(rows, answers.y, codes)
    if sample.order.grouped and len(sample.order) == 1:
        raise InputError("1 group is too few to say anything about new ones. Bring more.")
    certificate = fitted.certify(sample)
    cautions = list(_audit_notes.data_warnings(answers, sample, codes, excerpt))
    if positive is None:
        cautions += _audit_notes.inverted_scores(certificate, tested.positive)
    notes = (
        *_audit_notes.what_was_read(sample, tested.positive),
        *warned(cautions, stacklevel=3),
    )
    return Audit(dataclasses.replace(certificate, notes=notes), fitted)


def _positive(answers: Answers, target: Target, label: Any) -> int:
    """Returns the position of the class that the scores are higher for."""
    if label is None:
        # Text sorts as text here, as in scikit-learn, even if it spells numbers.
        labels = target.labels.tolist() if isinstance(target, Classes) else []
        return int(list(map(type, labels)) != [str, str] or labels[0] < labels[1])
    if answers.scores is None or not isinstance(target, Classes):
        raise InputError(
            "The positive label says which way the scores run, and there are none. Add scores= or "
            "--score, or drop it."
        )
    return target.position(label)


def _refuse_scores(predictions: NDArray[Any], target: Classes) -> None:
    """Raises if the predictions look like scores, which would count as wrong labels."""
    strangers = predictions[target.encode(predictions) < 0]
    if _fractions(target.labels) or len(fractions := _fractions(strangers)) < _LEAST_SCORES:
        return
    raise InputError(
        f"The predictions look like scores, such as {preview(fractions[:3])}, but the classes are "
        f"{preview(target.labels.tolist())}. To audit scores, turn them into labels at a threshold "
        "that was fixed in advance, and pass both: the labels as the predictions, and the scores "
        "as scores= or --score. If the target is a number, give a numeric loss, such as "
        "pb.losses.squared(clip=1) or --loss squared --clip 1."
    )


def _fractions(values: NDArray[Any]) -> list[float]:
    """Returns the distinct values that are not whole; or none, unless all are numbers."""
    try:
        numbers = as_floats("", values)
    except InputError:
        return []
    return np.unique(numbers[np.floor(numbers) < numbers]).tolist()


def _target(answers: Answers, loss: Loss | None, schema: Schema) -> Target:
    if isinstance(loss, MissRate):
        raise InputError(
            "An audit cannot move a model's threshold. Use the default loss: the positive class's "
            "entry in class_bounds is a bound on the miss rate."
        )
    task = read_task(answers.y, loss, schema)
    if task.classes is None and task.loss.limit is None:
        raise InputError(
            "A numeric target needs a limit that is fixed in advance. Give one, as in "
            "loss=pb.losses.absolute(clip=10), --clip 10 or --tolerance 5."
        )
    target = task.target(np.arange(0))
    if isinstance(target, Classes):
        if schema.classes is None and not isinstance(answers.y, Categories):
            target = target.folding(answers.predictions)
        _refuse_scores(answers.predictions, target)
    if isinstance(target, Classes) and np.all(target.encode(answers.predictions) < 0):
        raise InputError(
            f"No prediction is one of the classes {preview(target.labels.tolist())}; the first is "
            f"{answers.predictions.tolist()[0]!r:.40}. Spell them alike, or give a numeric loss."
        )
    if target.balanced and schema.classes is None:
        for label in answers.predictions[target.encode(answers.predictions) < 0].tolist()[:1]:
            raise InputError(
                f"The model predicts {label!r:.40}, which no row has, so a balanced error would "
                "leave that class out. List all the classes in a schema."
            )
    if answers.scores is not None and not (isinstance(target, Classes) and len(target.labels) == 2):
        raise InputError("Scores serve an AUC, which needs exactly two classes. Drop them.")
    return target
