"""How another library's model is asked for the columns of an audit."""

from typing import Any

import numpy as np

from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.tables import column_names, label_codes, take_column


def take_columns(model: Any, X: Any, groups: Any, by: Any) -> tuple[Any, Any, Any]:
    """Returns the model's rows, the groups and the subgroups, each of which may be named in X.

    A column that is named stays in X only if the model was fitted on it.
    """
    names = [by] if isinstance(by, str) else by
    are_listed = isinstance(by, list | tuple) and column_names(X) and len(by) != len(X)
    if isinstance(by, str) or are_listed:
        by = {name: take_column(X, name)[1] for name in names}
    else:
        names = []
    if isinstance(groups, str):
        names, groups = [*names, groups], take_column(X, groups)[1]
    for name in set(names).difference(getattr(model, "feature_names_in_", ())):
        X = take_column(X, name)[0]
    return X, groups, by


def outputs(
    model: Any, X: Any, *, positive: Any, for_threshold: bool, with_confidence: bool
) -> dict[str, Any]:
    """Returns a model's scores, if it has two classes, and any other column that is needed."""
    if not hasattr(model, "predict"):
        raise InputError(
            f"model must have a predict method, and {type(model).__name__} has none. For "
            "predictions that are already made, use audit_predictions."
        )
    try:
        found = {"scores": _scores(model, X, positive, for_threshold)}
        if not for_threshold:
            found["predictions"] = model.predict(X)
        if with_confidence:
            found["confidence"] = _confidence(model, X)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"The model cannot predict for X: {error}") from error
    if for_threshold and found["scores"] is None:
        raise InputError(
            "A threshold needs a model of two classes, with classes_ and with predict_proba or "
            "decision_function. Or pass its scores to audit_predictions."
        )
    return found


def _scores(model: Any, X: Any, positive: Any, for_threshold: bool) -> Floats | None:
    """Returns scores that are higher for `positive`, or else for the class that sorts last."""
    if len(classes := np.asarray(getattr(model, "classes_", [])).tolist()) != 2:
        return None
    (place,) = label_codes([positive], classes, merged=True, folded=False)
    is_second = place == 1 if place >= 0 else sorted(classes) == classes
    sign = 1 if is_second else -1
    # People set a threshold on a probability, and scikit-learn's own tools do too.
    if for_threshold and hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X))[:, int(is_second)]
    if hasattr(model, "decision_function"):
        return sign * np.asarray(model.decision_function(X))
    if hasattr(model, "predict_proba"):
        return sign * np.asarray(model.predict_proba(X))[:, 1]
    return None


def _confidence(model: Any, X: Any) -> Floats | None:
    """Returns the chance of the likeliest class, or else its score's lead."""
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X)).max(axis=1)
    if not hasattr(model, "decision_function"):
        return None
    scores = np.asarray(model.decision_function(X))
    return np.abs(scores) if scores.ndim == 1 else np.diff(np.sort(scores)[:, -2:])[:, 0]
