"""Three ways to choose a temperature."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pacbayes_jax import bounds
from pacbayes_jax._checks import InputError, check_count, full_precision, is_traced
from pacbayes_jax.gibbs import _inputs
from pacbayes_jax.gibbs._finite import Finite
from pacbayes_jax.risks.internal import check_key

_STILL_COVERED = (
    "The posterior at this value can still be certified, by a theorem with no lam of its own."
)
_BY_BOUND = (
    "The kl bound holds for all posteriors at once, so this choice is free. For a loss in [0, 1] "
    "and one prior fixed in advance, certify_finite gives the least score, to rounding."
)
_BY_ESTIMATE = (
    "These risks may come from a batch, from draws or from quadrature, so the scores certify "
    f"nothing. {_STILL_COVERED}"
)
_BY_FOLDS = f"Cross-validation estimates a risk, and certifies nothing. {_STILL_COVERED}"
_BY_SAFE_BAYES = f"SafeBayes certifies nothing, and depends on the rows' order. {_STILL_COVERED}"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Temperature:
    """A choice of lam or eta, as a pytree.

    Attributes:
        value: The entry of the grid with the least score; of several, the largest.
        grid: The values that were tried.
        scores: The score of each.
        certifies: Whether the least score is the bound of that posterior's certificate.
        note: The conditions under which it is that bound, or the reason why it is not.
    """

    value: Array
    grid: Array
    scores: Array
    certifies: bool = dataclasses.field(metadata={"static": True})
    note: str = dataclasses.field(metadata={"static": True})


def lam_by_bound(
    fit: Callable[[Array], Any], lams: ArrayLike, *, n: int, delta: float = 0.05
) -> Temperature:
    """Returns the lam whose posterior has the least kl bound, for a loss in [0, 1].

    Args:
        fit: Takes a lam, under vmap, and returns anything with a `risk` and a `kl`: a `Finite`,
            or the history from `pb.train`, of which the last step counts. A history's risk may be
            an estimate, so its score is no bound: pass the chosen posterior to `pb.certify`.
        lams: The values to try.
        n: How many rows the risk was measured on.
        delta: The bound's failure probability.

    >>> from pacbayes_jax.gibbs import finite
    >>> risks = jnp.linspace(0.1, 0.5, 100)
    >>> choice = lam_by_bound(lambda lam: finite(risks, lam=lam), [10, 100, 1e3, 1e4], n=500)
    >>> print(choice.value, f"{choice.scores.min():.3f}", choice.certifies)
    1000.0 0.174 True
    """
    exact = False

    def measure(lam: Array) -> tuple[Array, Array]:
        nonlocal exact
        fitted = fit(lam)
        exact = isinstance(fitted, Finite)
        if not (hasattr(fitted, "risk") and hasattr(fitted, "kl")):
            raise InputError(
                f"fit must return something with a risk and a kl, got {type(fitted).__name__}. "
                "From pb.train, return the history."
            )
        if hasattr(fitted, "neg_log_evidence"):
            raise InputError(
                "fit returned a regression, whose risk is unbounded, so the kl bound does not hold "
                "for it. Use safe_bayes, or keep the eta with the least certify_regression."
            )
        return jnp.ravel(fitted.risk)[-1], jnp.ravel(fitted.kl)[-1]

    grid = _grid("lams", lams)
    scores = bounds.seeger_exact_xi(*jax.vmap(measure)(grid), n=n, delta=delta)
    return _choose(grid, scores, certifies=exact, note=_BY_BOUND if exact else _BY_ESTIMATE)


def lam_by_cross_validation(
    held_out_risk: Callable[[Array, Array, Array], Array],
    lams: ArrayLike,
    *,
    n: int,
    key: Array,
    folds: int = 5,
) -> Temperature:
    """Returns the lam, or the eta, with the least risk on held-out folds.

    Args:
        held_out_risk: Takes `(lam, fit_rows, test_rows)`, under vmap; fits on the rows with the
            first indices, and returns its mean loss on the others.
        lams: The values to try.
        n: How many rows there are. The folds are equal, so n % folds rows are never held out.
        key: Shuffles the rows.
        folds: How many folds.

    >>> from pacbayes_jax.gibbs import finite
    >>> losses = jnp.tile(jnp.array([0.1, 0.2]), (20, 1))
    >>> def held_out_risk(lam, fit_rows, test_rows):
    ...     posterior = finite(losses[fit_rows].mean(axis=0), lam=lam)
    ...     return losses[test_rows].mean(axis=0) @ posterior.weights
    >>> choice = lam_by_cross_validation(held_out_risk, [1, 10], n=20, key=jax.random.key(0))
    >>> print(choice.value, choice.certifies)
    10.0 False
    """
    check_key(key)
    grid, folds = _grid("lams", lams), check_count("folds", folds, at_least=2)
    size = check_count("n", n, at_least=folds) // folds
    order = jax.random.permutation(key, n)

    def score_fold(fold: Array) -> Array:
        rows = jnp.roll(order, -fold * size)
        return jax.vmap(lambda lam: held_out_risk(lam, rows[size:], rows[:size]))(grid)

    scores = jax.lax.map(score_fold, jnp.arange(folds))
    if np.shape(scores) != (folds, len(grid)):
        raise InputError("held_out_risk must return one number. Take the mean over test_rows.")
    return _choose(grid, scores.mean(axis=0), certifies=False, note=_BY_FOLDS)


def safe_bayes(
    features: ArrayLike,
    y: ArrayLike,
    *,
    sigma: ArrayLike,
    sigma_prior: ArrayLike,
    etas: ArrayLike | None = None,
) -> Temperature:
    """Returns the `eta` that SafeBayes picks for `linear_regression` (Grunwald and van Ommen 2017).

    Each row is scored by the negative log-likelihood, averaged over the posterior from the rows
    before it. The score of an eta is the mean of those, and takes O(n d^2) operations.
    The rows are taken in their given order, so shuffle a sorted table first.

    Args:
        features: As in `linear_regression`.
        y: The targets.
        sigma: The noise's standard deviation, under the model.
        sigma_prior: The prior's standard deviation.
        etas: The values to try. By default 1, 1/2, 1/4, ..., 1/1024.

    >>> rng = np.random.default_rng(0)
    >>> features, y = rng.normal(size=(40, 20)), rng.normal(size=40)
    >>> print(safe_bayes(features, y, sigma=0.2, sigma_prior=0.2).value < 1)  # the noise is 1
    True
    """
    features, y = _inputs.table(features, y)
    dtype = _inputs.float_type(features, y)
    grid = _grid("etas", 0.5 ** np.arange(11) if etas is None else etas).astype(dtype)
    scores = _sequential_risks(
        _inputs.on_device("features", features, dtype),
        _inputs.on_device("y", y, dtype),
        jnp.asarray(_inputs.positive("sigma", sigma), dtype),
        jnp.asarray(_inputs.positive("sigma_prior", sigma_prior), dtype),
        grid,
    )
    return _choose(grid, scores, certifies=False, note=_BY_SAFE_BAYES)


@jax.jit
@full_precision()
@functools.partial(jax.vmap, in_axes=(None, None, None, None, 0))
def _sequential_risks(
    features: Array, y: Array, sigma: Array, sigma_prior: Array, eta: Array
) -> Array:
    noise = sigma**2 / eta

    def score_then_learn(state: tuple[Array, Array], row: tuple[Array, Array]) -> Any:
        # Potter's method updates the covariance's square root, so it cannot turn indefinite.
        (mean, root), (x, target) = state, row
        projected, residual = x @ root, target - x @ mean
        variance = projected @ projected
        gain = root @ projected / (variance + noise)
        root -= jnp.outer(gain, projected) / (1 + jnp.sqrt(noise / (variance + noise)))
        return (mean + gain * residual, root), residual**2 + variance

    start = jnp.zeros_like(features[0]), sigma_prior * jnp.eye(features.shape[1], dtype=y.dtype)
    squares = jax.lax.scan(score_then_learn, start, (features, y))[1]
    return math.log(2 * math.pi) / 2 + jnp.log(sigma) + squares.mean() / (2 * sigma**2)


def _grid(name: str, values: Any) -> Array:
    grid = _inputs.checked(name, values, "values")
    if not is_traced(grid) and grid.min() <= 0:
        raise InputError(f"{name} must be positive, got {grid.min()}. Try np.geomspace.")
    return _inputs.on_device(name, grid, _inputs.float_type(grid))


def _choose(grid: Array, scores: Array, *, certifies: bool, note: str) -> Temperature:
    if not is_traced(grid, scores) and np.isnan(scores).any():
        raise InputError(
            f"The score at {grid[np.isnan(scores).argmax()]:g} is NaN. Check the data, or drop "
            "that value from the grid."
        )
    # A traced NaN score makes the minimum NaN, and so the value too.
    value = jnp.nanmax(jnp.where(scores == scores.min(), grid, jnp.nan))
    return Temperature(value, grid, scores, certifies, note)
