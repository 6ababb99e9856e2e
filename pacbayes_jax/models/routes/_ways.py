"""The ways from a Gaussian posterior and some rows to a bound: on it, its mean, or one draw."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.bounds._formula import FORMULAS
from pacbayes_jax.bounds._theorems import DEFAULT_THEOREM, THEOREMS
from pacbayes_jax.certificates._units import product_up
from pacbayes_jax.features._maps import Features
from pacbayes_jax.gaussians import Gaussian, IsotropicGaussian
from pacbayes_jax.models.routes._route import NOTHING_KNOWN, Estimate, Proved, Sample, unit_means
from pacbayes_jax.models.routes._ties import are_tied
from pacbayes_jax.proof import _margins
from pacbayes_jax.proof._balls import evaluate
from pacbayes_jax.proof._divergences import kl_upper
from pacbayes_jax.proof._leaves import U
from pacbayes_jax.proof._linear import losses_upper, mean_upper
from pacbayes_jax.proof._scores import Scorer
from pacbayes_jax.proof._theorems import theorem_upper
from pacbayes_jax.rows._blocks import host_blocks
from pacbayes_jax.tables._table import Table

GIBBS = "gibbs"


@dataclasses.dataclass(frozen=True, eq=False)
class Scored:
    """Examples numbered from 0. With `sizes`, runs of them form the independent units."""

    features: Callable[[Indices], Floats]
    y: NDArray[Any]
    sizes: Indices | None = None
    tied: NDArray[np.bool_] | bool = False  # the pairs that lose one half under any weights

    @classmethod
    def of(
        cls, f: Features, table: Table, y: NDArray[Any], rows: Indices, sizes: Indices | None = None
    ) -> Self:
        return cls(lambda block: f(table.take(rows[block])), y[rows], sizes)

    @classmethod
    def pairs(cls, f: Features, table: Table, sample: Sample, start: int) -> Self:
        """Independent pairs. One is ranked rightly if its difference scores above 0."""
        negatives, positives = sample.by_class(start)
        count = min(len(negatives), len(positives))
        return cls(
            lambda block: f(table.take(positives[block])) - f(table.take(negatives[block])),
            np.ones(count),
            tied=sample.halves_ties and are_tied(f, table, positives[:count], negatives[:count]),
        )

    @property
    def n(self) -> int:
        return len(self.y if self.sizes is None else self.sizes)

    def losses(self, loss: str, weights: Gaussian | Floats) -> Floats:
        losses = losses_upper(loss, weights, self.features, self.y, np.arange(len(self.y)))
        return np.where(self.tied, 0.5, losses)

    def mean(self, losses: Floats) -> float:
        return mean_upper(unit_means(losses, self.sizes))


@dataclasses.dataclass(frozen=True, eq=False)
class Prover:
    loss: str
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

    def __call__(self, way: str, scored: Scored, delta: float, lam: float | None = None) -> Proved:
        if not scored.n:
            return Proved(NOTHING_KNOWN, "", {})
        if way == GIBBS:
            return self._gibbs(scored, scored.losses(self.loss, self.posterior), delta, lam)
        if way == "draw":
            weights, log_ratio = _margins.draw(self.posterior, self.prior, self.seed)
            risk = scored.mean(scored.losses(self.loss, weights))
            bound = _formula("disintegrated", scored, delta, risk=risk, log_ratio=log_ratio)
            return Proved(Estimate(bound, risk), "disintegrated", {"log_ratio": log_ratio})
        prove = {"margin": self._margin, "tandem": self._tandem, "c-bound": self._c_bound}[way]
        bound, theorem, parameters = prove(scored, delta, lam)
        mean = np.asarray(self.posterior.mean, np.float64)
        measured = scored.mean(scored.losses(self.loss, mean))
        return Proved(Estimate(bound, measured), theorem, parameters)

    def mean_bound(self, bound: float) -> float:
        """From a bound on the Gibbs risk of the margin loss, which at theta = 0 is the loss."""
        kappa = self._kappa if self.theta else 1.0
        return min(1.0, product_up(_margins.mean_factor_upper(self.loss, self.theta, kappa), bound))

    def _gibbs(self, scored: Scored, losses: Floats, delta: float, lam: float | None) -> Proved:
        theorem, parameters = (DEFAULT_THEOREM, {}) if lam is None else ("catoni", {"lam": lam})
        risk = scored.mean(losses)
        known = {"risk": risk, "kl": self.kl, "n": scored.n, "delta": delta, **parameters}
        return Proved(Estimate(theorem_upper(THEOREMS[theorem], known), risk), theorem, parameters)

    def _margin(
        self, scored: Scored, delta: float, lam: float | None
    ) -> tuple[float, str, dict[str, Any]]:
        scorer, pieces = Scorer(self.posterior), []
        for block in host_blocks(np.arange(len(scored.y)), scorer.width):
            x = scored.features(block)
            margins = _margins.margins_upper(self.prior, self.theta, x)
            pieces.append(
                _margins.margin_losses_upper(self.loss, scorer(x), scored.y[block], margins)
            )
        # The mean's factor is 2 with no margin, and at least 1 with one. A tie must come to 1/2.
        losses = np.where(scored.tied, 0.5 if self.theta else 0.25, np.concatenate(pieces))
        (bound, risk), _, parameters = self._gibbs(scored, losses, delta, lam)
        parameters |= {"theta": self.theta, "margin_risk": risk}
        return self.mean_bound(bound), "margin" if self.theta else "vote_first_order", parameters

    def _tandem(
        self, scored: Scored, delta: float, lam: float | None
    ) -> tuple[float, str, dict[str, Any]]:
        errors = scored.losses(self.loss, self.posterior)
        tandem = scored.mean(np.minimum(1, errors**2 * (1 + 2 * U)))
        bound = _formula("vote_tandem", scored, delta, tandem=tandem, kl=self.kl)
        return bound, "vote_tandem", {"tandem": tandem}

    def _c_bound(
        self, scored: Scored, delta: float, lam: float | None
    ) -> tuple[float, str, dict[str, Any]]:
        # The disagreement, 2 p (1 - p), is needed from below: so from above for both labels.
        wrong = scored.losses(self.loss, self.posterior)
        right = dataclasses.replace(scored, y=1 - scored.y).losses(self.loss, self.posterior)
        agreement = scored.mean(np.minimum(1, 1 - 2 * (1 - wrong) * (1 - right) + 8 * U))
        known = {"risk": scored.mean(wrong), "disagreement": 1 - agreement}
        return _formula("vote_c_bound", scored, delta, kl=self.kl, **known), "vote_c_bound", known


def _formula(name: str, scored: Scored, delta: float, **known: float) -> float:
    return min(1.0, evaluate(FORMULAS[name], known | {"n": scored.n, "delta": delta}))
