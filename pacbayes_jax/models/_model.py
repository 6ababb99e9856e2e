"""The public face of a table's model."""

import copy
import dataclasses
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.features import Classes
from pacbayes_jax.models._face import Face
from pacbayes_jax.predictors import Estimator, LinearPredictor, Thresholded
from pacbayes_jax.tables import column_names, take_column


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model(Face):
    """A predictor with its guarantee, from `fit` or `load`.

    Attributes:
        certificate: Its `bound` covers `predict`, and its `mean_predictor_bound` `predict_mean`.
    """

    _KIND = "table"

    @property
    def classes(self) -> NDArray[Any] | None:
        """The labels, sorted; None for a numeric target."""
        target = self._fitted.target
        return target.labels.copy() if isinstance(target, Classes) else None

    @property
    def learner(self) -> Any:
        """A copy of the fitted clone of `fit`'s `learner`, to keep beside the file; or None."""
        predictor = self._fitted.route.predictor
        return copy.deepcopy(predictor.fitted) if isinstance(predictor, Estimator) else None

    def predict(self, X: Any, *, key: jax.Array | None = None) -> NDArray[Any]:
        """Returns the predictions that `certificate.bound` covers, as labels or in y's units.

        A Gibbs predictor draws afresh for each row: from `key`, hashed with the rows, or else from
        the operating system's entropy. The same key and rows repeat their draws, so use a new key
        where rows recur.
        """
        return self._fitted.predict(X, key)

    def predict_mean(self, X: Any) -> NDArray[Any]:
        """Returns a repeatable prediction, covered by `certificate.mean_predictor_bound`.

        It is the posterior's mean. Of a sequence of predictors, it is one from the middle.
        """
        return self._fitted.predict(X, None, point=True)

    def decision_function(self, X: Any) -> Floats:
        """Returns the scores behind `predict_mean`, to rank rows by. They are not probabilities.

        With two classes a row has one score, above 0 for the second of `classes`; with more, one
        for each class. Under `losses.miss_rate` it has one, at least 0 for the positive class.
        `certificate.auc_bound` covers the ranking by a single score.
        """
        target, predictor = self._fitted.target, self._fitted.route.point_predictor
        if not isinstance(target, Classes):
            raise InputError("A model of numbers has no classes to score. Use predict_mean.")
        rows = self._fitted.preprocessor(X)
        if isinstance(predictor, LinearPredictor | Thresholded):
            return predictor.decision_function(rows)
        assert isinstance(predictor, Estimator)
        if (scores := predictor.scores(target, rows, np.arange(len(rows)))) is None:
            raise InputError(
                "The learner gives no score for each class, by decision_function or predict_proba. "
                "Use predict, or a learner that does."
            )
        return scores

    def risk(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> float:
        """Returns the quantity that `certificate.bound` bounds, measured on these rows.

        It is the mean loss of `predict`, averaged exactly over its draws. With `groups`, as in
        `fit`, each group counts equally, and with `sample_weight` it is the weighted mean. A
        balanced risk averages the classes that are present.
        """
        X, groups = self._inputs(X, y, groups)
        return self._fitted.risk(X, y, groups, sample_weight)

    def _inputs(self, X: Any, y: Any, groups: Any) -> tuple[Any, Any]:
        # A frame may still hold the column that the model was grouped by.
        if groups is None and self._fitted.options.groups_name in (column_names(X) or ()):
            groups = self._fitted.options.groups_name
        return X, take_column(X, groups)[1] if isinstance(groups, str) else groups
