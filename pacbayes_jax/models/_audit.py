"""The public face of an audit, and how another model's answers are obtained for it."""

import dataclasses
from typing import Any

import numpy as np

from pacbayes_jax.features import Answers
from pacbayes_jax.models._face import Face
from pacbayes_jax.tables import take_column


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Audit(Face):
    """A certificate for a model that was fitted elsewhere, from `audit` or `audit_predictions`.

    `save` stores it with a digest of the predictions. To `verify` it, pass those as X; or, if the
    audit used scores, `{"predictions": ..., "scores": ...}`; or a model's own `(model, X)`.

    Attributes:
        certificate: Its `bound` covers that model's predictions.
    """

    _KIND = "audit"

    def _inputs(self, X: Any, y: Any, groups: Any) -> tuple[Answers, Any]:
        if isinstance(X, tuple) and len(X) == 2 and hasattr(X[0], "predict"):
            rows, groups = take_groups(X[0], X[1], groups)
            X = outputs(X[0], rows)
        given = X if isinstance(X, dict) else {"predictions": X}
        scores = given.get("scores") if self._fitted.digests.columns["scores"] else None
        return Answers.of(given["predictions"], scores, y).plain(self._fitted.target), groups


def take_groups(model: Any, X: Any, groups: Any) -> tuple[Any, Any]:
    """Returns the model's rows, and their ids. The ids stay if the model was fitted on them."""
    if not isinstance(groups, str):
        return X, groups
    others, ids = take_column(X, groups)
    return X if groups in list(getattr(model, "feature_names_in_", ())) else others, ids


def outputs(model: Any, X: Any) -> dict[str, Any]:
    """Returns a model's predictions; and for two classes, its scores for the one sorted last."""
    classes, scores = list(getattr(model, "classes_", ())), None
    if len(classes) == 2:
        if hasattr(model, "decision_function"):
            scores = np.asarray(model.decision_function(X))
        elif hasattr(model, "predict_proba"):
            scores = np.asarray(model.predict_proba(X))[:, 1]
    if scores is not None and sorted(classes) != classes:
        scores = -scores
    return {"predictions": model.predict(X), "scores": scores}
