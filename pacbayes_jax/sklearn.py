"""scikit-learn estimators that carry a certificate.

A step ahead of one in a `Pipeline` is fitted on every row, which voids the guarantee. Hand that
step over as `transformer`, and it is fitted on the rows that are never scored. Or hand over a
whole pipeline as `learner`. Tuning this estimator with `GridSearchCV` on the same rows voids the
guarantee too, but a `GridSearchCV` as the `learner` is sound.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Tags, assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pacbayes_jax._arrays import array_of, holds_text
from pacbayes_jax._errors import InputError
from pacbayes_jax.fitting import (
    LEAST_ROWS,
    checked_options,
    fit_learner,
    fit_transformed,
    fit_with,
    weighted,
)
from pacbayes_jax.losses import Loss
from pacbayes_jax.tables import Categories, Schema, as_array, as_frame, column_names, select

__all__ = ["CertifiedClassifier", "CertifiedRegressor"]

_FIT_SETTINGS = ("delta", "seed", "prior", "posterior", "features", "predictor", "schema", "splits")


class _Weights(TypedDict, total=False):
    """`fit` takes this keyword without naming it in its signature.

    To scikit-learn, that name promises that a weight of 2 acts as two copies of a row, and bagging
    would pass its counts there. Copies are not independent rows, so no certificate can promise it.
    """

    sample_weight: Any


class _Certified(BaseEstimator):  # type: ignore[misc]
    __metadata_request__fit: ClassVar = {"sample_weight": None}  # for set_fit_request

    def __init__(
        self,
        *,
        transformer: Any = None,
        loss: str | Loss = "auto",
        delta: float = 0.05,
        predictor: str = "deterministic",
        prior: str = "auto",
        posterior: str = "auto",
        features: str = "auto",
        schema: Schema | None = None,
        seed: int = 0,
        max_weight: float = 1.0,
        learner: Any = None,
        splits: int | str = "auto",
    ) -> None:
        self.transformer = transformer
        self.loss = loss
        self.delta = delta
        self.predictor = predictor
        self.prior = prior
        self.posterior = posterior
        self.features = features
        self.schema = schema
        self.seed = seed
        self.max_weight = max_weight
        self.learner = learner
        self.splits = splits

    def predict(self, X: Any) -> NDArray[Any]:
        """Returns the predictions that `certificate_.bound` covers."""
        check_is_fitted(self, "model_")
        return self.model_.predict(self._rows(X))

    def _fit(
        self, X: Any, y: Any, groups: Any, default_loss: str, sample_weight: Any = None
    ) -> Self:
        # By name, since a subclass may have parameters of its own.
        settings = {name: getattr(self, name) for name in _FIT_SETTINGS}
        loss = default_loss if self.loss == "auto" else self.loss
        options = checked_options(y, groups, loss=loss, **settings)
        if isinstance(sample_weight, str):
            raise InputError("An estimator takes no column's name as sample_weight. Pass an array.")
        options = weighted(options, sample_weight, self.max_weight)
        assert options.loss is not None
        if options.loss._OF_CLASSES != Loss(default_loss)._OF_CLASSES:
            raise InputError(
                f"The loss {options.loss.name!r} does not suit a {type(self).__name__}. Use the "
                "other estimator."
            )
        if self.learner is not None:
            if self.transformer is not None:
                raise InputError("A learner takes no transformer. Put both into one Pipeline.")
            self.model_ = fit_learner(options, self.learner, X, y, groups, None, sample_weight)
            self.learner_ = self.model_.learner
        elif self.transformer is None:
            self.model_ = fit_with(options, self.features, X, y, groups, None, sample_weight)
        elif self.features != "auto":
            raise InputError('A transformer takes the place of features. Leave that at "auto".')
        else:
            self.model_ = fit_transformed(
                options, self._fit_transformer, X, y, groups, sample_weight
            )
        self.certificate_ = self.model_.certificate
        return self

    def _fit_transformer(self, X: Any, y: Any) -> Callable[[Any], Any]:
        self.transformer_ = clone(self.transformer).fit(X, y)
        return self.transformer_.transform  # unlike a closure, it can be pickled

    def _rows(self, X: Any, *, reset: bool = False) -> Any:
        """Returns X, validated. A frame, text or another estimator's input is not made numeric."""
        if self.transformer is not None or self.learner is not None:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if (frame := as_frame(X)) is not X:
            # scikit-learn wants the fitted order, and a record's keys have none.
            names = None if reset else getattr(self, "feature_names_in_", None)
            X = frame if names is None else select(frame, list(names))
        elif holds_text(X):
            X = as_array(X)
        if column_names(X) is not None or holds_text(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        checks = {
            "accept_sparse": "csr",
            "ensure_all_finite": "allow-nan",
            "ensure_min_samples": LEAST_ROWS if reset else 1,
        }
        return validate_data(self, X, reset=reset, **checks)

    def _targets(self, y: Any) -> NDArray[Any]:
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None.")
        y = column_or_1d(array_of(y) if holds_text(y) else y, warn=True)
        assert_all_finite(y, input_name="y")
        return y

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.non_deterministic = self.predictor != "deterministic"
        return tags


class CertifiedClassifier(ClassifierMixin, _Certified):  # type: ignore[misc]
    """`pb.fit` for classes, deterministic by default.

    Args:
        transformer: Any scikit-learn transformer. A clone is fitted on the unscored rows alone.
        loss, delta, predictor, prior, posterior, features, schema, seed: As in `pb.fit`.
        max_weight, learner, splits: The same.

    Attributes:
        certificate_: The guarantee on `predict`.
        model_: The `pb.Model`, to save or verify.
        transformer_: The fitted transformer, if there is one.
        learner_: Likewise, a copy of the fitted learner.

    >>> from sklearn.datasets import load_wine
    >>> CertifiedClassifier().fit(*load_wine(return_X_y=True)).certificate_.bound < 0.15
    True
    """

    def fit(self, X: Any, y: Any, groups: Any = None, **weights: Unpack[_Weights]) -> Self:
        """Fits and certifies. It takes `groups=` and `sample_weight=` as `pb.fit` does."""
        X, y = self._rows(X, reset=True), self._targets(y)
        if not holds_text(y):  # scikit-learn cannot sort labels such as 1 and "1"
            check_classification_targets(y)
        # scikit-learn's metrics compare labels exactly, so no spellings may be merged.
        self._fit(X, y.view(Categories), groups, "zero-one", **weights)
        self.classes_ = classes = self.model_.classes
        if classes is not None and classes.dtype.kind == "U":
            self.classes_ = np.sort(classes)  # scikit-learn's metrics expect "10" before "2"
        return self

    def decision_function(self, X: Any) -> NDArray[Any]:
        """Returns scores to rank by. With two classes, a score above 0 means `classes_[1]`."""
        check_is_fitted(self, "model_")
        scores = self.model_.decision_function(self._rows(X))
        positive = getattr(self.loss, "positive", None)
        assert self.classes_ is not None
        assert self.model_.classes is not None
        own = self.model_.classes.tolist()
        if scores.ndim == 2:
            return scores[:, [own.index(label) for label in self.classes_.tolist()]]
        favoured = own[-1] if positive is None else positive
        is_flipped = len(own) == 2 and favoured == self.classes_[0]
        return np.negative(scores) if is_flipped else scores


class CertifiedRegressor(RegressorMixin, _Certified):  # type: ignore[misc]
    """`pb.fit` for numbers, deterministic by default. It is used as `CertifiedClassifier` is."""

    def fit(self, X: Any, y: Any, groups: Any = None, **weights: Unpack[_Weights]) -> Self:
        """Fits and certifies. It takes `groups=` and `sample_weight=` as `pb.fit` does."""
        X, y = self._rows(X, reset=True), self._targets(y)
        return self._fit(X, y, groups, "absolute", **weights)
