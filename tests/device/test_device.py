"""What must hold on any device. `pytest --device` runs these on the GPU or the TPU.

The tolerances allow for an accelerator's products, which may keep only eight bits.
"""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.stats import norm

import pacbayes_jax as pb
from pacbayes_jax import kernel
from pacbayes_jax.cli import _timings, main
from pacbayes_jax.rows._blocks import _BUDGET_BYTES

RISK = pb.risks.linear_zero_one()
_rng = np.random.default_rng(0)
X = _rng.normal(size=(2000, 12))
SCORES = X[:, :3] + 0.3 * _rng.normal(size=(2000, 3))


def test_the_risk_and_its_gradient_match_numpy():
    mean, y = np.linspace(-1, 2, 12), SCORES[:, 0] > 0
    signed = X * (2 * y - 1)[:, None] / np.linalg.norm(X, axis=1, keepdims=True)
    value, slopes = jax.jit(jax.value_and_grad(RISK))(pb.DiagonalGaussian(mean, 1.0), X, y)
    assert_allclose(value, norm.sf(signed @ mean).mean(), rtol=2e-3)
    assert_allclose(slopes.mean, -norm.pdf(signed @ mean) @ signed / len(X), atol=5e-4)


@pytest.mark.parametrize(
    ("classes", "full", "reached"), [(2, False, 0.2), (2, True, 0.2), (3, True, 0.3)]
)
def test_training_reaches_the_bound_that_the_host_then_proves(classes, full, reached):
    y = SCORES[:, 0] > 0 if classes == 2 else SCORES.argmax(axis=1)
    prior = pb.DiagonalGaussian(np.zeros(12 if classes == 2 else (12, classes)), 1.0)
    start = pb.FullGaussian.from_diagonal(prior) if full else prior
    posterior, history = pb.train(pb.objective(RISK, prior, n=len(y)), start, X, y)
    assert posterior.mean.devices() == {jax.devices()[0]}
    bound = pb.certify(RISK, posterior, prior, X, y, prior_data="none").bound
    assert bound == pytest.approx(float(history.objective[-1]), rel=0.01)
    assert bound < reached


@pytest.mark.parametrize(
    ("rows", "columns", "classes", "full", "batch"),
    [(3_000_000, 20, 100, False, 1), (60_000, 784, 10, True, 32), (5_000_000, 100, 1, False, 64)],
)
def test_blocks_keep_to_the_memory_budget(monkeypatch, rows, columns, classes, full, batch):
    """Nothing runs here. On a CPU, the blocks are made as large as an accelerator's."""
    monkeypatch.setenv("PACBAYES_KERNEL", "off")
    monkeypatch.setattr("pacbayes_jax.rows._blocks._BLOCK_ENTRIES", 2**60)

    def posterior(_):
        prior = pb.DiagonalGaussian(jnp.zeros((columns, classes) if classes > 1 else columns), 1.0)
        return pb.FullGaussian.from_diagonal(prior) if full else prior

    posteriors = jax.eval_shape(jax.vmap(posterior), np.arange(batch))
    table = jax.ShapeDtypeStruct((rows, columns), "float32"), jax.ShapeDtypeStruct((rows,), "int32")
    gradient = jax.jit(jax.vmap(jax.grad(RISK), (0, None, None)))
    memory = gradient.lower(posteriors, *table).compile().memory_analysis()
    # Beside the blocks, it holds the factors, their gradient so far, and one block's part of that.
    assert memory.temp_size_in_bytes < _BUDGET_BYTES + 3 * memory.output_size_in_bytes


def test_running_out_of_memory_names_a_remedy():
    def vast(w, x):
        """It sorts more numbers than any address space holds."""
        table = jnp.sin(x + jax.lax.broadcasted_iota("float32", (2**24, 2**24), 1))
        return w * jnp.sort(table)[3, 5]

    risk, prior = pb.risks.sampled(vast, lambda out, y: out**2), pb.DiagonalGaussian(0.0, 1.0)
    rows = {"X": np.ones(1), "y": np.ones(1), "key": jax.random.key(0)}
    with pytest.raises(MemoryError, match=r"ran out of memory.*batch_size") as caught:
        pb.train(pb.objective(risk, prior, n=1), prior, **rows, steps=1)
    assert isinstance(caught.value, jax.errors.JaxRuntimeError)


def test_bench_describes_the_device(monkeypatch):
    for name, value in (("_CPU_SIZES", (64, 32)), ("_COLUMNS", 8), ("_TURN_SECONDS", 1e-9)):
        monkeypatch.setattr(_timings, name, value)
    found = json.loads(CliRunner().invoke(main, ["bench", "--json"], catch_exceptions=False).stdout)
    device = jax.devices()[0]
    assert found["device"] == device.device_kind
    assert found["kernel"] == (device.platform == "cpu" and kernel.instructions() is not None)
    for step in found["steps"].values():
        reached = 4 * step["rows"] * step["columns"] / step["seconds"] / 1e9
        assert step["share_of_bandwidth"] == pytest.approx(reached / found["bandwidth_gb_per_s"])

    monkeypatch.setattr(_timings, "measure", lambda: found)
    printed = CliRunner().invoke(main, ["bench"], catch_exceptions=False).stdout
    assert all(words in printed for words in (*found["steps"], kernel.describe(), "GFLOP/s"))
