"""A training step and a certificate of 784-600-600-600-10, beside PyTorch.

    python benchmarks/network_speed.py DATA [--torch PYTHON]

DATA holds mnist.npz. PYTHON is an interpreter that has PyTorch; by default, this one.
"""

import argparse
import json
import math
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

import pacbayes_jax as pb
from pacbayes_jax.architectures.factored import constant
from pacbayes_jax.networks._posterior import Factorised, PosteriorSearch
from pacbayes_jax.networks._runner import CHUNK, advance, first_state

BATCH, STD, FULL_PASSES = 250, 0.03, 150_000


def train(network, X, y, chunks=12):
    """The very steps of `fit`, with the gathering of their rows. The first chunk compiles."""
    mean = network.init(jax.random.key(0), X.shape[1:], 10)
    prior = Factorised(mean, jax.tree.map(lambda leaf: constant(leaf, math.log(STD)), mean))
    search = jax.device_put(PosteriorSearch(network, None, prior, float(len(y)), None))
    state, rng, times = first_state(search), np.random.default_rng(0), []
    for chunk in range(chunks):
        start, rows = time.perf_counter(), rng.integers(len(y), size=(CHUNK, BATCH))
        state = advance(search, state, X[rows], y[rows], np.zeros(2, np.uint32), chunk, chunks)
        jax.block_until_ready(state)
        times.append((time.perf_counter() - start) / CHUNK)
    return search.posterior(state.params).gaussian(), prior.gaussian(), np.median(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--torch", default=sys.executable)
    options = parser.parse_args()
    with np.load(options.data / "mnist.npz") as data:
        X, y = data["x_train"].reshape(-1, 784) / np.float32(255), data["y_train"].astype(np.int32)

    network = pb.networks.mlp([600, 600, 600])
    posterior, prior, step = train(network, X, y)
    # The Monte-Carlo width depends on the count of independent draws alone.
    passes = math.ceil(FULL_PASSES / len(y))
    risk, key, start = pb.networks.zero_one(network), jax.random.key(0), time.perf_counter()
    pb.certify(risk, posterior, prior, X, y, prior_data="none", key=key, passes=passes)
    certifying = time.perf_counter() - start

    command = [options.torch, Path(__file__).with_name("network_torch.py"), options.data]
    theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    full_pass = theirs.pop("pass")
    print(f"a step on {BATCH} rows: {step * 1e3:.1f} ms")
    for name, seconds in theirs.items():
        print(f"  PyTorch, {name}: {seconds * 1e3:.1f} ms, {seconds / step:.1f} times as long")
    print(f"a certificate from {passes * len(y):,} draws, with compilation: {certifying:.1f} s")
    print(
        f"  PyTorch, {FULL_PASSES:,} passes of {full_pass:.2f} s (extrapolated from 5): "
        f"{FULL_PASSES * full_pass / 3600:.1f} h, "
        f"{FULL_PASSES * full_pass / certifying:,.0f} times as long"
    )


if __name__ == "__main__":
    main()
