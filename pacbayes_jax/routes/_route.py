"""What a model needs from any route."""

import abc
from collections.abc import Sequence

import numpy as np

from pacbayes_jax._phrases import Phrase
from pacbayes_jax.certificates import Budget, Estimate, Statement
from pacbayes_jax.predictors import Predictor
from pacbayes_jax.proof import mean_upper
from pacbayes_jax.routes._sample import Sample


class Route(abc.ABC):
    @property
    @abc.abstractmethod
    def predictor(self) -> Predictor:
        """The predictor that the bound covers, which is behind `predict`."""

    @property
    def point_predictor(self) -> Predictor:
        """The repeatable predictor behind `predict_mean` and `decision_function`."""
        return self.predictor

    @property
    def is_one_draw(self) -> bool:
        """Whether the theorem covers a learning rule, and not every posterior.

        The seed gives the draw's noise away, so a posterior could be aimed at any weights for free.
        """
        return False

    @abc.abstractmethod
    def prove(self, sample: Sample, budget: Budget) -> Statement:
        """Returns the statement. Each separate one in it spends the whole budget again."""

    def prove_risk(self, sample: Sample, budget: Budget) -> Statement:
        """Returns the same bound on the risk, perhaps without the separate statements."""
        return self.prove(sample, budget)

    def assumptions(self) -> list[Phrase]:
        return self.predictor.assumptions()


def average(estimates: Sequence[Estimate]) -> Estimate:
    """Returns the balanced risk, from bounds that hold together. An empty class counts as wrong."""
    measured = [1.0 if one.measured is None else one.measured for one in estimates]
    return Estimate(*(mean_upper(np.array(x)) for x in ([e.bound for e in estimates], measured)))
