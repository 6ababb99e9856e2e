"""Millions of rows by 100 columns, from a memory map and from Parquet. It needs Linux.

Private memory is a process's anonymous pages: the system may drop a mapped file's at any time.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import Result

COLUMNS, BLOCK = 100, 250_000

FIT = """
import json, sys, numpy as np, pacbayes_jax as pb
X, y = (np.load(f"{sys.argv[1]}/{name}.npy", "r")[: int(sys.argv[2])] for name in "Xy")
"""
BY_FIT = FIT + "print(json.dumps(pb.fit(X, y).certificate.to_dict()))"
BY_PARTS = (
    FIT
    + """
risk, prior = pb.risks.linear_zero_one(), pb.DiagonalGaussian(np.zeros(X.shape[1]), 1.0)
posterior, _ = pb.train(pb.objective(risk, prior, n=len(y)), prior, X, y, steps=20)
print(json.dumps(pb.certify(risk, posterior, prior, X, y, prior_data="none").to_dict()))
"""
)


def write(folder, n):
    """Writes n rows that follow a noisy linear rule, as .npy files and as Parquet."""
    rng = np.random.default_rng(0)
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.float32, (n, COLUMNS))
    y, weights = np.empty(n, np.int8), rng.normal(size=COLUMNS).astype(np.float32)
    fields = [(f"x{j}", pa.float32()) for j in range(COLUMNS)]
    schema = pa.schema([*fields, ("label", pa.int8())])
    with pq.ParquetWriter(folder / "rows.parquet", schema, use_dictionary=False) as writer:
        for start in range(0, n, BLOCK):
            block = rng.standard_normal((min(BLOCK, n - start), COLUMNS), np.float32)
            labels = (block @ weights + 2 * rng.normal(size=len(block)) > 0).astype(np.int8)
            X[start : start + BLOCK], y[start : start + BLOCK] = block, labels
            writer.write_table(pa.table([*block.T.copy(), labels], schema=schema))
    X.flush()
    np.save(folder / "y.npy", y)


def watched(*words):
    """Runs Python, and returns its seconds, its peak of private memory in GB, and its bound."""
    began, most = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            most = max(most, int(found[1]) if found else 0)
            time.sleep(0.02)
        bound = json.load(process.stdout)["bound"]
    return time.perf_counter() - began, most * 1024 / 1e9, bound


def scale(options):
    n = options.rows
    with tempfile.TemporaryDirectory() as name:
        write(folder := Path(name), n)
        for title, code in (("fit", BY_FIT), ("20 steps and certify", BY_PARTS)):
            few, many = (watched("-c", code, folder, rows) for rows in (n // 5, n))
            detail = f"{n:,} rows in {many[0]:.0f} s; bound {many[2]:.5f}"
            yield Result(f"{title}, memory map: GB of private memory", many[1], detail)
            detail = f"{many[0]:.0f} s against {few[0]:.0f} s"
            yield Result(f"{title}: time for 5 times the rows", many[0] / few[0], detail)
        (folder / "X.npy").unlink()
        taken, memory, bound = watched(
            "-m", "pacbayes_jax", "fit", folder / "rows.parquet", "--json"
        )
        detail = f"{n:,} rows in {taken:.0f} s; bound {bound:.5f}"
        yield Result("pacbayes fit, Parquet: GB of private memory", memory, detail)
