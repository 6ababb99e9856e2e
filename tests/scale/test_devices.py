"""Several devices, several hosts, and accelerators give what one CPU does."""

import json
import re
import socket
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pacbayes_jax as pb
from pacbayes_jax import kernel

from scale import workers


def start(*arguments):
    command = [sys.executable, workers.__file__, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(*processes):
    try:
        outputs = [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert all(out.strip().endswith("}") for out, _ in outputs), [error for _, error in outputs]
    return [json.loads(out.splitlines()[-1]) for out, _ in outputs]


def test_sharded_rows_stay_where_they_are_and_give_the_same_result():
    (seen,) = finish(start("devices"))
    for mesh in ("Auto", "Explicit"):
        assert seen[mesh]["collectives"] == ["all-reduce"]
        tolerances = {"gradient": 1e-5, "minibatch": 1e-4, "bound": 1e-3, "full": 1e-3}
        for name, tolerance in tolerances.items():
            np.testing.assert_allclose(seen[mesh][name], seen["one"][name], tolerance, 1e-7)
        assert seen[mesh]["on the kernel"] == (kernel.instructions() is not None)
        for name in ("sharded batch", "own shard_map", "own split of posteriors", "sharded by jit"):
            np.testing.assert_allclose(seen[mesh][name], seen["one"]["gradient"], 1e-5, 1e-7)


def test_two_hosts_match_one_and_never_certify_fewer_or_doubled_rows():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    first, second = finish(start("host", port, 0), start("host", port, 1))
    one = workers.certified(workers.X, workers.Y)
    assert first["together"] == second["together"]
    assert first["together"]["n"] == one["n"] == 480
    assert first["together"]["bound"] == pytest.approx(one["bound"], rel=1e-3)
    for seen in (first, second):
        assert "count twice" in seen["same rows"]
        assert "hosts differ" in seen["other posterior"]
        assert "must be finite" in seen["bad row"]
    assert "A host has stopped" in first["alone"]


def test_hosts_must_be_as_many_as_were_asked_for():
    with pytest.raises(pb.InputError, match=r"jax\.distributed\.initialize"):
        workers.certified(workers.X, workers.Y, hosts=2)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("shape", [(50,), (50, 3)])
def test_training_lowers_for_an_accelerator_with_no_call_to_the_host(platform, shape):
    prior = pb.DiagonalGaussian(jnp.zeros(shape), 1.0)
    objective = pb.objective(pb.risks.linear_zero_one(), prior, n=3_000_000)
    start = prior if len(shape) == 1 else pb.FullGaussian(prior.mean, jnp.eye(50))
    rows = (jax.ShapeDtypeStruct(s, jnp.float32) for s in ((3_000_000, 50), (3_000_000,)))
    train = jax.jit(lambda X, y: jax.tree.leaves(pb.train(objective, start, X, y)))
    program = jax.export.export(train, platforms=[platform])(*rows).mlir_module()
    assert "stablehlo.while" in program
    assert not any(word in program for word in ("callback", "infeed", "outfeed", "xf64"))
    assert "@pacbayes_" not in program
    # Its blocks are far larger than those that suit a CPU's cache.
    assert (
        max(int(n) for n in re.findall(r"dynamic_slice.*sizes = \[(\d+), 50\]", program)) > 200_000
    )


def test_a_full_covariance_that_cannot_fit_is_refused_at_once():
    with pytest.raises(pb.InputError, match=r"40 GB.*DiagonalGaussian"):
        pb.FullGaussian.from_diagonal(pb.DiagonalGaussian(np.zeros(100_000), 1.0))
