"""What the default model costs: to fit on 1,000 rows, and to store and serve with many categories.

    python benchmarks/serving.py DATA

DATA holds tables/adult.csv and concrete.csv. It uses only what every release offers, so another
release can be measured by putting its checkout first on PYTHONPATH.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import pacbayes_jax as pb


def seconds(call, repeats):
    times = []
    for i in range(repeats):
        start = time.perf_counter()
        call(i)
        times.append(time.perf_counter() - start)
    return np.median(times)


def fitting_seconds(path):
    frame = pd.read_csv(path)[:1000]
    return seconds(lambda i: pb.fit(frame.iloc[:, :-1], frame.iloc[:, -1], seed=i), 5)


def many_categories(n=5000):
    """Five columns of 200 categories each, two of numbers, and a target that is not linear."""
    rng = np.random.default_rng(0)
    codes, (a, b) = rng.integers(200, size=(5, n)), rng.normal(size=(2, n))
    X = pd.DataFrame({f"c{j}": np.char.add("v", code.astype(str)) for j, code in enumerate(codes)})
    signal = 2 * np.sin(2 * a) * b + rng.normal(0, 0.5, 200)[codes[0]]
    return X.assign(a=a, b=b), signal + rng.normal(0, 0.3, n) > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    warnings.simplefilter("ignore", UserWarning)
    for name in ("tables/adult.csv", "concrete.csv"):
        print(f"fit on 1,000 rows of {name}: {fitting_seconds(data / name):.2f} s", flush=True)

    (X, y), start = many_categories(), time.perf_counter()
    model, fitting = pb.fit(X, y), time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model")
        size, model = path.stat().st_size, pb.load(path)
    rows = [X[i : i + 1] for i in range(200)]
    print(
        f"many categories: fitted in {fitting:.0f} s, bound {model.certificate.bound:.4f}, "
        f"{size / 1e6:.2f} MB, {1000 * seconds(lambda i: model.predict(rows[i]), 200):.1f} ms a row"
    )


if __name__ == "__main__":
    main()
