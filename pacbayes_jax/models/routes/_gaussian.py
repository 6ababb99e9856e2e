"""A Gaussian posterior, certified as a Gibbs predictor or through one fixed predictor."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from pacbayes_jax._checks import Floats
from pacbayes_jax.certificates._ledger import Share, divide, ledger
from pacbayes_jax.features._encoders import Hasher
from pacbayes_jax.features._maps import Features, Linear, Power
from pacbayes_jax.features._records import features_from, features_record
from pacbayes_jax.gaussians import Gaussian, IsotropicGaussian
from pacbayes_jax.gaussians._families import check_pair
from pacbayes_jax.models._file import Record, digest
from pacbayes_jax.models._records import gaussian_from, gaussian_record
from pacbayes_jax.models._stage import Stage
from pacbayes_jax.models._targets import Classes, Target
from pacbayes_jax.models.routes._fixed import (
    class_parts,
    fixed_losses,
    holdout_test,
)
from pacbayes_jax.models.routes._route import Claim, Proved, Route, Sample, average, require
from pacbayes_jax.models.routes._ways import GIBBS, Prover, Scored
from pacbayes_jax.proof._linear import ZERO_OR_ONE
from pacbayes_jax.proof._margins import draw
from pacbayes_jax.tables._table import Table

_WAYS = {
    "margin": "the mean, by its margin",
    "draw": "one draw from the posterior",
    "tandem": "the mean, by how often two draws both err",
    "c-bound": "the mean, by how often two draws disagree",
}
# From 0.01 to 10 times the clip. A classifier needs no such list: its scores have no scale.
_DATA_FREE_LOG_STDS = (-4.6, -2.3, 0.0, 2.3)
EXPONENTS = (1.0, 0.75, 0.5, 0.25, 0.0)  # what features="power" tries
_OUTSIDER = 20  # a way that seldom wins gets 1 / this of delta
_DRAW_ROUNDING = 1e-9


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Prior:
    """All that is settled before the scored rows."""

    features: Features
    candidates: Sequence[IsotropicGaussian]
    unscored: int
    lam: float | None = None  # Catoni's; without one, the kl bound
    theta: float = 0.0
    margin_lam: float | None = None
    seed: int
    rival: Stage  # the fixed predictor of the comparison with a hold-out test
    rival_unscored: int


def data_free_prior(
    table: Table, target: Target, exponent: float | None = None
) -> tuple[Features, list[IsotropicGaussian]]:
    """It reads no cell of the table, only its columns.

    The exponent is chosen on the scored rows. So the candidates are listed once for each of
    `EXPONENTS`, and the ledger pays for them all.
    """
    features = Features(Hasher(), (Linear() if exponent is None else Power(exponent),))
    shape = features(table.take(np.arange(1))).shape[1:]
    if isinstance(target, Classes):
        shape += (len(target.labels),) if len(target.labels) > 2 else ()
    log_stds = [0] if isinstance(target, Classes) else _DATA_FREE_LOG_STDS
    zeros = np.zeros(shape, np.float32)
    candidates = [IsotropicGaussian._of(zeros, np.array(x, np.float32)) for x in log_stds]
    return features, candidates * (1 if exponent is None else len(EXPONENTS))


@dataclasses.dataclass(frozen=True, eq=False)
class Posterior(Route):
    NAME = "gaussian"

    prior: Prior
    chosen: int  # among the candidates
    posterior: Gaussian
    way: str = GIBBS
    drawn: Floats | None = None  # from a file, so that no change of generator can move the model

    @property
    def unscored(self) -> int:
        return self.prior.unscored

    @property
    def mixture(self) -> tuple[Sequence[Stage], Floats]:
        if self.way != GIBBS:
            return super().mixture
        return (Stage(self.prior.features, self.posterior),), np.ones(1)

    @functools.cached_property
    def steady(self) -> Stage:
        if self.way == "draw":
            return Stage(self.prior.features, self._draw() if self.drawn is None else self.drawn)
        return Stage(self.prior.features, np.asarray(self.posterior.mean, np.float64))

    def _draw(self) -> Floats:
        return draw(self.posterior, self.prior.candidates[self.chosen], self.prior.seed)[0]

    @property
    def exponent(self) -> float | None:
        """Which of `EXPONENTS` the features use, if any."""
        used = [f.exponent for f in self.prior.features.maps if isinstance(f, Power)]
        return next((exponent for exponent in EXPONENTS if used == [exponent]), None)

    def is_data_free(self, table: Table, target: Target) -> bool:
        prior = self.prior
        standard = _prior_record(*data_free_prior(table, target, self.exponent))
        return (
            (prior.unscored, prior.lam, prior.theta, getattr(target, "offset", 0))
            == (0, None, 0, 0)
        ) and digest(_prior_record(prior.features, prior.candidates)) == digest(standard)

    def with_best_way(self, table: Table, sample: Sample) -> Self:
        """Every way has its own share of delta, so the choice among them is paid for."""
        prover = self._prover(sample)
        bounds = {
            way: self._main(prover, way, table, sample, delta).risk.bound
            for way, delta in self._shares(sample).items()
        }
        return dataclasses.replace(self, way=min(bounds, key=bounds.__getitem__))

    def prove(self, table: Table, sample: Sample) -> Claim:
        prior, prover, gibbs = self.prior, self._prover(sample), self.way == GIBBS
        delta = divide(sample.delta, len(prior.candidates))
        delta = delta if gibbs else self._shares(sample)[self.way]
        classes = self._classes(prover, self.way, table, sample, delta)
        main = self._main(prover, self.way, table, sample, delta, classes)
        mean_way, mean_bound = "margin" if gibbs else self.way, main.risk.bound
        if gibbs and prior.theta:
            mean_bound = self._main(prover, mean_way, table, sample, delta).risk.bound
        elif gibbs:
            mean_bound = prover.mean_bound(main.risk.bound)
        misranking = None
        if sample.class_count == 2:
            pairs = Scored.pairs(prior.features, table, sample, prior.unscored)
            misranking = prover(mean_way, pairs, delta).risk
        rival = fixed_losses(prior.rival, table, sample, prior.rival_unscored)
        return Claim(
            predictor="gibbs" if gibbs else "deterministic",
            theorem=main.theorem,
            parameters=main.parameters,
            ledger=self._ledger(sample, main.theorem),
            n=len(sample.order) - prior.unscored,
            kl=prover.kl,
            risk=main.risk,
            mean_bound=mean_bound,
            mean_separate=gibbs and prior.theta > 0,
            holdout_bound=holdout_test(sample, rival, prior.rival_unscored).risk.bound,
            classes=[proved.risk for proved in classes],
            misranking=misranking,
        )

    def _prover(self, sample: Sample) -> Prover:
        prior, size = self.prior, len(sample.order)
        require(0 <= prior.unscored < size and 0 <= prior.rival_unscored < size, "the split")
        require(0 <= self.chosen < len(prior.candidates) and prior.theta >= 0, "the prior")
        chosen = prior.candidates[self.chosen]
        require(type(chosen) is IsotropicGaussian, "the prior's family")
        check_pair(self.posterior, chosen)
        if self.drawn is not None:
            room = _DRAW_ROUNDING * np.abs(np.asarray(self.posterior.mean, np.float64))
            if not np.allclose(self.drawn, self._draw(), _DRAW_ROUNDING, room):
                raise ValueError("the stored weights are not the draw that the seed gives")
        return Prover(sample.target.loss, self.posterior, chosen, prior.theta, prior.seed)

    def _main(
        self,
        prover: Prover,
        way: str,
        table: Table,
        sample: Sample,
        delta: float,
        classes: Sequence[Proved] = (),
    ) -> Proved:
        if sample.target.balanced:
            classes = classes or self._classes(prover, way, table, sample, delta)
            theorem = next(proved.theorem for proved in classes if proved.theorem)
            return Proved(average([proved.risk for proved in classes]), theorem, {})
        prior, order = self.prior, sample.order
        rows, sizes = order.span(prior.unscored), order.sizes(prior.unscored)
        lam = prior.margin_lam if way == "margin" and prior.theta else prior.lam
        return prover(way, Scored.of(prior.features, table, sample.y, rows, sizes), delta, lam)

    def _classes(
        self, prover: Prover, way: str, table: Table, sample: Sample, delta: float
    ) -> list[Proved]:
        if not sample.class_count:
            return []
        delta = divide(delta, sample.class_count)
        return [
            prover(way, Scored.of(self.prior.features, table, sample.y, rows), delta)
            for rows in sample.by_class(self.unscored)
        ]

    def _shares(self, sample: Sample) -> Mapping[str, float]:
        """Of one candidate's delta. A margin needs a prior that already predicts well."""
        ways = ["margin", "draw"] if self.prior.unscored else ["draw", "margin"]
        ways += ["tandem"] * (sample.target.loss in ZERO_OR_ONE)
        ways += ["c-bound"] * (sample.class_count == 2)
        part = divide(sample.delta, len(self.prior.candidates) * _OUTSIDER)
        return dict.fromkeys(ways, part) | {ways[0]: part * (_OUTSIDER + 1 - len(ways))}

    def _ledger(self, sample: Sample, theorem: str) -> tuple[Share, ...]:
        parts = class_parts(sample) if sample.target.balanced else [""]
        if self.way == GIBBS:
            return ledger(sample.delta, theorem, parts, len(self.prior.candidates))
        ways = [
            Share(f"{_WAYS[way]}: {'kept' if way == self.way else 'tried'}", delta)
            for way, delta in self._shares(sample).items()
        ]
        return (*ways, *ledger(sample.delta, theorem, [""], len(self.prior.candidates))[1:])

    def record(self) -> Record:
        constants = dict(vars(self.prior))
        drawn = self.steady.weights if self.way == "draw" else None
        choices = {"chosen": self.chosen, "way": self.way, "drawn": drawn}
        return {
            "prior": _prior_record(constants.pop("features"), constants.pop("candidates")),
            "rival": constants.pop("rival").record(),
            "constants": constants,
            "posterior": choices | gaussian_record(self.posterior),
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        posterior = record["posterior"]
        prior = Prior(
            features=features_from(record["prior"]["features"]),
            candidates=[gaussian_from(one) for one in record["prior"]["candidates"]],  # type: ignore[misc]
            rival=Stage.from_record(record["rival"]),
            **record["constants"],
        )
        choices = {name: posterior[name] for name in ("chosen", "way", "drawn")}
        return cls(prior, posterior=gaussian_from(posterior), **choices)


def _prior_record(features: Features, candidates: Sequence[Gaussian]) -> Record:
    return {
        "features": features_record(features),
        "candidates": [gaussian_record(prior) for prior in candidates],
    }
