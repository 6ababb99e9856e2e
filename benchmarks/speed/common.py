"""What the parts of the benchmark share."""

import sys
import time
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

sys.path.append(str(Path(__file__).parents[1]))

from _images import binary_task

PAIRS = {"1 v 7": ([1], [7]), "4 v 9": ([4], [9]), "5 v 6": ([5], [6])}


class Result(NamedTuple):
    name: str
    value: float
    detail: str
    is_speedup: bool = False  # whether the value is a baseline's time divided by this library's

    def __str__(self):
        return f"{self.name:<62} {self.value:8.3g}  {self.detail}"


def pair(folder, name):
    return binary_task(Path(folder), *PAIRS[name])


def seconds(fn):
    began = time.perf_counter()
    jax.block_until_ready(fn())
    return time.perf_counter() - began


def timed(fn):
    return lambda: seconds(fn)


def medians(contenders, turns, burst=0):
    """Each contender returns its own seconds. Taking turns spreads any other load over all.

    In a burst of calls, the first is not counted.
    """
    times = {name: [] for name in contenders}
    for _ in range(turns):
        for name, fn in contenders.items():
            times[name] += [fn() for _ in range(burst + 1)][bool(burst) :]
    return {name: float(np.median(taken)) for name, taken in times.items()}
