"""The public face of an audit."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._errors import InputError
from pacbayes_jax.certificates import warned
from pacbayes_jax.features import Answers, AnswersPreprocessor, Classes, GivenAnswers
from pacbayes_jax.models._face import Face
from pacbayes_jax.models._outputs import outputs, take_columns
from pacbayes_jax.predictors import External
from pacbayes_jax.tables import column_names

_BY = "by "  # how the name of a subgroup column's digest begins


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Audit(Face):
    """A certificate for a model that was fitted elsewhere, from `audit` or `audit_predictions`.

    `save` stores it with a digest of the predictions. Wherever an X is wanted, as by `pb.verify`,
    `pb.monitor` and `predict`, pass the predictions, or the scores if the audit had no others; or
    `(model, X)`; or a dict of the audit's own arguments, such as `{"scores": ..., "by": ...}` or
    `{"model": ..., "X": ..., "against": ...}`.

    Attributes:
        certificate: Its `bound` covers that model's predictions.
    """

    _KIND = "audit"

    def predict(self, X: Any) -> NDArray[Any]:
        """Returns the decisions that were audited: the scores cut at `certificate.threshold`.

        With no threshold they are the model's own predictions, spelt as the labels are.
        """
        given, rule, target = self._for_deciding(X), self._rule, self._fitted.target
        if rule.threshold is not None:
            warned(rule.doubts(given.scores), stacklevel=2)
            return target.decode(rule.decisions(given.scores))
        if given.predictions is None:
            raise InputError(
                "This audit is of a ranking, and decides nothing. Give it a threshold."
            )
        answers = self._preprocessor.translated(given.predictions)
        if not isinstance(target, Classes):
            return answers.rows()
        codes = target.encode(answers.values)
        labels = target.decode(codes)
        if (codes < 0).any():  # a prediction that is no class stays as it is
            labels = np.where(codes < 0, answers.values.astype(object), labels.astype(object))
        return answers.spread(labels)

    def refers(self, X: Any) -> NDArray[np.bool_]:
        """Returns which rows go to a person. `certificate.referral` covers the others."""
        if (rule := self._rule).cutoff is None:
            raise InputError("This audit refers no rows. Make it with max_error=.")
        rows = self._preprocessor.plain(self._for_deciding(X), self._fitted.target)
        return rule.confidence(rows) < rule.cutoff

    @property
    def _rule(self) -> External:
        """The rule with what the audit chose, which only the certificate holds."""
        tested, certificate = self._fitted.route.predictor, self.certificate
        assert isinstance(tested, External)
        cutoff = None if certificate.referral is None else certificate.referral.cutoff
        return External(tested.positive, certificate.threshold, cutoff)

    @property
    def _preprocessor(self) -> AnswersPreprocessor:
        assert isinstance(self._fitted.preprocessor, AnswersPreprocessor)
        return self._fitted.preprocessor

    @property
    def _by(self) -> list[str]:
        """The names of the subgroups' columns."""
        return [x.removeprefix(_BY) for x in self._fitted.digests.columns if x.startswith(_BY)]

    def _columns(self, *, deciding: bool) -> list[str]:
        """Returns the arguments that were audited, or only those that a decision follows from."""
        names = ["predictions", "scores", "confidence", *["against"] * (not deciding)]
        had = [name for name in names if self._fitted.digests.columns.get(name)]
        if deciding and "predictions" in had:
            return [name for name in had if name != "scores"]
        return had + ["by"] * bool(self._by and not deciding)

    def _for_deciding(self, X: Any) -> GivenAnswers:
        return self._given(X, None, None, deciding=True)[0]

    def _inputs(
        self, X: Any, y: Any, groups: Any, *, deciding: bool = False
    ) -> tuple[Answers, Any]:
        given, groups = self._given(X, y, groups, deciding=deciding)
        if given.y is None:
            raise InputError("y must hold one value for each row, got None.")
        if len(given.by) == len(self._by) == 1:  # a lone column need not have its name
            given = dataclasses.replace(
                given, by=dict(zip(self._by, given.by.values(), strict=True))
            )
        # The certificate lists the columns in their first order.
        by = {name: given.by[name] for name in self._by if name in given.by}
        given = dataclasses.replace(given, by=by)
        return self._preprocessor.plain(given, self._fitted.target), groups

    def _given(self, X: Any, y: Any, groups: Any, *, deciding: bool) -> tuple[GivenAnswers, Any]:
        if isinstance(X, GivenAnswers):
            return X, groups
        needed = self._columns(deciding=deciding)
        if isinstance(X, tuple) and len(X) == 2 and hasattr(X[0], "predict"):
            X = {"model": X[0], "X": X[1]}
        given = dict(X) if isinstance(X, Mapping) else {needed[0]: X}
        if "model" in given:
            given, groups = self._asked(given, groups, needed, deciding=deciding)
        for name in (name for name in needed if given.get(name) is None):
            raise InputError(
                f"This audit also needs {name!r}. Pass X as a dict with the keys {needed}."
            )
        return GivenAnswers.of(y, **{name: given[name] for name in needed}), groups

    def _asked(
        self, given: dict[str, Any], groups: Any, needed: list[str], *, deciding: bool
    ) -> tuple[Any, Any]:
        """Returns the columns, with those that the model itself gives."""
        model, X, target = given["model"], given.get("X"), self._fitted.target
        named = [name for name in self._by if name in (column_names(X) or ())]
        X, groups, by = take_columns(model, X, groups, given.get("by", named or None))
        positive = target.labels[self._rule.positive] if isinstance(target, Classes) else None
        found = outputs(
            model,
            X,
            positive=positive,
            for_threshold=self._rule.threshold is not None,
            with_confidence="confidence" in needed and "confidence" not in given,
        )
        other: Any = given.get("against")
        ready = {"against": other.predict(X) if hasattr(other, "predict") else other, "by": by}
        # No digest checks new rows, and the model's own scores may be on another scale.
        for name in ("scores", "confidence") if deciding else ():
            if name not in self._preprocessor.asked:
                found.pop(name, None)
        return found | given | ready, groups
