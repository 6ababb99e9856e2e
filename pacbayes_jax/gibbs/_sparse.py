"""Sparse regression, by Gibbs samplers that draw each block exactly and so need no tuning.

Both priors are mixtures of Gaussians whose variances are multiples of sigma^2. Given those
multiples, the weights and sigma integrate out in closed form.
"""

import dataclasses
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.typing import ArrayLike

from pacbayes_jax._checks import InputError, check_choice, check_count, full_precision, is_traced
from pacbayes_jax.gibbs import _inputs
from pacbayes_jax.gibbs._chains import Chains, Schedule, Step, run, schedule
from pacbayes_jax.risks.internal import all_finite

_SIZE_ODDS = 0.8  # the prior chance of k + 1 columns, over that of k
_MAX_SIZE = 20
_PRIOR_SCALE = 12  # a smaller one misses weights near the noise; a larger one blurs big weights


class _Problem(NamedTuple):
    """A tempered regression. What is None is to be sampled, or has a default.

    X and y are multiplied by sqrt(eta). That tempers the likelihood, except for its factor
    sigma^-n, whose exponent is `rows`.
    """

    X: Array
    y: Array
    rows: Array  # eta n
    sigma: Array | None
    ratio: Array | None  # (sigma_prior / sigma)^2

    def draw_sigma(self, key: Array, squares: Array) -> Array:
        """Returns sigma, or a draw under the prior 1 / sigma, given the whitened y's `squares`."""
        if self.sigma is not None:
            return self.sigma
        return jnp.sqrt(squares / jax.random.chisquare(key, self.rows, dtype=squares.dtype))


def sparse_regression(
    features: ArrayLike,
    y: ArrayLike,
    *,
    key: Array,
    prior: Literal["subsets", "heavy-tailed"] = "subsets",
    sigma: ArrayLike | None = None,
    sigma_prior: ArrayLike | None = None,
    eta: ArrayLike = 1.0,
    max_size: int | None = None,
    chains: int = 4,
    warmup: int = 200,
    steps: int = 500,
) -> Chains:
    """Returns draws of w in y = features.w + N(0, sigma^2), under a prior that favours sparse w.

    The chains' `mean` is the exponentially weighted aggregate for the squared loss, at
    lam = eta n / (2 sigma^2). There may be far more columns than rows. Both priors treat the
    columns alike, so put them on one scale, and centre them and y in place of an intercept.

    - "subsets": k columns with a chance proportional to 0.8^k, chosen uniformly, have weights from
      N(0, sigma_prior^2), and the rest have none.
    - "heavy-tailed": each weight has a density proportional to 1 / (sigma_prior^2 + w^2)^2. With
      the true sigma and eta <= 1/2, the aggregate meets `pb.bounds.aggregation_expected`
      (Dalalyan and Tsybakov 2008).

    Args:
        features: One row for each example.
        y: The targets.
        key: The source of randomness.
        prior: One of the above.
        sigma: The noise's standard deviation. By default it is sampled too.
        sigma_prior: The prior's scale. It needs `sigma`. By default it is sampled for "subsets",
            and 12 sigma / |features|, in the Frobenius norm, for "heavy-tailed".
        eta: The power of the likelihood.
        max_size: For "subsets", the most columns in a model. By default 20.
        chains: How many chains.
        warmup: How many sweeps each discards.
        steps: How many it keeps.

    >>> rng = np.random.default_rng(0)
    >>> features = rng.normal(size=(20, 40))
    >>> y = 3 * features[:, 7] + 0.1 * rng.normal(size=20)
    >>> key = jax.random.key(0)
    >>> draws = sparse_regression(features, y, key=key, prior="heavy-tailed", sigma=0.1)
    >>> mean = np.asarray(draws.mean)
    >>> print(np.flatnonzero(abs(mean) > 0.5), f"{mean[7]:.0f}")
    [7] 3
    """
    check_choice("prior", prior, ("subsets", "heavy-tailed"))
    plan = schedule(key, chains, warmup, steps)
    problem = _problem(*_inputs.table(features, y), sigma, sigma_prior, eta)
    if prior == "heavy-tailed":
        if max_size is not None:
            raise InputError(f"max_size={max_size} is for prior='subsets'. Leave it out.")
        draws = _heavy_tailed(plan, problem, key)
    else:
        slots = _MAX_SIZE if max_size is None else check_count("max_size", max_size)
        draws = _subsets(plan, min(slots, problem.X.shape[1]), problem, key)
    if not is_traced(draws) and np.any(draws._non_finite):
        raise InputError(
            f"The log density was not finite in {problem.y.dtype}. Put the features and y on a "
            "scale near 1, pass sigma= if there is no noise, or work under jax.enable_x64."
        )
    return draws


