"""Metropolis-Hastings and Langevin samplers, on blackjax's kernels."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from pacbayes_jax._checks import InputError, check_choice, check_count, full_precision
from pacbayes_jax._errors import import_extra
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.gibbs import _inputs
from pacbayes_jax.gibbs._chains import Chains, Schedule, Step, checked_chains, run, schedule
from pacbayes_jax.gibbs._target import (
    LogDensity,
    Target,
    as_arrays,
    as_floats,
    as_pytree,
    one_number,
    promoted,
)
from pacbayes_jax.risks.internal import all_finite

Proposal = tuple[Callable[[Array, Any], Any], Callable[[Any, Any], Array]]

_BEST_ACCEPTANCE = {"metropolis": 0.234, "mala": 0.574}  # in many dimensions
_FIRST_STEP_SIZE = 0.1


class _Method(NamedTuple):
    name: str
    tunes: bool
    batch_size: int | None
    proposal: Proposal | None


def sample(
    log_density: LogDensity,
    start: Gaussian | Any,
    *,
    key: Array,
    method: Literal["metropolis", "mala", "ula", "sgld"] = "mala",
    step_size: ArrayLike | None = None,
    batch_size: int | None = None,
    proposal: Proposal | None = None,
    chains: int = 4,
    warmup: int = 1000,
    steps: int = 1000,
) -> Chains:
    """Returns draws from several Markov chains. It needs blackjax, from the extra "samplers".

    With h the step size and Z standard normal, the methods are:

    - "metropolis": proposes x + h Z, or from `proposal`. Exact, and needs no gradient.
    - "mala": proposes x + h grad ln p(x) + sqrt(2h) Z. Exact.
    - "ula": always takes that step. Biased: N(0, s^2) gets the variance s^2 / (1 - h / (2 s^2)).
    - "sgld": "ula" with the gradient from a minibatch. More biased, but cheap at any n.

    Args:
        log_density: A `target`, or any function of the parameters, up to a constant.
        start: Parameters, at which every chain starts. Or a Gaussian, from which each chain draws
            its own start, so that R-hat is likelier to show chains that have not mixed.
        key: The source of randomness.
        method: One of the above.
        step_size: h. The exact methods tune it during the warm-up unless it is given.
        batch_size: For "sgld", how many rows of the `target` to draw for each step.
        proposal: For "metropolis", two functions: `draw(key, current)`, and
            `log_q(proposed, current)`. With them the parameters may be integers.
        chains: How many chains.
        warmup: How many steps each discards.
        steps: How many it keeps.

    >>> draws = sample(lambda w: -((w - 3) ** 2) / 2, 0.0, key=jax.random.key(0))
    >>> print(f"{draws.mean:.0f}", draws.samples.shape, draws.problems)
    3 (4, 1000) ()
    """
    check_choice("method", method, ("metropolis", "mala", "ula", "sgld"))
    plan, density = schedule(key, chains, warmup, steps), as_pytree(log_density)
    _check_options(density, method, step_size, batch_size, proposal)
    if not isinstance(start, Gaussian):
        start = (as_floats if proposal is None else as_arrays)("start", start)
    size = _inputs.positive("step_size", _FIRST_STEP_SIZE if step_size is None else step_size)
    blackjax = import_extra("blackjax", "samplers")
    chosen = _Method(method, step_size is None and proposal is None, batch_size, proposal)
    return checked_chains(_sample(blackjax, chosen, plan, density, start, size, key))


def _check_options(
    density: Any, method: str, step_size: Any, batch_size: Any, proposal: Any
) -> None:
    if step_size is None and method not in _BEST_ACCEPTANCE:
        raise InputError(
            f"method={method!r} rejects nothing, so it cannot tune itself. Pass step_size=, well "
            "below the posterior's least variance."
        )
    if method == "sgld":
        if not isinstance(density, Target):
            raise InputError(
                "method='sgld' draws rows, so log_density must come from pb.gibbs.target or "
                f"pb.gibbs.tempered; got {type(density).__name__}."
            )
        check_count("batch_size", batch_size)
    elif batch_size is not None:
        raise InputError(f"batch_size is for method='sgld', got method={method!r}. Leave it out.")
    if proposal is not None:
        if method != "metropolis" or step_size is not None:
            raise InputError(
                f"proposal is for method='metropolis' with no step_size, got method={method!r} and "
                f"step_size={step_size}."
            )
        if not (isinstance(proposal, tuple) and [callable(f) for f in proposal] == [True, True]):
            raise InputError(
                f"proposal must be a tuple of two functions, (draw, log_q); got {proposal!r}."
            )


@jax.jit(static_argnums=(0, 1, 2))
@full_precision()
def _sample(
    blackjax: Any, method: _Method, plan: Schedule, density: Any, start: Any, size: Any, key: Array
) -> Chains:
    def first_position(key: Array) -> Any:
        return promoted(density, start.sample(key) if isinstance(start, Gaussian) else start)

    # blackjax draws its noise in JAX's default float, so its moves need the position in that type.
    like, dtype = jax.eval_shape(first_position, key), jnp.result_type(float)
    step_size = jnp.asarray(size, dtype)

    def to_blackjax(position: Any) -> Any:
        return position if method.proposal else optax.tree.cast(position, dtype)

    def to_caller(position: Any) -> Any:
        return optax.tree.cast_like(position, like)

    def log_density(position: Any, rows: Any = None) -> Array:
        params = to_caller(position)
        return one_number(density(params) if rows is None else density._on_rows(params, rows))

    def unadjusted(key: Array, position: Any, t: Array) -> tuple[Any, Step]:
        rows_key, noise_key = jax.random.split(key)
        rows = None
        if method.batch_size is not None:
            rows = jax.random.randint(rows_key, (method.batch_size,), 0, len(density._X))
        value, gradient = jax.value_and_grad(log_density)(position, rows)
        diffuse = blackjax.sgmcmc.diffusions.overdamped_langevin()
        position = diffuse(noise_key, position, gradient, step_size)
        return position, Step(to_caller(position), jnp.bool_(True), ~all_finite(value, position))

    if method.name not in _BEST_ACCEPTANCE:
        return run(lambda key: to_blackjax(first_position(key)), unadjusted, key, plan)
    kernel = functools.partial(_kernel, blackjax, method, log_density)

    def init(key: Array) -> Any:
        state = kernel(step_size).init(to_blackjax(first_position(key)))
        return state, step_size, ~jnp.isfinite(state.logdensity)

    def adjusted(key: Array, carry: Any, t: Array) -> tuple[Any, Step]:
        old, size, bad_start = carry
        new, info = kernel(size).step(key, old)
        broken = jnp.isposinf(new.logdensity)
        state = optax.tree.where(broken, old, new)
        if method.tunes:
            # Only during the warm-up: a step that kept adapting would not be exact.
            miss = jnp.where(broken, 0, info.acceptance_rate) - _BEST_ACCEPTANCE[method.name]
            change = jnp.where(t < plan.warmup, 2 * miss / (t + 1) ** 0.6, 0)
            size *= jnp.exp(change).astype(dtype)
        report = Step(to_caller(state.position), info.is_accepted & ~broken, broken | bad_start)
        return (state, size, bad_start), report

    return run(init, adjusted, key, plan, log_density)


def _kernel(blackjax: Any, method: _Method, log_density: LogDensity, step_size: Array) -> Any:
    """Returns blackjax's `init` and `step` for a method that has an accept step."""
    flagged = functools.partial(_flagged, log_density, with_gradient=method.name == "mala")
    if method.name == "mala":
        return blackjax.mala(flagged, step_size)
    if method.proposal is None:
        return blackjax.additive_step_random_walk.normal_random_walk(flagged, step_size)
    draw, log_q = method.proposal
    return blackjax.rmh(
        flagged,
        lambda key, position: jax.tree.map(_in_type_of, position, draw(key, position)),
        lambda old, new: log_q(new.position, old.position),
    )


def _in_type_of(old: Array, new: Any) -> Array:
    new = jnp.asarray(new)
    if jnp.issubdtype(new.dtype, jnp.floating) and not jnp.issubdtype(old.dtype, jnp.floating):
        raise InputError(
            f"proposal drew {new.dtype} for a parameter that start gives as {old.dtype}. Start "
            "from floats, such as 0.0."
        )
    return new.astype(old.dtype)


def _flagged(density: Any, position: Any, *, with_gradient: bool) -> Array:
    """Returns the log density, or +inf where it is NaN or its gradient is not finite.

    blackjax silently rejects a NaN. It always accepts +inf, which lets us count it and undo it.
    """
    if not with_gradient:
        value = density(position)
        return jnp.where(jnp.isnan(value), jnp.inf, value)
    # blackjax differentiates the result, so the checked gradient is attached as a linear term.
    here = jax.lax.stop_gradient(position)
    value, gradient = jax.value_and_grad(density)(here)
    usable = all_finite(value, gradient)
    gradient = jax.tree.map(lambda leaf: jnp.where(usable, leaf, 0), gradient)
    tangent = optax.tree.vdot(gradient, optax.tree.sub(position, here))
    return jnp.where(usable | jnp.isneginf(value), value, jnp.inf) + tangent
