"""References in mpmath, from a Gaussian's stored leaves. They share no code with the library."""

import jax
import mpmath
import numpy as np

import pacbayes_jax as pb

mp = mpmath.mp.clone()
mp.dps = 90  # 50 digits survive the worst cancellation in the tests

FAMILIES = ("isotropic", "diagonal", "full")


def draw_gaussian(family, rng, d=4, *, dtype=np.float64, std=1.0):
    """A Gaussian whose scales are within 20% of `std`, so that divergences stay finite."""
    mean = (0.4 * rng.normal(size=d)).astype(dtype)
    scales = std * rng.uniform(0.8, 1.2, size=d)
    if family == "isotropic":
        return pb.IsotropicGaussian(mean, scales[0])
    if family == "diagonal":
        return pb.DiagonalGaussian(mean, scales)
    lower = np.tril(0.15 * std * rng.normal(size=(d, d)), -1)
    return pb.FullGaussian(mean, np.diag(scales) + lower)


def matrix(values):
    return mp.matrix(np.asarray(values, np.float64).tolist())


def moments(gaussian):
    """The mean and the covariance of a Gaussian over one vector."""
    gaussian = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), gaussian)
    d = len(gaussian.mean)
    full = isinstance(gaussian, pb.FullGaussian)
    logs = gaussian.log_diagonal if full else np.broadcast_to(gaussian.log_std, d)
    factor = mp.diag([mp.exp(float(log)) for log in logs])
    if full:
        factor += matrix(np.tril(gaussian.lower, -1))
    return matrix(gaussian.mean), factor * factor.T


def _form(vector, square):
    return (vector.T * square * vector)[0]


def kl(posterior, prior):
    (mean, covariance), (mean0, covariance0) = moments(posterior), moments(prior)
    precision0, d = covariance0**-1, mean.rows
    ratio = precision0 * covariance
    trace = sum(ratio[i, i] for i in range(d))
    value = (trace + _form(mean - mean0, precision0) - d - mp.log(mp.det(ratio))) / 2
    return mp.chop(value, 1e-50)


def renyi(posterior, prior, alpha):
    (mean, covariance), (mean0, covariance0) = moments(posterior), moments(prior)
    alpha = mp.mpf(alpha)
    mixture = alpha * covariance0 + (1 - alpha) * covariance
    if any(mp.det(mixture[:k, :k]) <= 0 for k in range(1, mean.rows + 1)):
        return mp.inf
    logs = [mp.log(mp.det(square)) for square in (mixture, covariance, covariance0)]
    spread = (logs[0] - (1 - alpha) * logs[1] - alpha * logs[2]) / (2 * (alpha - 1))
    return mp.chop(alpha / 2 * _form(mean - mean0, mixture**-1) - spread, 1e-50)


def binary_risk(posterior, X, y):
    mean, covariance = moments(posterior)

    def error(row, label):
        x = matrix(row)
        margin, variance = (1 if label else -1) * (x.T * mean)[0], _form(x, covariance)
        return mp.ncdf(-margin / mp.sqrt(variance)) if variance else mp.mpf(int(margin <= 0))

    return sum(map(error, X, y)) / len(X)


def bisect(is_above, low):
    """The point of [low, 1] where `is_above` turns true, from below."""
    low, high = mp.mpf(low), mp.mpf(1)
    for _ in range(170):
        middle = (low + high) / 2
        low, high = (low, middle) if is_above(middle) else (middle, high)
    return low


def kl_inverse(q, c):
    def half(a, b):
        return a * mp.log(a / b) if a else 0

    return bisect(lambda p: half(q, p) + half(1 - q, 1 - p) > c, q)


def default_bound(risk, kl, n, delta):
    xi = sum(mp.binomial(n, k) * k**k * (n - k) ** (n - k) for k in range(n + 1)) / n**n
    return kl_inverse(risk, (kl + mp.log(xi / delta)) / n)


def parameters(theorem, n):
    """What each theorem must be given, at values that suit n rows."""
    return {
        "thiemann": {"lam": 0.6},
        "catoni": {"lam": 0.8 * n},
        "catoni_grid": {"lams": (0.2 * n, 0.8 * n, 3.0 * n)},
        "hoeffding_linear": {"lam": 0.5 * n},
        "alquier": {"lam": 0.5 * n},
        "sub_gamma": {"lam": 0.5 * n},
        "sub_gaussian": {"lam": 0.5 * n},
        "variance_grid": {"j": 3},
    }.get(theorem, {})


def from_leaves(mean, log_scale, lower=None):
    """A Gaussian with exactly these float64 leaves. Unlike a constructor, this compiles nothing."""
    leaves = [np.array(leaf, float) for leaf in (mean, log_scale, lower) if leaf is not None]
    if lower is not None:
        return pb.FullGaussian._of(*leaves)
    return (pb.DiagonalGaussian if leaves[1].ndim else pb.IsotropicGaussian)._of(*leaves)


def assert_above(found, truth, slack):
    """At least the truth, and within `slack` of it: relatively, once the truth is beyond 1."""
    assert truth <= found <= truth + slack * max(1, abs(truth))
