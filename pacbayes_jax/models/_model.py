"""A fitted model."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.certificates import Certificate
from pacbayes_jax.models._file import Record
from pacbayes_jax.models._fitted import Fitted
from pacbayes_jax.models._saved import Columns, Saved
from pacbayes_jax.models._targets import Classes, as_groups, as_target
from pacbayes_jax.models._trace import Trace
from pacbayes_jax.models._verify import Findings
from pacbayes_jax.models.routes._threshold import Threshold
from pacbayes_jax.rows._seeds import digest, seed_from
from pacbayes_jax.tables._table import Table, column_names, take_column


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model(Saved):
    """A predictor with its guarantee, from `fit` or `load`.

    Attributes:
        certificate: Its `bound` covers `predict`, and its `mean_predictor_bound` `predict_mean`.
    """

    _KIND = "table"

    _fitted: Fitted
    _trace: Trace | None

    @property
    def classes(self) -> NDArray[Any] | None:
        """The labels, sorted; None for a numeric target."""
        target = self._fitted.target
        return target.labels.copy() if isinstance(target, Classes) else None

    def predict(self, X: Any, *, key: jax.Array | None = None) -> NDArray[Any]:
        """The predictor that `certificate.bound` covers, in the target's own labels or units.

        A Gibbs predictor draws afresh for each row: from `key`, hashed with the rows, or else from
        the operating system's entropy. The same key and rows repeat their draws, so use a new key
        where rows recur.
        """
        route, target, table = self._fitted.route, self._fitted.target, self._fitted.intake(X)
        generator = _generator(key, table if self._fitted.options.format > 1 else None)
        stages, shares = route.mixture
        answering = generator.choice(len(stages), len(table), p=shares)
        pieces = []
        for i, stage in enumerate(stages):
            for rows, scores in stage.scores(table, np.flatnonzero(answering == i)):
                # A draw of the weights acts only through the scores, which are independent.
                drawn = scores.mean + scores.std * generator.standard_normal(scores.mean.shape)
                pieces.append((rows, route.decide(target, drawn)))
        rows, decisions = map(np.concatenate, zip(*pieces, strict=True))
        return target.decode(decisions[np.argsort(rows)])

    def predict_mean(self, X: Any) -> NDArray[Any]:
        """A repeatable prediction, covered by `certificate.mean_predictor_bound`.

        It is the posterior's mean. Of a sequence of predictors, it is one from the middle.
        """
        route, target = self._fitted.route, self._fitted.target
        return target.decode(route.decide(target, self._steady_scores(self._fitted.intake(X))))

    def decision_function(self, X: Any) -> Floats:
        """The scores behind `predict_mean`, to rank rows by. They are not probabilities.

        With two classes a row has one score, above 0 for the second of `classes`; with more, one
        for each class. Under `losses.miss_rate` it has one, at least 0 for the positive class.
        `certificate.auc_bound` covers the ranking by a single score.
        """
        if self.classes is None:
            raise InputError("A model of numbers has no classes to score. Use predict_mean.")
        return self._fitted.route.rank(self._steady_scores(self._fitted.intake(X)))

    def risk(self, X: Any, y: Any, *, groups: Any = None) -> float:
        """The quantity that `certificate.bound` bounds, measured on these rows.

        It is the mean loss of `predict`, averaged exactly over its draws. With `groups`, as in
        `fit`, each group counts equally. A balanced risk averages the classes that are present.
        """
        route, target, table = self._fitted.route, self._fitted.target, self._fitted.intake(X)
        y = as_target(y, len(table))
        codes = as_groups(self._groups(X, groups), len(table), self._fitted.options.format)
        if codes is None and self.certificate.unit == "groups":
            warnings.warn(
                "The bound counts each group equally, and without groups= this counts each row.",
                stacklevel=2,
            )
        weights = np.ones(len(y)) if codes is None else 1 / np.bincount(codes)[codes]
        rows, y = np.flatnonzero(target.known(y)), target.encode(y)
        if isinstance(route, Threshold):
            if not np.any(y == route.positive):
                raise InputError("No row has the positive label, so none can be missed. Add some.")
            missed = route.decide(target, self._steady_scores(table)) != y
            return float(np.average(missed, weights=weights * (y == route.positive)))
        if target.balanced:
            weights /= np.bincount(y + 1, weights)[y + 1]
        losses = np.ones(len(y))
        losses[rows] = sum(
            share * stage.losses(target.loss, table, y, rows)
            for stage, share in zip(*route.mixture, strict=True)
        )
        return float(min(1.0, np.average(losses, weights=weights)) * target.units.largest)

    def _steady_scores(self, table: Table) -> Floats:
        return self._fitted.route.steady.settled_scores(table, np.arange(len(table)))[0]

    def _groups(self, X: Any, groups: Any) -> Any:
        """The ids themselves. A frame may still hold the column that the model was grouped by."""
        if groups is None and self._fitted.options.groups_name in (column_names(X) or ()):
            groups = self._fitted.options.groups_name
        return take_column(X, groups)[1] if isinstance(groups, str) else groups

    def _check(self, X: Any, y: Any, groups: Any) -> Findings:
        return self._fitted.check(self.certificate, X, y, self._groups(X, groups))

    def _columns(self) -> Columns:
        intake, options = self._fitted.intake, self._fitted.options
        return Columns(
            names=intake.layout.names,
            categorical=intake.layout.categorical,
            named=intake.layout.named,
            dates=intake.layout.dates,
            image=intake.image,
            labels=None if self.classes is None else self.classes.tolist(),
            target=options.target_name,
            groups=options.groups_name,
        )

    def _record(self) -> Record:
        return self._fitted.record() | {"trace": self._trace and dataclasses.asdict(self._trace)}

    @classmethod
    def _from_record(
        cls, certificate: Certificate, record: Record, features: Callable[[Any], Any] | None
    ) -> Self:
        trace = record["trace"] and Trace(**record["trace"])
        return cls(certificate, Fitted.from_record(record, features), trace)


def _generator(key: jax.Array | None, rows: Table | None) -> np.random.Generator:
    """NumPy draws, because JAX's float32 normals stop short of the tails that the bound counts."""
    if key is None:
        return np.random.default_rng()
    try:
        words = np.asarray(jax.random.key_data(key)).ravel()
    except (TypeError, ValueError):
        raise InputError(f"key must be a JAX key, got {key!r}. Try jax.random.key(0).") from None
    if rows is None:
        return np.random.default_rng(words)
    # Or else one key, used for a row at a time, would give one fixed model, which has no bound.
    return np.random.default_rng(seed_from(0, map(digest, (words, rows.numbers, rows.categories))))
