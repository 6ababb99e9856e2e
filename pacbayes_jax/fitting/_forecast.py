"""Sets a theorem's constants from the losses that earlier rows lead us to expect."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats
from pacbayes_jax.features import Classes, Target
from pacbayes_jax.fitting._learner import EnsembleSpec
from pacbayes_jax.proof import Scores, loss_twin
from pacbayes_jax.routes import MOST_STAKE

_STAKES = -np.expm1(-np.geomspace(0.003, 6, 60))
_CATONI_RATES = np.geomspace(0.003, 8, 80)  # lam / n
_MOST_LOSSES = 100_000


class Forecast(NamedTuple):
    """Losses like those to come: one for each unit, and one for a row of each with its target."""

    target: Target
    units: Floats
    ones: Floats
    y: NDArray[Any]
    left_out: Floats | None = None  # the loss of each of the order's first units, if it is known

    @classmethod
    def of(cls, spec: EnsembleSpec, std: float = 0.0, margin: float = 0.0) -> "Forecast":
        """Returns the ensemble's leave-one-out losses, with noise of this std on each score."""
        target, y, groups = spec.training.target, spec.training.y, spec.training.groups
        zeros = np.zeros_like(spec.scores)
        scores = Scores(spec.scores, zeros, zeros + std, zeros + 1e-100)
        losses = loss_twin(target.loss).with_margin(scores, y, zeros[:, 0] + margin)
        if spec.training.importance is not None:
            # The losses to come have no weights, so take rows at even steps of the total weight.
            totals = spec.training.importance.scaled.cumsum()
            rows = totals.searchsorted(np.arange(0.5, totals[-1]))
            losses, y = losses[rows], y[rows]
        units = losses if groups is None else np.bincount(groups, losses) / np.bincount(groups)
        # With nothing to learn, leaving a row out tips the balance against it every time.
        worst = 1 - 1 / len(target.labels) if isinstance(target, Classes) else 0.9
        guessed = units if units.mean() <= worst else (np.arange(100) < 100 * worst).astype(float)
        left_out = units if spec.training.importance is None else None
        return cls(target, guessed, losses[: len(units)], y[: len(units)], left_out)

    def stake(self, n: int, delta: float) -> float:
        """Returns the stake that is best if n losses are like these, plus one error."""
        if isinstance(self.target, Classes) and self.target.balanced:
            return self._balanced_stake(len(self.target.labels), n, delta)
        losses = np.append(self.units[:_MOST_LOSSES], 1)
        log_wealth = np.log1p(-_STAKES[:, None] * losses).mean(axis=1)
        return float(_STAKES[np.argmin(-np.expm1(log_wealth + math.log(delta) / n) / _STAKES)])

    def _balanced_stake(self, classes: int, n: int, delta: float) -> float:
        """Returns the best stake for a balanced loss, where the classes stake equal totals."""
        counts = np.bincount(self.y, minlength=classes) + 1 / classes
        risks = (np.bincount(self.y, self.ones, classes) + 0.9 / classes) / counts
        counts *= n / counts.sum()
        options = np.concatenate([_STAKES[:30] / 30, _STAKES])
        totals = options[:, None] * n / classes
        stakes = np.minimum(MOST_STAKE, totals / counts)
        nats = -np.sum(counts * risks * np.log1p(-stakes), axis=1) - math.log(delta)
        unstaked = 1 - np.mean(counts * stakes / totals, axis=1)
        return float(options[np.argmin(nats / (options * n) + unstaked)])

    def catoni(self, n: int, delta: float) -> tuple[float, float]:
        """Returns the best bound and lam if n units show this risk, at a KL of one nat."""
        cost = _CATONI_RATES * np.append(self.units, 1).mean() + (1 - math.log(delta)) / n
        bounds = np.expm1(-cost) / np.expm1(-_CATONI_RATES)
        return float(bounds.min()), n * float(_CATONI_RATES[bounds.argmin()])
