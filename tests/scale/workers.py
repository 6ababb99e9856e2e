"""What the tests of devices and hosts run in processes of their own. Each prints JSON."""

import json
import os
import sys

import jax
import numpy as np

import pacbayes_jax as pb
from pacbayes_jax.rows import _blocks

RNG = np.random.default_rng(0)
X = RNG.normal(size=(480, 4)).astype(np.float32)
Y = (X[:, 0] + 0.5 * RNG.normal(size=480) > 0).astype(int)


def problem():
    risk, prior = pb.risks.linear_zero_one(), pb.DiagonalGaussian(np.zeros(4), 1.0)
    return risk, prior, pb.objective(risk, prior, n=len(Y), lam=200.0)


def certified(X, y, **hosts):
    risk, prior, objective = problem()
    posterior, _ = pb.train(objective, prior, X, y, **hosts)
    certificate = pb.certify(risk, posterior, prior, X, y, prior_data="none", **hosts)
    return certificate.to_dict() | {"mean": posterior.mean.tolist()}


def devices():
    jax.config.update("jax_num_cpu_devices", 4)
    _blocks._BLOCK_ENTRIES = 250  # several blocks on each device
    _, prior, objective = problem()
    gradient, seen = jax.jit(jax.grad(objective)), {}
    minibatch = {"batch_size": 40, "steps": 5, "key": jax.random.key(0)}
    for name in ("one", "Auto", "Explicit"):
        rows = X, Y
        if name != "one":
            mesh = jax.make_mesh((4,), ("rows",), (getattr(jax.sharding.AxisType, name),))
            rows = jax.device_put(rows, jax.NamedSharding(mesh, jax.P("rows")))
        program = gradient.lower(prior, *rows).compile().as_text()
        seen[name] = certified(*rows) | {
            "gradient": gradient(prior, *rows).mean.tolist(),
            "minibatch": pb.train(objective, prior, *rows, **minibatch)[0].mean.tolist(),
            "full": pb.train(objective, pb.FullGaussian.from_diagonal(prior), *rows)[1]
            .objective[-1]
            .item(),
            "collectives": [word for word in ("all-gather", "all-reduce") if word in program],
            "on the kernel": "pacbayes_sum_errors" in program,
        }
        if name != "one":
            seen[name] |= {way: mean.tolist() for way, mean in other_ways(mesh, rows)}
    return seen


def other_ways(mesh, rows):
    """The gradient in the mean, where the caller shards the work."""
    _, prior, objective = problem()
    split = jax.NamedSharding(mesh, jax.P("rows"))
    batch = jax.device_put(jax.tree.map(lambda leaf: np.stack([leaf] * 4), prior), split)
    found = jax.jit(jax.vmap(jax.grad(objective), (0, None, None)))(batch, X, Y)
    yield "sharded batch", np.asarray(found.mean)[3]

    @jax.shard_map(mesh=mesh, in_specs=(jax.P(), jax.P("rows"), jax.P("rows")), out_specs=jax.P())
    def pooled(posterior, X, y):
        return jax.lax.pmean(objective(posterior, X, y), "rows")

    @jax.shard_map(mesh=mesh, in_specs=jax.P("rows"), out_specs=jax.P("rows"))
    def slopes_of_each(posteriors):
        return jax.vmap(lambda posterior: jax.grad(objective)(posterior, X, Y))(posteriors)

    with jax.set_mesh(mesh):
        yield "own shard_map", jax.jit(jax.grad(pooled))(prior, *rows).mean
        yield "own split of posteriors", np.asarray(jax.jit(slopes_of_each)(batch).mean)[3]
    by_jit = jax.jit(jax.grad(objective), in_shardings=(None, split, split))
    assert "pacbayes_sum_errors" not in by_jit.lower(prior, X, Y).compile().as_text()
    yield "sharded by jit", by_jit(prior, X, Y).mean


def host(port, index):
    address, index = f"127.0.0.1:{port}", int(index)
    jax.distributed.initialize(
        address,
        2,
        index,
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
        heartbeat_timeout_seconds=30,
    )
    risk, prior, _ = problem()
    own = slice(100) if index else slice(100, None)  # parts of unequal size

    def attempt(posterior=prior, X=X[own], y=Y[own]):
        try:
            return pb.certify(risk, posterior, prior, X, y, prior_data="none", hosts=2).n
        except (pb.InputError, RuntimeError) as error:
            return str(error)

    seen = {
        "together": certified(X[own], Y[own], hosts=2),
        "same rows": attempt(X=X, y=Y),
        "other posterior": attempt(pb.DiagonalGaussian(np.zeros(4), 1.0 + index)),
        "bad row": attempt(X=X[own] * (np.nan if index else 1)),
    }
    if not index:
        seen["alone"] = attempt()
    return seen


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])), flush=True)
    os._exit(0)  # host 1 dies without a word, while host 0 waits for it
