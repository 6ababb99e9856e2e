"""A fitted model."""

import dataclasses
from typing import Any

import chex
import jax
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.certificates import Certificate
from pacbayes_jax.features._intake import Intake
from pacbayes_jax.models._stage import Stage
from pacbayes_jax.models._targets import Target, as_target


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A predictor with its guarantee, from `fit`.

    Attributes:
        certificate: Its `bound` covers `predict`, and its `mean_predictor_bound` `predict_mean`.
    """

    certificate: Certificate
    _intake: Intake
    _target: Target
    _stages: tuple[Stage, ...]
    _shares: Floats  # the chance that each stage answers

    def predict(self, X: Any, *, key: chex.PRNGKey | None = None) -> NDArray[Any]:
        """The predictor that `certificate.bound` covers, in the target's own labels or units.

        A Gibbs predictor draws afresh for each row, from `key` or else from the operating system's
        entropy. Use a new key for each call.
        """
        table, generator = self._intake(X), _generator(key)
        answering = generator.choice(len(self._stages), len(table), p=self._shares)
        pieces = []
        for i, stage in enumerate(self._stages):
            for rows, scores in stage.scores(table, np.flatnonzero(answering == i)):
                # A draw of the weights acts only through the scores, which are independent.
                drawn = scores.mean + scores.std * generator.standard_normal(scores.mean.shape)
                pieces.append((rows, self._target.decide(drawn)))
        rows, decisions = map(np.concatenate, zip(*pieces, strict=True))
        return self._target.decode(decisions[np.argsort(rows)])

    def predict_mean(self, X: Any) -> NDArray[Any]:
        """A repeatable prediction, covered by `certificate.mean_predictor_bound`.

        It is the posterior's mean; for a sequence of predictors, their weighted vote or median.
        """
        table = self._intake(X)
        rows = np.arange(len(table))
        decisions = [
            np.concatenate([self._target.decide(s.mean) for _, s in stage.scores(table, rows)])
            for stage in self._stages
        ]
        return self._target.decode(self._target.combine(np.stack(decisions), self._shares))

    def risk(self, X: Any, y: Any) -> float:
        """The quantity that `certificate.bound` bounds, measured on these rows.

        It is the mean loss of `predict`, averaged exactly over its draws.
        """
        table = self._intake(X)
        y = as_target(y, len(table))
        rows, encoded = np.flatnonzero(self._target.known(y)), self._target.encode(y)
        totals = [
            stage.losses(self._target.loss, table, encoded, rows).sum() for stage in self._stages
        ]
        total = self._shares @ totals + len(table) - len(rows)
        return float(total / len(table) * self._target.units.largest)

    def __repr__(self) -> str:
        return f"<Model: bound={self.certificate.bound!r} at delta={self.certificate.delta!r}>"


def _generator(key: chex.PRNGKey | None) -> np.random.Generator:
    """NumPy draws, because JAX's float32 normals stop short of the tails that the bound counts."""
    if key is None:
        return np.random.default_rng()
    try:
        return np.random.default_rng(np.asarray(jax.random.key_data(key)).ravel())
    except (TypeError, ValueError):
        raise InputError(f"key must be a JAX key, got {key!r}. Try jax.random.key(0).") from None
