"""An audit's classes or units, and whether the model's predictions can be meant in them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import InputError
from pacbayes_jax.features import AnswersPreprocessor, Classes, GivenAnswers, Target
from pacbayes_jax.fitting._audit_request import Request
from pacbayes_jax.fitting._task import read_task
from pacbayes_jax.losses import MISRANKING, ZERO_ONE, Costs
from pacbayes_jax.tables import Categories, Schema, as_floats, preview

_LEAST_SCORES = 3  # distinct fractions; one or two may be a model's way to abstain


def target_of(
    given: GivenAnswers, request: Request, schema: Schema
) -> tuple[Target, AnswersPreprocessor]:
    assert given.y is not None
    is_costs, loss = isinstance(request.loss, Costs), request.loss
    if is_costs or (loss is None and given.predictions is None):
        loss = ZERO_ONE
    # A label that the schema lacks is named by its row.
    task = read_task(given.y.values if schema.classes is None else given.y.rows(), loss, schema)
    if task.classes is None and task.loss.limit is None:
        raise InputError(
            "A numeric target needs a limit that is fixed in advance. Give one, as in "
            "loss=pb.losses.absolute(clip=10), --clip 10 or --tolerance 5."
        )
    target, has_scores = task.target(np.arange(0)), request.against_threshold is not None
    if given.scores is not None or has_scores or is_costs:
        _check_two_classes(target, "Costs" if is_costs else "Scores")
    if not isinstance(target, Classes):
        if request.means:
            raise InputError("Numbers are not translated. Drop means= or --means.")
        return target, AnswersPreprocessor()
    preprocessor = AnswersPreprocessor(_meanings(request.means, target), has_scores)
    columns = {"": given.predictions, " of the other model": None if has_scores else given.against}
    for whose, column in columns.items():
        if column is not None:
            predictions = preprocessor.translated(column).values
            if schema.classes is None and not isinstance(given.y.values, Categories):
                target = target.folding(predictions)
            _check_labels(predictions, target, schema, whose)
    if given.predictions is None and not request.cuts_scores:
        return dataclasses.replace(target, loss=MISRANKING), preprocessor
    if isinstance(request.loss, Costs):
        return dataclasses.replace(target, loss=request.loss), preprocessor
    return target, preprocessor


def _check_two_classes(target: Target, subject: str) -> None:
    if not isinstance(target, Classes) or len(target.labels) != 2:
        found = preview(target.labels.tolist()) if isinstance(target, Classes) else "numbers"
        raise InputError(
            f"{subject} need exactly two classes, and the target has {found}. Check that it is the "
            "right column, or drop them."
        )


def _meanings(means: Mapping[Any, Any], target: Classes) -> dict[Any, Any]:
    """Returns each prediction with its class, as plain values that a file can hold."""
    labels, meant = target.labels.tolist(), np.fromiter(means.values(), object)
    codes = dataclasses.replace(target, folded=True).encode(meant)
    for label in meant[codes < 0][:1]:
        raise InputError(
            f"A prediction is said to mean {label!r:.40}, which is not among the target's classes, "
            f"{preview(labels)}. Give the prediction first, and then its label."
        )
    keys = (key.item() if isinstance(key, np.generic) else key for key in means)
    return {key: labels[code] for key, code in zip(keys, codes, strict=True)}


def _check_labels(predictions: NDArray[Any], target: Classes, schema: Schema, whose: str) -> None:
    strangers, labels = predictions[target.encode(predictions) < 0], target.labels.tolist()
    # Scores would count as wrong labels.
    if not _fractions(target.labels) and len(fractions := _fractions(strangers)) >= _LEAST_SCORES:
        remedy = (
            "Cut them with against_threshold= or --against-threshold."
            if whose
            else "To audit scores, pass them as scores= or --score, and cut them with threshold= "
            "or --threshold. If the target is a number, give a numeric loss, such as "
            "pb.losses.squared(clip=1) or --loss squared --clip 1."
        )
        raise InputError(
            f"The predictions{whose} look like scores, such as {preview(fractions[:3])}, but the "
            f"classes are {preview(labels)}. {remedy}"
        )
    if len(strangers) == len(predictions):
        raise InputError(
            f"No prediction{whose} is one of the classes {preview(labels)}; the first is "
            f"{predictions.tolist()[0]!r:.40}. Spell them alike; or say what each stands for, with "
            "means= or --means PREDICTION LABEL; or give a numeric loss."
        )
    if len(strangers) and target.balanced and schema.classes is None:
        raise InputError(
            f"The model predicts {strangers.tolist()[0]!r:.40}, which no row has, so a balanced "
            "error would leave that class out. List all the classes in a schema."
        )


def _fractions(values: NDArray[Any]) -> list[float]:
    """Returns the distinct values that are not whole; or none, unless all are numbers."""
    try:
        numbers = as_floats("", values)
    except InputError:
        return []
    return np.unique(numbers[np.floor(numbers) < numbers]).tolist()