def _problem(features: Any, y: Any, sigma: Any, sigma_prior: Any, eta: Any) -> _Problem:
    for name, values in (("features", features), ("y", y)):
        if not is_traced(values) and not values.any():
            raise InputError(f"{name} is 0 throughout, so there is nothing to fit.")
    dtype, eta = _inputs.float_type(features, y), _inputs.positive("eta", eta)
    ratio = None
    if sigma is not None:
        sigma = jnp.asarray(_inputs.positive("sigma", sigma), dtype)
    if sigma_prior is not None:
        if sigma is None:
            raise InputError(f"sigma_prior={sigma_prior} needs sigma too. Pass both, or neither.")
        ratio = ((_inputs.positive("sigma_prior", sigma_prior) / sigma) ** 2).astype(dtype)
    root = jnp.asarray(eta**0.5, dtype)
    X, y = _inputs.on_device("features", features, dtype), _inputs.on_device("y", y, dtype)
    return _Problem(root * X, root * y, root**2 * len(y), sigma, ratio)


@jax.jit(static_argnums=0)
@full_precision()
def _heavy_tailed(plan: Schedule, problem: _Problem, key: Array) -> Chains:
    """Returns the chains. Each weight's prior is N(0, sigma^2 v), with v = ratio / chi^2(3)."""
    X, y, (n, d) = problem.X, problem.y, problem.X.shape
    default = _PRIOR_SCALE**2 * problem.rows / (n * jnp.sum(X**2))
    ratio = default if problem.ratio is None else problem.ratio
    unexplained = jnp.zeros_like(y[0])
    if n > d:  # QR reduces the table to d rows with the same likelihood for the weights
        q, X = jnp.linalg.qr(X)
        unexplained, y = jnp.sum((y - q @ (y @ q)) ** 2), y @ q
    eye = jnp.eye(len(y), dtype=y.dtype)

    def advance(key: Array, v: Array, t: Array) -> tuple[Array, Step]:
        sigma_key, noise_key, v_key = jax.random.split(key, 3)
        # R'R = I + X V X'. Forming that matrix would lose the I in float32 once the noise is small.
        std = jnp.sqrt(v)
        q, r = jnp.linalg.qr(jnp.concatenate([std[:, None] * X.T, eye]))
        white = solve_triangular(r, y, trans="T")
        sigma = problem.draw_sigma(sigma_key, white @ white + unexplained)
        # Draws from the prior, then corrects by the data (Bhattacharya, Chakraborty, Mallick 2016).
        noise = jax.random.normal(noise_key, (d + len(y),), y.dtype)
        w = std * (noise[:d] + q[:d] @ (white / sigma - noise @ q))
        v = (ratio + w**2) / (2 * jax.random.exponential(v_key, (2, d), y.dtype).sum(axis=0))
        return v, Step(sigma * w, jnp.bool_(True), ~all_finite(w))

    return run(lambda _: jnp.full(d, ratio), advance, key, plan)


