"""A chain of Gaussians over a network's weights, certified by drawing or through one draw."""

import dataclasses
import functools
import math
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from pacbayes_jax import certificates
from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.architectures import Architecture, Layers, log_stds
from pacbayes_jax.bounds.internal import DEFAULT_THEOREM, THEOREMS
from pacbayes_jax.gaussians import Gaussian, flatten
from pacbayes_jax.losses import ZERO_ONE
from pacbayes_jax.predictors import Body, FixedNetwork, GibbsNetwork, Predictor, require
from pacbayes_jax.proof import is_wrong, kl_upper, log_ratio_upper, mean_upper, stage_upper
from pacbayes_jax.risks.internal import key_of
from pacbayes_jax.routes._derandomise import gibbs_theorem
from pacbayes_jax.routes._fixed import holdout_test
from pacbayes_jax.routes._route import Route
from pacbayes_jax.routes._sample import Sample

_EFFORT = 10  # times that of `certify`, since training took longer still
_EARLY_THRIFT = 8  # an early stage of the recursion gets so many times fewer passes
_GRID_TOP, _GRID_STEPS = 100.0, 20  # variance number j is 100 exp(-j / 20)


@dataclasses.dataclass(frozen=True, eq=False)
class NetworkRoute(Route):
    """The first stage is an ordinary bound. Each later one is a step of recursive PAC-Bayes.

    Attributes:
        body: The network. The Gaussians are over its head.
        starts: For each stage, where its scored rows begin in the shuffled order.
        gaussians: The first prior, and then each stage's posterior.
        grid: For each group of leaves, the first prior's place on the variance grid.
        lam: Catoni's parameter, if that is the theorem.
        drawn: The one draw from the last posterior, if that is the predictor.
        passes: Otherwise, how many draws each scored row gets.
        schedule: And how those are made.
    """

    body: Body
    starts: tuple[int, ...]
    gaussians: tuple[Gaussian, ...]
    grid: tuple[int, ...] = ()
    lam: float | None = None
    drawn: Any = None
    passes: int | None = None
    schedule: certificates.Schedule | None = None

    @property
    def predictor(self) -> Predictor:
        return self.point_predictor if self.is_one_draw else self._gibbs(-1)

    @functools.cached_property
    def point_predictor(self) -> FixedNetwork:
        return FixedNetwork(self.body, self.drawn if self.is_one_draw else self.gaussians[-1].mean)

    @property
    def is_one_draw(self) -> bool:
        return self.drawn is not None

    def assumptions(self) -> list[Phrase]:
        drawn = [Phrase("drawn-in-jax"), *[Phrase("one-draw")] * self.is_one_draw]
        return [*self.body.assumptions(), *drawn]

    def with_one_draw(self, seed: int) -> Self:
        return dataclasses.replace(self, drawn=_single_draw(self.gaussians[-1], seed))

    def with_passes(self, X: NDArray[Any], passes: int | None) -> Self:
        """Returns the route with its draws planned. The default depends on sizes alone."""
        scored = np.arange(self.starts[-1], len(X))
        draws = self._gibbs(-1).draws(self.body.inputs(X[:1]), scored, scored)
        schedule = certificates.schedule_for(draws.risk, draws.posterior, draws.X.shape[1:])
        passes = passes or draws.default_passes(_EFFORT)
        return dataclasses.replace(self, passes=passes, schedule=schedule)

    def prove(self, sample: Sample, budget: certificates.Budget) -> certificates.Statement:
        self._check(sample)
        prove = self._prove_one_draw if self.is_one_draw else self._prove_gibbs
        statement, prior_mean = (
            prove(sample, budget),
            FixedNetwork(self.body, self.gaussians[-2].mean),
        )
        tested = holdout_test(prior_mean, sample, self.starts[-1], budget)
        return dataclasses.replace(statement, holdout_bound=tested.risk.bound)

    def _check(self, sample: Sample) -> None:
        """Checks what the proof takes for granted of a route that came from `fit`."""
        starts, prior, posterior = list(self.starts), self.gaussians[0], self.gaussians[-1]
        require(sample.target.loss == ZERO_ONE and not sample.order.grouped, "a network's task")
        is_rising = starts == sorted(set(starts)) and 0 <= starts[0] <= starts[-1] < len(sample.y)
        if not is_rising or len(starts) != len(self.gaussians) - 1:
            raise ValueError("the stages do not divide the rows")
        if self.grid:
            groups = groups_of(self.body.head, prior.mean)
            if min(self.grid) < 1 or any(
                np.any(leaf != grid_log_std(self.grid[group]))
                for leaf, group in zip(jax.tree.leaves(log_stds(prior)), groups, strict=True)
            ):
                raise ValueError("the prior's variance is not at the place that was paid for")
        if self.is_one_draw:
            trees = (self.drawn, _single_draw(posterior, sample.seed), log_stds(posterior))
            triples = zip(*map(jax.tree.leaves, trees), strict=True)
            if not all(np.all(np.abs(a - b) <= 1e-4 * np.exp(s)) for a, b, s in triples):
                raise ValueError("the stored weights are not the draw that the seed gives")

    def _gibbs(self, stage: int) -> GibbsNetwork:
        return GibbsNetwork(self.body, self.gaussians[stage], self.schedule)

    @property
    def _last_grid(self) -> tuple[int, ...]:
        """A later stage's prior never saw its rows, wherever the first one lay on the grid."""
        return self.grid if len(self.starts) == 1 else ()

    def _prove_one_draw(
        self, sample: Sample, budget: certificates.Budget
    ) -> certificates.Statement:
        (prior, posterior), start, grid = self.gaussians[-2:], self.starts[-1], self._last_grid
        log_ratio = log_ratio_upper(flatten(self.drawn, np), posterior, prior)

        def prove(rows: Indices, budget: certificates.Budget) -> certificates.Statement:
            risk = mean_upper(sample.losses(self.point_predictor, rows))
            return certificates.one_draw(risk, log_ratio, budget.on_grid(grid), n=len(rows))

        (whole,) = budget.split([_theorem("disintegrated", grid)])
        main = prove(sample.order.span(start), whole)
        each = budget.shared_by(sample.class_count)
        return dataclasses.replace(
            main,
            parameters={**main.parameters, **_place(grid)},
            kl=kl_upper(posterior, prior),
            mean_bound=main.risk.bound,
            classes=[
                prove(rows, each).risk if len(rows) else certificates.NOTHING_KNOWN
                for rows in sample.by_class(start)
            ],
        )

    def _prove_gibbs(self, sample: Sample, budget: certificates.Budget) -> certificates.Statement:
        assert self.passes is not None
        # From here on, rows count from the first scored one.
        order = sample.order.span(self.starts[0])
        inputs, y = self.body.inputs(sample.rows[order]), sample.y[order]
        rows = [np.arange(start - self.starts[0], len(y)) for start in self.starts]
        passes = [max(1, self.passes // _EARLY_THRIFT)] * (len(rows) - 1) + [self.passes]
        name, given = gibbs_theorem(self.lam), {} if self.lam is None else {"lam": self.lam}
        shares = _shares(budget, name, [len(own) for own in rows], passes, self.grid)

        draws = self._gibbs(1).draws(inputs, y, rows[0])
        totals = draws.totals(
            certificates.fresh_key(_key(sample.seed, 1), draws.posterior), passes[0]
        )[0]
        risk, mc_risk = certificates.monte_carlo(totals, passes[0], shares[0][1])
        kl = kl_upper(self.gaussians[1], self.gaussians[0])
        first = certificates.pac_bayes(
            THEOREMS[name], given, shares[0][0], n=len(y), risk=risk, kl=kl
        )
        bound = halves = first.risk.bound
        gammas = []
        for stage, (proving, drawing) in enumerate(shares[1:], 2):
            own, turns = rows[stage - 1], passes[stage - 1]
            now, before = (self._gibbs(t).draws(inputs, y, own) for t in (stage, stage - 1))
            events = frequencies(now, before, _key(sample.seed, stage), turns)
            found = [
                certificates.monte_carlo(event[own], turns, drawing.shared_by(3))
                for event in events
            ]
            f, totals, (risk, mc_risk) = [upper for upper, _ in found], events[1], found[1]
            kl = kl_upper(now.posterior, before.posterior)
            setting = {"n_val": len(own), "delta": proving.delta, "stages": 1}
            # The bound is linear in gamma, and holds for every gamma at once.
            bound, gamma = min((stage_upper(f, kl, bound, g, **setting), g) for g in (0.0, 1.0))
            halves = stage_upper(f, kl, halves, 0.5, **setting)
            gammas.append(gamma)

        parameters = {"gammas": gammas, "bound_at_gamma_half": halves}
        if not gammas:
            parameters = given | {"delta_mc": shares[0][1].delta}
        each, last = budget.shared_by(sample.class_count), rows[-1]
        return certificates.Statement(
            certificates.Estimate(bound, risk),
            first.budget,
            "recursive_step" if gammas else name,
            len(last),
            parameters | _place(self.grid) | {"mc_risk": mc_risk, "passes": self.passes},
            predictor="gibbs",
            kl=kl,
            classes=[
                self._class_bound(totals[last[y[last] == k]], kl, each)
                for k in range(sample.class_count)
            ],
        )

    def _class_bound(
        self, totals: Floats, kl: float, budget: certificates.Budget
    ) -> certificates.Estimate:
        """Returns the last stage's own kl bound, on one class's rows."""
        if not len(totals):
            return certificates.NOTHING_KNOWN
        assert self.passes is not None
        proving, drawing = budget.for_draws(len(totals), self.passes)
        risk, measured = certificates.monte_carlo(totals, self.passes, drawing)
        theorem, proving = THEOREMS[DEFAULT_THEOREM], proving.on_grid(self._last_grid)
        statement = certificates.pac_bayes(theorem, {}, proving, n=len(totals), risk=risk, kl=kl)
        return certificates.Estimate(statement.risk.bound, measured)


def _shares(
    budget: certificates.Budget,
    theorem: str,
    rows: list[int],
    passes: list[int],
    grid: tuple[int, ...],
) -> list[tuple[certificates.Budget, certificates.Budget]]:
    """Returns, for each stage, the share of its theorem and that of its draws.

    The theorems share nine tenths evenly. The rest goes to the means that are drawn: one in the
    first stage, and three in each later one.
    """
    stages = len(rows)
    purposes = [
        _theorem(theorem, grid),
        Phrase("monte-carlo", draws=rows[0] * passes[0], passes=passes[0]),
    ]
    for n, turns in zip(rows[1:], passes[1:], strict=True):
        purposes += [_theorem("recursive_step", ()), Phrase("monte-carlo-pairs", draws=n * turns)]
    if stages > 1:
        purposes = [Phrase("stage", number=i // 2 + 1, of=of) for i, of in enumerate(purposes)]
    weights = [
        w for means in [1] + [3] * (stages - 1) for w in (9 * (3 * stages - 2), means * stages)
    ]
    first, *others = budget.split(purposes, weights)
    shares = [first.on_grid(grid), *others]
    return list(zip(shares[::2], shares[1::2], strict=True))


def _theorem(name: str, grid: tuple[int, ...]) -> Phrase:
    purpose = Phrase("theorem", name=name)
    return Phrase("shared-by-grid", of=purpose) if grid else purpose


def frequencies(
    now: certificates.Draws, before: certificates.Draws, key: Array, passes: int
) -> Floats:
    """Returns each row's totals of the three events that a recursive step needs.

    In them, loss - gamma (the last stage's loss) reaches 0, 1 - gamma and 1. Two of them
    fall as the last stage's loss rises, so an upper bound on that loss would not do. It is
    drawn instead, in full and independently.
    """
    ours, theirs = (
        draws.blocks(certificates.fresh_key(jax.random.fold_in(key, i), now.posterior), passes)
        for i, draws in enumerate((now, before))
    )
    totals = np.zeros((3, len(now.X)))
    for (rows, drawn), (_, earlier) in zip(ours, theirs, strict=True):
        a = now.losses(rows, drawn)
        erred = is_wrong(certificates.checked_scores(rows, earlier.scores), now.y[rows]) == 1
        for total, event in zip(
            totals, (np.where(erred, a, 1), a, np.where(erred, 0, a)), strict=True
        ):
            np.add.at(total, rows, event)
    return totals


def groups_of(architecture: Architecture, params: Any) -> tuple[int, ...]:
    """Numbers the leaves that share a prior std: a layer's, or all of a custom network's."""
    leaves = range(len(jax.tree.leaves(params)))
    return tuple(i // 2 if isinstance(architecture, Layers) else 0 for i in leaves)


def grid_index(log_std: float) -> int:
    return max(1, round(_GRID_STEPS * (math.log(_GRID_TOP) - 2 * float(log_std))))


def grid_log_std(j: int) -> np.float32:
    return np.float32((math.log(_GRID_TOP) - j / _GRID_STEPS) / 2)


def _single_draw(posterior: Gaussian, seed: int) -> Any:
    """Returns the one set of weights that this seed draws, in float64."""
    leaves, tree = jax.tree.flatten(posterior.mean)
    ends = np.cumsum([np.size(leaf) for leaf in leaves])
    noise = jax.random.normal(
        certificates.fresh_key(_key(seed, 0), posterior), (ends[-1],), np.float32
    )
    pieces = np.split(np.asarray(noise, np.float64), ends[:-1])
    spreads = jax.tree.leaves(log_stds(posterior))
    drawn = [
        mean + np.exp(np.asarray(log_std, np.float64)) * piece.reshape(np.shape(mean))
        for mean, log_std, piece in zip(leaves, spreads, pieces, strict=True)
    ]
    return jax.tree.unflatten(tree, drawn)


def _key(seed: int, use: int) -> Array:
    return key_of(np.random.SeedSequence(seed, spawn_key=(use,)).generate_state(2))


def _place(grid: tuple[int, ...]) -> dict[str, Any]:
    return {"grid": list(grid)} if grid else {}
