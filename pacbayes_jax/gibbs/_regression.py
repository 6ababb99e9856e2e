"""Bayesian linear regression in closed form, and the average of several such models."""

import dataclasses
import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import scipy.linalg
from jax import Array
from jax.typing import ArrayLike

from pacbayes_jax._checks import InputError, full_precision, is_traced
from pacbayes_jax.gaussians import FullGaussian, IsotropicGaussian, check_not_narrowed
from pacbayes_jax.gibbs import _inputs
from pacbayes_jax.gibbs._finite import Finite, finite
from pacbayes_jax.risks.internal import check_key


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Regression:
    """A linear model's posterior, as a pytree. `neg_log_evidence` is eta n `risk` + `kl`.

    Attributes:
        posterior: The distribution of the weights.
        prior: Their distribution before the data.
        neg_log_evidence: -ln Z, where Z is the prior mean of the likelihood to the power eta.
        risk: The negative log-likelihood, averaged over the rows and the posterior.
        kl: KL(posterior || prior).
    """

    posterior: FullGaussian
    prior: IsotropicGaussian
    neg_log_evidence: Array
    risk: Array
    kl: Array

    def predict(self, features: ArrayLike, *, key: Array) -> Array:
        """Returns predictions from weights drawn afresh for each row, which `bound` covers."""
        check_key(key)
        mean = self.predict_mean(features)
        parts = self._times(features, self.posterior.scale_tril)
        # Each row is scaled to about 1, so that its squares neither overflow nor underflow.
        size = jax.lax.stop_gradient(jnp.abs(parts).max(axis=1))
        std = size * jnp.linalg.norm(parts / jnp.where(size > 0, size, 1)[:, None], axis=1)
        return mean + std * jax.random.normal(key, mean.shape, mean.dtype)

    def predict_mean(self, features: ArrayLike) -> Array:
        """Returns the predictions of the posterior's mean, which is also its median and mode."""
        return self._times(features, self.posterior.mean)

    def _times(self, features: Any, weights: Array) -> Array:
        check_not_narrowed(self.posterior)
        features = jnp.asarray(checked_features(self, features), self.posterior.mean.dtype)
        # Accelerators would otherwise multiply in fewer bits than a certificate allows for.
        return jnp.dot(features, weights, precision="highest")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Average:
    """A mixture of linear models, as a pytree. Its methods take a list of features, one for each.

    Attributes:
        models: The models.
        weights: Their probabilities. The largest marks the model that the evidence selects.
        prior: Their probabilities before the data.
        neg_log_evidence: -ln Z, where Z is the prior mean of the models' evidences.
        risk: The weighted mean of their risks.
        kl: KL(weights || prior), plus the weighted mean of their KLs.
    """

    models: tuple[Regression, ...]
    weights: Array
    prior: Array
    neg_log_evidence: Array
    risk: Array
    kl: Array
    _log_prior: Array | None = dataclasses.field(default=None, repr=False)

    def predict(self, features: Sequence[ArrayLike], *, key: Array) -> Array:
        """Returns predictions from a model, and its weights, drawn afresh for each row."""
        check_key(key)
        model_key, weights_key = jax.random.split(key)
        each = [model.predict(x, key=weights_key) for model, x in paired(self, features)]
        return self._mixture().predict(jnp.stack(each, axis=1), key=model_key)

    def predict_mean(self, features: Sequence[ArrayLike]) -> Array:
        """Returns the weighted mean of the models' mean predictions."""
        each = [model.predict_mean(x) for model, x in paired(self, features)]
        return jnp.asarray(self._mixture().predict_mean(jnp.stack(each, axis=1)), each[0].dtype)

    def _mixture(self) -> Finite:
        return Finite(self.weights, self.prior, self.risk, self.kl)


def linear_regression(
    features: ArrayLike,
    y: ArrayLike,
    *,
    sigma: ArrayLike,
    sigma_prior: ArrayLike,
    eta: ArrayLike = 1.0,
) -> Regression:
    """Returns the posterior of y = features.w + N(0, sigma^2), with w from N(0, sigma_prior^2 I).

    It is the Gibbs posterior of the negative log-likelihood at lam = eta n (Germain et al. 2016).
    The features are never multiplied by their transpose, which would square their condition
    number. Concrete arguments are solved in float64 whatever their type; traced ones in their own.

    Args:
        features: One row for each example. For an intercept, add a column of ones.
        y: The targets.
        sigma: The noise's standard deviation.
        sigma_prior: The prior's standard deviation, for each weight.
        eta: The power of the likelihood. 1 is Bayes' rule, and less trusts the model less.

    >>> features, y = [[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]], [0.5, 1.0, 2.5]
    >>> model = linear_regression(features, y, sigma=0.5, sigma_prior=2.0)
    >>> print(f"{model.neg_log_evidence:.4f} = 3 x {model.risk:.4f} + {model.kl:.4f}")
    4.8564 = 3 x 0.6579 + 2.8829
    """
    features, y = _inputs.table(features, y)
    settings = [
        _inputs.positive(name, value)
        for name, value in (("sigma", sigma), ("sigma_prior", sigma_prior), ("eta", eta))
    ]
    dtype = _inputs.float_type(features, y)
    prior = IsotropicGaussian(np.zeros(features.shape[1], dtype), settings[1])
    if is_traced(features, y, settings):
        parts = _traced_solve(*(jnp.asarray(x, dtype) for x in (features, y, *settings)))
    else:
        with np.errstate(all="ignore"):
            parts = _solve(np, *(np.asarray(x, np.float64) for x in (features, y, *settings)))
        if not all((np.abs(part) <= jnp.finfo(dtype).max).all() for part in parts):
            raise InputError(
                f"The posterior overflows {dtype} at sigma={sigma} and sigma_prior={sigma_prior}. "
                "Rescale the features and y."
            )
    mean, factor, *numbers = (jnp.asarray(part, dtype) for part in parts)
    return Regression(FullGaussian(mean, factor), prior, *numbers)


