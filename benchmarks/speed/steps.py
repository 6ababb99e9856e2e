"""One step on 60000 x 784 in float32, beside the machine's own limits."""

import jax
import jax.numpy as jnp
import numpy as np
from common import Result, elsewhere, medians
from jax.scipy.special import ndtr
from scipy import special

import pacbayes_jax as pb

N, D, CLASSES = 60_000, 784, 10
RISK = pb.risks.linear_zero_one()


def rows(classes):
    rng = np.random.default_rng(0)
    return jax.device_put((rng.random((N, D), np.float32), rng.integers(classes, size=N)))


def diagonal(options):
    X, y = rows(2)
    prior = pb.DiagonalGaussian(jnp.zeros(D), 1.0)
    posterior = pb.DiagonalGaussian(np.random.default_rng(1).normal(size=D), 1.0)

    def plain(posterior, X, y):
        z = (2 * y - 1) * (X @ posterior.mean) / jnp.sqrt(X**2 @ posterior.std**2)
        return ndtr(-z).mean() + pb.kl(posterior, prior) / N

    host, signs = np.asarray(X), np.asarray(2 * y - 1, np.float32)
    squares, mean, variance = host**2, np.asarray(posterior.mean), np.asarray(posterior.std**2)

    def by_hand():
        std = np.sqrt(squares @ variance)
        z = signs * (host @ mean) / std
        slope = np.exp(-z * z / 2) / np.float32(np.sqrt(2 * np.pi) * N) / std
        by_mean, by_log_std = -(slope * signs) @ host, variance * ((slope * z / std) @ squares)
        return special.ndtr(-z).mean(), by_mean + mean / N, by_log_std + (variance - 1) / N

    ours, theirs = (
        jax.jit(jax.value_and_grad(f)) for f in (pb.objective(RISK, prior, n=N, lam=N), plain)
    )
    expected = by_hand()[1]
    for fn in (ours, theirs):
        found = fn(posterior, X, y)[1].mean
        np.testing.assert_allclose(found, expected, atol=1e-2 * np.abs(expected).max())
    product = jax.jit(jnp.matmul)
    times = medians(
        {
            "ours": lambda: ours(posterior, X, y),
            "product": lambda: product(X, posterior.mean),
            "plain JAX": lambda: theirs(posterior, X, y),
        },
        turns=10,
        burst=5,
    )
    # Last and alone, because BLAS's threads spin for a while after each call.
    times |= medians({"NumPy and SciPy": by_hand}, turns=1, burst=30)
    if options.torch:
        times["PyTorch"] = elsewhere(options.torch, "pytorch.py", "step", N, D)
    step, product = times.pop("ours"), times.pop("product")
    detail = f"{1e3 * step:.1f} ms against {1e3 * product:.1f} ms"
    yield Result("diagonal step, over one matrix-vector product", step / product, detail, 3, False)
    on_cpu = jax.default_backend() == "cpu"
    detail = f"of {X.nbytes / product / 1e9:.0f} GB/s, counting one read of X"
    yield Result(
        "diagonal step, share of bandwidth", product / step, detail, None if on_cpu else 0.7
    )
    for name, taken in times.items():
        target = 4 if name == "PyTorch" else None
        yield Result(
            f"diagonal step, faster than {name}", taken / step, f"{1e3 * taken:.1f} ms", target
        )


def products(options):
    """A step is credited with its products with X alone: two for the means, two for the spreads."""
    square, product = jnp.ones((3072, 3072)), jax.jit(jnp.matmul)
    contenders, work = {"peak": lambda: product(square, square)}, {"peak": 2 * 3072**3}
    for name, classes, full in (
        ("full-covariance iteration", 2, True),
        ("ten-class step, full covariance", CLASSES, True),
        ("ten-class step, diagonal", CLASSES, False),
    ):
        outputs = classes if classes > 2 else 1
        prior = pb.DiagonalGaussian(jnp.zeros((D, classes) if classes > 2 else D), 1.0)
        start = pb.FullGaussian(prior.mean, jnp.eye(D)) if full else prior
        objective, data = pb.objective(RISK, prior, n=N), rows(classes)
        state = pb.training.init(objective, start, *data)
        contenders[name] = lambda a=(objective, state, *data): jax.jit(pb.training.step)(*a)
        work[name] = 4 * N * D * (outputs + (D if full else outputs))
    times = medians(contenders, turns=2, burst=2)
    peak = work["peak"] / times.pop("peak")
    for name, taken in times.items():
        detail = f"{1e3 * taken:.0f} ms; the rate is {peak / 1e9:.0f} GFLOP/s"
        yield Result(f"{name}, share of the product rate", work[name] / taken / peak, detail, 0.6)