@jax.jit(static_argnums=(0, 1))
@full_precision()
def _subsets(plan: Schedule, slots: int, problem: _Problem, key: Array) -> Chains:
    """Returns the chains. A model is a row of slots, each with a column's index, or d if empty.

    Drawing one slot from its conditional law adds, drops or swaps a column in one exact move.
    """
    y, d = problem.y, problem.X.shape[1]
    columns = jnp.concatenate([problem.X.T, jnp.zeros_like(y)[None]])
    norms, eye = jnp.sum(columns**2, axis=1), jnp.eye(slots, dtype=y.dtype)
    unit = problem.rows * d / norms.sum()  # the ratio at which a column explains as much as noise

    def ridge(chosen: Array, products: Array, ratio: Array) -> tuple[Array, Array, Array]:
        """Returns the precision's Cholesky factor, the mean and the residual for these columns."""
        factor = jnp.linalg.cholesky(products[:, chosen] + eye / ratio)
        mean = cho_solve((factor, True), columns[chosen] @ y)
        return factor, mean, y - mean @ columns[chosen]

    def redraw(state: Any, slot_and_key: Any) -> tuple[Any, Array]:
        (chosen, products, ratio, sigma), (slot, key) = state, slot_and_key
        chosen, products = chosen.at[slot].set(d), products.at[slot].set(0)
        factor, _, residual = ridge(chosen, products, ratio)
        overlap = solve_triangular(factor, eye, lower=True) @ products
        precision = jnp.maximum(norms - jnp.sum(overlap**2, axis=0), 0) + 1 / ratio
        gain = ((columns @ residual / sigma) ** 2 / precision - jnp.log(ratio * precision)) / 2
        # The last factor shares a subset's prior among the ways to arrange it in the slots.
        k = jnp.sum(chosen < d).astype(y.dtype)
        scores = gain + jnp.log(_SIZE_ODDS * (k + 1) / (d - k) / (slots - k))
        scores = scores.at[chosen].set(-jnp.inf).at[d].set(0)
        pick = _draw(key, scores)
        state = chosen.at[slot].set(pick), products.at[slot].set(columns @ columns[pick])
        return (*state, ratio, sigma), ~(scores < jnp.inf).all()

    def advance(key: Array, state: Any, t: Array) -> tuple[Any, Step]:
        slots_key, sigma_key, noise_key, ratio_key = jax.random.split(key, 4)
        sweep = jnp.arange(slots), jax.random.split(slots_key, slots)
        (chosen, products, ratio, _), broken = jax.lax.scan(redraw, state, sweep)
        factor, mean, residual = ridge(chosen, products, ratio)
        sigma = problem.draw_sigma(sigma_key, residual @ residual + mean @ mean / ratio)
        noise = jax.random.normal(noise_key, (slots,), y.dtype)
        w = jnp.where(chosen < d, mean + sigma * solve_triangular(factor.T, noise), 0)
        if problem.ratio is None:
            # Its prior is `unit` over a chi-square with 1 degree, which makes a weight Cauchy.
            squares = jax.random.normal(ratio_key, (slots + 1,), y.dtype) ** 2
            chi_square = jnp.sum(squares, where=jnp.append(chosen < d, True))
            ratio = (unit + jnp.sum((w / sigma) ** 2)) / chi_square
        weights = jnp.zeros(d + 1, y.dtype).at[chosen].set(w)[:d]
        report = Step(weights, jnp.bool_(True), broken.any() | ~all_finite(w))
        return (chosen, products, ratio, sigma), report

    start = (
        jnp.full(slots, d, jnp.int32),
        jnp.zeros((slots, d + 1), y.dtype),
        unit if problem.ratio is None else problem.ratio,
        jnp.sqrt(y @ y / problem.rows) if problem.sigma is None else problem.sigma,
    )
    draws = run(lambda _: start, advance, key, plan)
    # Every move is exact, so a chain stays on the empty model only if the posterior is there.
    return dataclasses.replace(draws, _may_stay=True)


def _draw(key: Array, scores: Array) -> Array:
    """Returns an index drawn in proportion to exp(scores).

    It takes one random number, where jax.random.categorical takes one for each score.
    """
    totals = jnp.cumsum(jnp.exp(scores - scores.max()))
    level = totals[-1] * (1 - jax.random.uniform(key, dtype=scores.dtype))
    # The second test keeps rounding in the sums from picking a column that is already in.
    return jnp.argmax((totals >= level) & (scores > -jnp.inf)).astype(jnp.int32)