def model_average(models: Sequence[Regression], *, prior: ArrayLike | None = None) -> Average:
    """Returns the mixture of these models that weights each by its evidence.

    This is the hierarchical Bayes posterior. Its evidence bound is never worse than that of
    selecting one model (Germain et al. 2016).

    Args:
        models: From `linear_regression`, with the same `y` and `eta`.
        prior: Each model's weight before the data. By default, uniform.

    >>> x = np.linspace(-1, 1, 20)
    >>> polynomials = [np.vander(x, degree + 1) for degree in (1, 2, 3)]
    >>> models = [linear_regression(f, x**2, sigma=0.1, sigma_prior=1.0) for f in polynomials]
    >>> print(np.asarray(model_average(models).weights).round(2))
    [0.   0.89 0.11]
    """
    is_list = isinstance(models, Sequence) and len(models) > 0
    if not is_list or not all(isinstance(model, Regression) for model in models):
        raise InputError(
            f"models must be a list of results of linear_regression, got {models!r:.60}."
        )
    evidences, risks, kls = jnp.asarray([(m.neg_log_evidence, m.risk, m.kl) for m in models]).T
    mixture = finite(evidences, lam=1.0, prior=prior)
    weights = mixture.weights
    with full_precision():
        totals = mixture.risk + mixture.kl, weights @ risks, mixture.kl + weights @ kls
    return Average(tuple(models), weights, mixture.prior, *totals, mixture._log_prior)


def checked_features(model: Regression, features: Any) -> Any:
    features = _inputs.checked("features", features, "rows", "columns")
    if features.shape[1:] != model.posterior.mean.shape:
        raise InputError(
            f"features has {features.shape[1]} columns, but the model's weights have the shape "
            f"{model.posterior.mean.shape}. Build them as for fitting."
        )
    return features


def paired(average: Average, features: Any) -> list[tuple[Regression, Any]]:
    """Returns each model with its own features, which must all have the same rows."""
    if not isinstance(features, Sequence) or len(features) != len(average.models):
        raise InputError(
            f"features must be a list of {len(average.models)} arrays, one for each model; got "
            f"{features!r:.60}."
        )
    pairs = [(m, checked_features(m, x)) for m, x in zip(average.models, features, strict=True)]
    if len(sizes := {len(x) for _, x in pairs}) > 1:
        raise InputError(f"features have {sorted(sizes)} rows. Give every model the same rows.")
    return pairs


def _solve(
    xp: ModuleType, features: Any, y: Any, sigma: Any, sigma_prior: Any, eta: Any
) -> tuple[Any, ...]:
    """Returns the mean, the covariance's factor, -ln Z, the risk and the KL, in NumPy or in JAX.

    The prior enters as d more rows of a least-squares problem. If that matrix is QR, the precision
    is R'R, and the traces in the risk and in the KL are sums of squares of Q.
    """
    n, d = features.shape
    eye, root = xp.eye(d, dtype=y.dtype), xp.sqrt(eta) / sigma
    # With the columns reversed, the inverse of R is a lower factor of the covariance.
    q, r = xp.linalg.qr(xp.concatenate([root * features[:, ::-1], eye / sigma_prior]))
    signs = xp.sign(xp.diagonal(r))
    q, r = q * signs[None], r * signs[:, None]
    projection = (root * y) @ q[:n]
    linalg = scipy.linalg if xp is np else jax.scipy.linalg
    solved = linalg.solve_triangular(r, xp.column_stack([projection, eye]), check_finite=False)
    misfit = xp.sum((root * y - q[:n] @ projection) ** 2) / 2
    size = xp.sum((q[n:] @ projection) ** 2) / 2
    shrinkage = xp.sum(xp.log(xp.diagonal(r) * sigma_prior))
    constant = math.log(2 * math.pi) / 2 + xp.log(sigma)
    spread = xp.sum(q[:n] ** 2) / 2
    return (
        solved[::-1, 0],
        solved[::-1, :0:-1],
        eta * n * constant + misfit + size + shrinkage,
        constant + (misfit + spread) / (eta * n),
        xp.maximum(size + shrinkage - spread, 0),
    )


@jax.jit
@full_precision()
def _traced_solve(*arguments: Array) -> tuple[Array, ...]:
    return _solve(jnp, *arguments)
