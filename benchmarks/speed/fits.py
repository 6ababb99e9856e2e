"""`pacbayes fit` and `pb.fit` on about 1000 rows of adult."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import pandas as pd
from common import Result, medians, timed

import pacbayes_jax as pb

BARE = "import jax, optax; jax.jit(lambda x: x + 1)(1.0)"
LOGISTIC = """
import sys, pandas as pd
from scipy.stats import beta
from sklearn import linear_model, pipeline, preprocessing
frame = pd.read_csv(sys.argv[1])
y, X = frame.pop("label"), pd.get_dummies(frame)
steps = preprocessing.StandardScaler(), linear_model.LogisticRegression()
errors = (pipeline.make_pipeline(*steps).fit(X[:500], y[:500]).predict(X[500:]) != y[500:]).sum()
print(beta.ppf(0.95, errors + 1, 500 - errors))
"""


def command(options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        pd.read_csv(options.data / "tables" / "adult.csv")[:1000].to_csv(path, index=False)
        fit = ["-m", "pacbayes_jax", "fit", path]
        commands = {
            "bare": ["-c", BARE],
            "pacbayes fit": fit,
            "pacbayes fit --prior learned": [*fit, "--prior", "learned"],
            "pacbayes --help": ["-m", "pacbayes_jax", "--help"],
            "a scikit-learn hold-out script": ["-c", LOGISTIC, path],
        }
        settings = {"env": os.environ | {"XDG_CACHE_HOME": folder}, "capture_output": True}

        def runner(words):
            return lambda: subprocess.run([sys.executable, *words], check=True, **settings).stdout

        times = medians(
            {name: timed(runner(words)) for name, words in commands.items()}, 1, burst=3
        )
    bare = times.pop("bare")
    for name, taken in times.items():
        detail = f"{taken:.2f} s against {bare:.2f} s"
        yield Result(f"{name}, over a bare process", taken / bare, detail)


def sizes(options):
    frame, events = pd.read_csv(options.data / "tables" / "adult.csv"), []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    y = frame.pop("label")
    for prior in ("auto", "learned", "data-free"):
        compiling = []
        for n in range(960, 1020, 10):
            events.clear()
            pb.fit(frame[:n], y[:n], prior=prior)
            compiling.append(any(name.endswith("backend_compile_duration") for name in events))
        detail = f"of 5 more sizes, from 970 to 1010 rows: {compiling[1:]}"
        yield Result(
            f"fits that compile after the first, prior={prior}", sum(compiling[1:]), detail
        )
