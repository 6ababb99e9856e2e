"""A network's certificate, from its parts and its rows. Fitting and verifying both end here."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from pacbayes_jax._checks import Indices
from pacbayes_jax.architectures._layers import log_stds
from pacbayes_jax.bounds._formula import FORMULAS
from pacbayes_jax.bounds._theorems import DEFAULT_THEOREM, THEOREMS
from pacbayes_jax.certificates._certificate import (
    HASHED_SEED,
    INDEPENDENT_ROWS,
    ONE_RUN,
    ZERO_ONE,
    Certificate,
)
from pacbayes_jax.certificates._ledger import Share, divide
from pacbayes_jax.certificates._monte_carlo import (
    DRAWN_IN_JAX,
    OWN_FUNCTIONS,
    Draws,
    checked_scores,
    fresh_key,
    share_out,
)
from pacbayes_jax.gaussians import Gaussian, _layout
from pacbayes_jax.models._network_parts import Parts
from pacbayes_jax.proof._balls import evaluate
from pacbayes_jax.proof._divergences import kl_upper
from pacbayes_jax.proof._draws import (
    grid_share,
    is_wrong,
    log_ratio_upper,
    monte_carlo_upper,
    stage_upper,
    sum_upper,
)
from pacbayes_jax.proof._theorems import holdout_upper, theorem_upper
from pacbayes_jax.risks._network import NetworkZeroOne
from pacbayes_jax.risks._sampled import key_of
from pacbayes_jax.rows._order import shuffle
from pacbayes_jax.rows._seeds import seed_from

_EFFORT = 10  # times that of `certify`, since training took longer still
_EARLY_THRIFT = 8  # an early stage of the recursion gets so many times fewer passes

_RUNS_IN_JAX = "The network runs in JAX in float32, and treats a row alike in any batch."
_CLASSES_READ = "The classes were read off the data, and are taken as known in advance."
_ON_GRID = ", shared by every prior on the variance grid"


@dataclasses.dataclass(frozen=True)
class Plan:
    """The proof's settings."""

    seed: int  # the user's
    delta: float
    passes: int | None
    declared: bool  # whether the caller listed the classes
    format: int = 1  # of files when it was fitted. Its proof follows that format's rules

    def seed_for(self, data: str) -> int:
        """What orders the rows with this digest, and makes the draws."""
        return self.seed if self.format == 1 else seed_from(self.seed, [data])


def prove(
    parts: Parts, plan: Plan, seed: int, X: NDArray[Any], y: Indices
) -> tuple[Certificate, Plan]:
    """The certificate, and the plan with its passes filled in. `seed` is from `plan.seed_for`."""
    order = shuffle(len(y), seed, None).rows[parts.starts[0] :]
    # From here on, rows and starts count from the first scored row.
    X, y, starts = X[order], y[order], [start - parts.starts[0] for start in parts.starts]
    last = X[starts[-1] :], y[starts[-1] :]
    tested = parts.gaussians[-2].mean if parts.gaussians else parts.weights
    holdout, errors = holdout_upper(_errors(parts, tested, *last), plan.delta, zero_one=True)
    if not parts.gaussians:
        name = "clopper_pearson_upper"
        found = _fields(name, holdout, errors, 0.0, [Share(f"the theorem {name}", plan.delta)])
    elif parts.weights is not None:
        found = _one_draw(parts, plan, *last)
    else:
        inputs = parts.inputs(X)
        passes = plan.passes or parts.draws(-1, inputs, y, starts[-1]).default_passes(_EFFORT)
        plan = dataclasses.replace(plan, passes=passes)
        found = _stages(parts, plan, seed, passes, inputs, y, starts)
    certificate = Certificate(
        delta=plan.delta,
        predictor="gibbs" if parts.weights is None else "deterministic",
        loss=ZERO_ONE,
        n=len(last[1]),
        assumptions=tuple(_assumptions(parts, plan)),
        mean_predictor_bound=None if parts.weights is None else found["bound"],
        holdout_bound=holdout,
        **found,
    )
    return certificate, plan


def single_draw(posterior: Gaussian, seed: int) -> Any:
    """The one set of weights that this seed draws, in float64."""
    leaves, tree = jax.tree.flatten(posterior.mean)
    ends = np.cumsum([np.size(leaf) for leaf in leaves])
    noise = jax.random.normal(fresh_key(_key(seed, 0), posterior), (ends[-1],), np.float32)
    pieces = np.split(np.asarray(noise, np.float64), ends[:-1])
    spreads = jax.tree.leaves(log_stds(posterior))
    drawn = [
        mean + np.exp(np.asarray(log_std, np.float64)) * piece.reshape(np.shape(mean))
        for mean, log_std, piece in zip(leaves, spreads, pieces, strict=True)
    ]
    return jax.tree.unflatten(tree, drawn)


def _one_draw(parts: Parts, plan: Plan, X: NDArray[Any], y: Indices) -> dict[str, Any]:
    prior, posterior = parts.gaussians[-2:]
    # A later stage's prior never saw the scored rows, wherever the first one lay on the grid.
    grid = parts.grid if len(parts.starts) == 1 else ()
    errors = _errors(parts, parts.weights, X, y)
    risk = holdout_upper(errors, plan.delta, zero_one=True)[1]
    log_ratio = log_ratio_upper(_layout.flatten(parts.weights, np), posterior, prior)
    known = {"risk": risk, "log_ratio": log_ratio, "n": len(y)}
    bound = evaluate(FORMULAS["disintegrated"], known | {"delta": grid_share(plan.delta, grid)})
    share = Share(f"the theorem disintegrated{_ON_GRID * bool(grid)}", plan.delta)
    kl = kl_upper(posterior, prior)
    return _fields("disintegrated", bound, risk, kl, [share], log_ratio=log_ratio, **_place(grid))


