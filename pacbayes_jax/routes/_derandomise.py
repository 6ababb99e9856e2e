"""From a Gaussian posterior and some rows to a bound: on it, on its mean, or on one draw."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.bounds._formula import FORMULAS
from pacbayes_jax.bounds._theorems import DEFAULT_THEOREM, THEOREMS
from pacbayes_jax.certificates._budget import Budget
from pacbayes_jax.certificates._statement import (
    NOTHING_KNOWN,
    Estimate,
    Statement,
    one_draw,
    pac_bayes,
)
from pacbayes_jax.features._maps import Features
from pacbayes_jax.gaussians import Gaussian, IsotropicGaussian
from pacbayes_jax.losses import Loss
from pacbayes_jax.predictors._ties import are_tied
from pacbayes_jax.proof import _margins
from pacbayes_jax.proof._balls import evaluate
from pacbayes_jax.proof._divergences import kl_upper
from pacbayes_jax.proof._leaves import U
from pacbayes_jax.proof._linear import group_means_upper, losses_upper, mean_upper
from pacbayes_jax.proof._losses import loss_twin
from pacbayes_jax.proof._scores import Scorer
from pacbayes_jax.routes._sample import Sample
from pacbayes_jax.rows._blocks import host_blocks

GIBBS = "gibbs"

_MeanBound = tuple[float, str, dict[str, Any]]  # the bound, its theorem and its parameters


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """Examples numbered from 0. With `sizes`, runs of them form the independent units."""

    features: Callable[[Indices], Floats]
    y: NDArray[Any]
    sizes: Indices | None = None
    tied: NDArray[np.bool_] | bool = False  # the pairs that lose one half under any weights

    @classmethod
    def of(cls, f: Features, sample: Sample, rows: Indices, sizes: Indices | None = None) -> Self:
        return cls(lambda block: f(sample.rows.take(rows[block])), sample.y[rows], sizes)

    @classmethod
    def pairs(cls, f: Features, sample: Sample, start: int) -> Self:
        """Returns independent pairs. One is ranked rightly if its difference scores above 0."""
        table, (negatives, positives) = sample.rows, sample.by_class(start)
        count = min(len(negatives), len(positives))
        return cls(
            lambda block: f(table.take(positives[block])) - f(table.take(negatives[block])),
            np.ones(count),
            tied=are_tied(f, table, positives[:count], negatives[:count]),
        )

    @property
    def n(self) -> int:
        return len(self.y if self.sizes is None else self.sizes)

    def losses(self, loss: Loss, weights: Gaussian | Floats) -> Floats:
        losses = losses_upper(loss, weights, self.features, self.y, np.arange(len(self.y)))
        return np.where(self.tied, 0.5, losses)

    def mean(self, losses: Floats) -> float:
        return mean_upper(group_means_upper(losses, self.sizes))


@dataclasses.dataclass(frozen=True, eq=False)
class Prover:
    """Proves a statement by any one method: GIBBS, "draw", "margin", "tandem" or "c-bound"."""

    loss: Loss
    posterior: Gaussian
    prior: IsotropicGaussian
    theta: float
    seed: int

    @functools.cached_property
    def kl(self) -> float:
        return kl_upper(self.posterior, self.prior)

    @functools.cached_property
    def _kappa(self) -> float:
        return _margins.widening_upper(self.posterior, self.prior)

    def __call__(
        self, method: str, examples: Examples, budget: Budget, lam: float | None = None
    ) -> Statement:
        if not examples.n:
            return Statement(NOTHING_KNOWN, budget, "", 0)
        if method == GIBBS:
            return self._gibbs(examples, examples.losses(self.loss, self.posterior), budget, lam)
        if method == "draw":
            weights, log_ratio = _margins.draw(self.posterior, self.prior, self.seed)
            risk = examples.mean(examples.losses(self.loss, weights))
            return one_draw(risk, log_ratio, budget, n=examples.n)
        prove = {"margin": self._margin, "tandem": self._tandem, "c-bound": self._c_bound}[method]
        bound, theorem, parameters = prove(examples, budget, lam)
        mean = np.asarray(self.posterior.mean, np.float64)
        measured = examples.mean(examples.losses(self.loss, mean))
        return Statement(Estimate(bound, measured), budget, theorem, examples.n, parameters)

    def mean_bound(self, bound: float) -> float:
        """Bounds the mean's risk, from a bound on the Gibbs risk of the margin loss."""
        kappa = self._kappa if self.theta else 1.0
        return min(1.0, _margins.mean_risk_upper(self.loss, bound, self.theta, kappa))

    def _gibbs(
        self, examples: Examples, losses: Floats, budget: Budget, lam: float | None
    ) -> Statement:
        theorem, parameters = THEOREMS[gibbs_theorem(lam)], {} if lam is None else {"lam": lam}
        risk = examples.mean(losses)
        return pac_bayes(theorem, parameters, budget, n=examples.n, risk=risk, kl=self.kl)

    def _margin(self, examples: Examples, budget: Budget, lam: float | None) -> _MeanBound:
        scorer, twin, pieces = Scorer(self.posterior), loss_twin(self.loss), []
        for block in host_blocks(np.arange(len(examples.y)), scorer.width):
            x = examples.features(block)
            margins = _margins.margins_upper(self.prior, self.theta, x)
            pieces.append(twin.with_margin(scorer(x), examples.y[block], margins))
        # The mean's factor is 2 with no margin, and at least 1 with one. A tie must come to 1/2.
        losses = np.where(examples.tied, 0.5 if self.theta else 0.25, np.concatenate(pieces))
        gibbs = self._gibbs(examples, losses, budget, lam)
        parameters = {**gibbs.parameters, "theta": self.theta, "margin_risk": gibbs.risk.measured}
        theorem = "margin" if self.theta else "vote_first_order"
        return self.mean_bound(gibbs.risk.bound), theorem, parameters

    def _tandem(self, examples: Examples, budget: Budget, lam: float | None) -> _MeanBound:
        errors = examples.losses(self.loss, self.posterior)
        tandem = examples.mean(np.minimum(1, errors**2 * (1 + 2 * U)))
        return self._vote("vote_tandem", examples, budget, tandem=tandem)

    def _c_bound(self, examples: Examples, budget: Budget, lam: float | None) -> _MeanBound:
        # The disagreement, 2 p (1 - p), is needed from below: so from above for both labels.
        wrong = examples.losses(self.loss, self.posterior)
        right = dataclasses.replace(examples, y=1 - examples.y).losses(self.loss, self.posterior)
        agreement = examples.mean(np.minimum(1, 1 - 2 * (1 - wrong) * (1 - right) + 8 * U))
        risk = examples.mean(wrong)
        return self._vote("vote_c_bound", examples, budget, risk=risk, disagreement=1 - agreement)

    def _vote(self, name: str, examples: Examples, budget: Budget, **measured: float) -> _MeanBound:
        known = measured | {"kl": self.kl, "n": examples.n, "delta": budget.delta}
        return min(1.0, evaluate(FORMULAS[name], known)), name, measured


def gibbs_theorem(lam: float | None) -> str:
    """Returns Catoni's theorem if there is a lam for it, and otherwise the kl bound."""
    return DEFAULT_THEOREM if lam is None else "catoni"
