"""Builds a Gaussian process from a data-free prior."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from pacbayes_jax import bounds, risks
from pacbayes_jax._checks import Indices, explaining_memory
from pacbayes_jax.bounds.internal import THEOREMS
from pacbayes_jax.fitting._context import Builder, Built, FitContext
from pacbayes_jax.fitting._gaussian import standard_prior
from pacbayes_jax.fitting._task import Task
from pacbayes_jax.gaussians.kernel_grid import GridPoint
from pacbayes_jax.gaussians.process import check_dense
from pacbayes_jax.losses import ZERO_ONE, Loss
from pacbayes_jax.models import BOUND, LOSS, Options, Trace, after_clip, clip_for, needs_clip
from pacbayes_jax.proof import theorem_upper
from pacbayes_jax.routes import (
    Prior,
    ProcessRoute,
    column_widths,
    data_free_prior,
    exponent_shares,
    gibbs_theorem,
    rate_shares,
)
from pacbayes_jax.tables import preview


def with_clip(options: Options, task: Task, rows: Indices) -> Task:
    """Returns the task with a clip from the targets of these rows, if a process needs one."""
    if task.classes is not None or not needs_clip(options):
        return task
    return dataclasses.replace(task, loss=Loss(task.loss.name, clip_for(task.y[rows])))


def process_prior(context: FitContext, exponent: float | None, lam: float | None) -> Prior:
    return dataclasses.replace(standard_prior(context, exponent)[0], candidates=[], lam=lam)


@explaining_memory()
def _build(context: FitContext) -> Built:
    from pacbayes_jax.fitting._search import training_rows  # no other route needs optax
    from pacbayes_jax.training import internal as training

    check_dense(context.table.numbers)
    sample, loss = context.sample, context.target.loss
    budget = after_clip(context.budget, context.options, context.target)
    rows, weights, n = training_rows(sample, 0, len(context.table))
    # The target is in units of the limit, so a new limit compiles nothing.
    risk = risks.linear(ZERO_ONE if sample.class_count else Loss(loss.name, 1))
    rates = rate_shares(sample)
    theorems = {
        "rates": np.array([rate for rate in rates if rate]),
        "shares": np.array([float(share) for share in rates.values()]),
    }

    def task(exponent: float | None, share: float) -> Any:
        features = data_free_prior(context.table, context.target, exponent)[0]
        settings: Any = {"n": 1.0 * n, "delta": budget.delta * share} | theorems
        return training.ProcessTask(
            training.bound_without_prior(risk, theorem=_least_bound, **settings),
            lambda places: features(context.table.take(rows[places])),
            sample.y[rows].astype(np.float64),
            weights,
            column_widths(features, context.table),
            sample.class_count,
            None if sample.class_count else 1.0,
            bar.update,
        )

    with context.bar("Training the process", "steps") as bar:
        shares = exponent_shares(context.table)
        tasks = [task(exponent, float(share)) for exponent, share in shares.items()]
        chosen, posterior, point, path = training.trained_process(tasks)

    exponent = list(shares)[chosen]
    known = {"risk": path[-1, 1], "kl": path[-1, 2] + training.price_of(point), "n": n}
    delta = budget.delta * shares[exponent]
    rate = min(rates, key=lambda rate: _bound_at(rate, known | {"delta": delta * rates[rate]}))
    prior = process_prior(context, exponent, rate and rate * len(sample.order))
    route = ProcessRoute(prior, 0, posterior, point=point)
    note = _note(context, point, exponent, len(posterior.inputs))
    if context.options.predictor == "deterministic":
        route, note = route.derandomised(sample, budget), f"{note} The model is its mean."
    certified, losses = (path[:, :2].clip(0, 1) * float(loss._largest)).T
    curves = {LOSS: losses.tolist(), BOUND: certified.tolist()}
    return Built(
        route, note, Trace("Training the process", "steps", list(range(1, len(path) + 1)), curves)
    )


def _least_bound(risk: Array, kl: Array, *, n: Any, delta: Any, rates: Any, shares: Any) -> Array:
    """Returns the least of the kl bound and Catoni's at each rate, each at its share of delta."""
    kl = kl - jnp.log(shares)
    plain = bounds.seeger_exact_xi(risk, kl[:1], n=n, delta=delta)
    return jnp.append(plain, bounds.catoni(risk, kl[1:], n=n, delta=delta, lam=n * rates)).min()


def _bound_at(rate: float | None, known: dict[str, Any]) -> float:
    theorem = THEOREMS[gibbs_theorem(rate)]
    return theorem_upper(theorem, known | ({} if rate is None else {"lam": rate * known["n"]}))


def _note(context: FitContext, point: GridPoint, exponent: float | None, inducing: int) -> str:
    layout = context.table.layout
    columns = dict(zip((*layout.numeric, *layout.categorical), point.gaps, strict=True))
    used = [name for name, gap in columns.items() if gap is not None]
    count = len({columns[name] for name in used})
    note = "The prior is a Gaussian process, which used no data. Its kernel was picked from a grid "
    note += (
        f"that is paid for, and has {'one lengthscale' if count == 1 else f'{count} lengthscales'}"
    )
    note += " for all the columns" if len(used) == len(columns) else f" for only {preview(used)}"
    note += "" if exponent is None else ", after a logarithm of each number"
    note += (
        f". The model holds {min(inducing, len(context.table)):,} of the rows, as inducing inputs."
    )
    if not context.sample.class_count and needs_clip(context.options):
        note += f" No clip was given, so {context.target.loss.limit:g} was chosen, and paid for."
    return note


PROCESS = Builder(lambda *_: 0, _build)