def _stages(
    parts: Parts,
    plan: Plan,
    seed: int,
    passes: int,
    inputs: NDArray[Any],
    y: Indices,
    starts: list[int],
) -> dict[str, Any]:
    """The first stage is an ordinary bound. Each later one is a step of recursive PAC-Bayes."""
    stages = len(starts)
    delta, delta_mc = share_out(plan.delta, None)
    each, each_mc = divide(delta, stages), divide(delta_mc, 3 * stages - 2)
    turns = [max(1, passes // _EARLY_THRIFT)] * (stages - 1) + [passes]

    name, given = (DEFAULT_THEOREM, {}) if parts.lam is None else ("catoni", {"lam": parts.lam})
    first = parts.draws(1, inputs, y).estimate(_key(seed, 1), turns[0], each_mc)
    risk, kl = first.upper, kl_upper(parts.gaussians[1], parts.gaussians[0])
    known = {"risk": risk, "kl": kl, "n": len(y), "delta": grid_share(each, parts.grid)}
    bound = halves = theorem_upper(THEOREMS[name], known | given)
    ledger = [Share(f"the theorem {name}{_ON_GRID * bool(parts.grid)}", each), *first.ledger]
    if stages == 1:
        return _fields(
            name, bound, risk, kl, ledger, **given, **_place(parts.grid), **first.parameters
        )

    ledger, gammas = [Share(f"stage 1: {share.purpose}", share.delta) for share in ledger], []
    for stage, start in enumerate(starts[1:], 2):
        now, before = (parts.draws(t, inputs, y, start) for t in (stage, stage - 1))
        f, measured = frequencies(now, before, _key(seed, stage), turns[stage - 1], each_mc)
        risk, kl = f[1], kl_upper(now.posterior, before.posterior)
        setting = {"n_val": len(now.rows), "delta": delta, "stages": stages}
        # The bound is linear in gamma, and holds for every gamma at once.
        bound, gamma = min((stage_upper(f, kl, bound, g, **setting), g) for g in (0.0, 1.0))
        halves = stage_upper(f, kl, halves, 0.5, **setting)
        gammas.append(gamma)
        draws = f"{len(now.rows) * turns[stage - 1]:,} pairs of draws"
        ledger += [
            Share(f"stage {stage}: the theorem recursive_step", each),
            Share(f"stage {stage}: Monte Carlo: three frequencies, from {draws}", 3 * each_mc),
        ]
    extras = {"gammas": gammas, "bound_at_gamma_half": halves, "passes": passes}
    if plan.format > 1:
        extras["mc_risk"] = measured[1]
    return _fields("recursive_step", bound, risk, kl, ledger, **extras, **_place(parts.grid))


def frequencies(
    now: Draws, before: Draws, key: Array, passes: int, delta: float
) -> tuple[list[float], list[float]]:
    """How often loss - gamma (the last stage's) reaches 0, 1 - gamma and 1: at most, and as drawn.

    Two of them fall as the last stage's loss rises, so an upper bound on that loss would not do.
    It is drawn instead, in full and independently.
    """
    ours, theirs = (
        draws.blocks(fresh_key(jax.random.fold_in(key, i), now.posterior), passes)
        for i, draws in enumerate((now, before))
    )
    sums = []
    for (rows, drawn), (_, earlier) in zip(ours, theirs, strict=True):
        a = now.losses(rows, drawn)
        erred = is_wrong(checked_scores(rows, earlier.scores), now.y[rows]) == 1
        sums.append([sum_upper(f) for f in (np.where(erred, a, 1), a, np.where(erred, 0, a))])
    count = passes * len(now.rows)
    found = [monte_carlo_upper(each, count, delta) for each in zip(*sums, strict=True)]
    return [upper for upper, _ in found], [mean for _, mean in found]


def _errors(parts: Parts, weights: Any, X: NDArray[Any], y: Indices) -> Any:
    return is_wrong(parts.scores(weights, X), y)


def _key(seed: int, use: int) -> Array:
    return key_of(np.random.SeedSequence(seed, spawn_key=(use,)).generate_state(2))


def _place(grid: tuple[int, ...]) -> dict[str, Any]:
    return {"grid": list(grid)} if grid else {}


def _fields(
    theorem: str, bound: float, risk: float, kl: float, ledger: list[Share], **parameters: Any
) -> dict[str, Any]:
    named = {"theorem": theorem, "parameters": parameters, "ledger": tuple(ledger)}
    return named | {"bound": min(1.0, bound), "empirical_risk": risk, "kl": kl}


def _assumptions(parts: Parts, plan: Plan) -> Iterator[str]:
    yield INDEPENDENT_ROWS
    yield "The architecture, the settings and any scaling of X were fixed without the scored rows."
    if not plan.declared:
        yield _CLASSES_READ
    if NetworkZeroOne(parts.architecture)._runs_callers_code:
        yield OWN_FUNCTIONS
        yield "The caller's initial weights do not depend on the scored rows either."
    yield DRAWN_IN_JAX if parts.gaussians else _RUNS_IN_JAX
    if parts.gaussians and parts.weights is not None:
        yield "The probability is over the rows and over the one draw that made this network."
    if plan.format > 1:
        yield HASHED_SEED
    yield ONE_RUN
