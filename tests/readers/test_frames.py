"""A CSV file through the command, and the same table as a frame, give the same bound."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import pacbayes_jax as pb
from pacbayes_jax.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N = 90
RNG = np.random.default_rng(0)
KIND = RNG.integers(3, size=N)


def pick(*cells):
    return [cells[i] for i in RNG.integers(len(cells), size=N)]


def by_kind(*spellings):
    return [RNG.choice(np.atleast_1d(spellings[kind])).item() for kind in KIND]


DAYS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(365, size=N), "D"))
INPUTS = pd.DataFrame(
    {
        "genotype": by_kind("AA", "Aa", "aa"),
        "blank": pick(1.5, 2.25, None),
        "marked": pick("1.5", "?", "NA", " 3 "),
        "colour": pick("red", "Red", " red", "dark  blue", "dark blue", "?", "NA", None),
        "flag": pick(True, False, None),
        "answer": pick(True, False, "unknown"),
        "day": DAYS.where(np.arange(N) % 7 > 0),
        "time": (DAYS + pd.to_timedelta(RNG.integers(10**14, size=N))).dt.tz_localize("+01:00"),
        "ward": pd.array(pick(1, 2, None), "Int64"),
        "zip": pick("007", "012", "120"),
        "size": pd.Categorical(pick("small", "large", "?")),
        "empty": None,
    }
)
TARGETS = {
    "words": by_kind(["Yes", "yes", " yes"], ["no", "no."], " maybe"),
    "genotypes": INPUTS.genotype,
    "integers": by_kind(2, 10, -1),
    "booleans": KIND > 0,
    "amounts": (KIND + RNG.normal(size=N)).round(4),
}
READERS = (
    lambda path: pd.read_csv(path, dtype={"zip": str}),
    lambda path: pd.read_csv(path, dtype=str),
    lambda path: pl.read_csv(path, schema_overrides={"zip": pl.String}),
)


def bounds(frame, path, *flags, **options):
    """The command's bound, and that of each frame: the one that was saved, and those read back."""
    frame.to_csv(path, index=False)
    words = ["fit", str(path), "--json", "--features", "linear", *flags]
    expected = json.loads(CliRunner().invoke(main, words).stdout)["bound"]
    frames = (frame, *(read(path) for read in READERS))
    inputs = list(frame.columns[:-1])
    models = (pb.fit(one[inputs], one["y"], features="linear", **options) for one in frames)
    return expected, {model.certificate.bound for model in models}


@pytest.mark.parametrize("target", TARGETS)
def test_a_csv_and_its_frame_give_the_same_bound(target, tmp_path):
    expected, found = bounds(INPUTS.assign(y=TARGETS[target]), tmp_path / "table.csv")
    assert found == {expected}
    assert target == "amounts" or expected < 0.5  # the genotypes tell the classes apart


def test_groups_and_declared_categories_give_the_same_bound(tmp_path):
    frame = INPUTS.assign(who=[f"{'pP'[i % 2]}{i // 2}" for i in range(N)], y=KIND)
    declared = ["ward", "colour", "flag"]
    flags = ["--groups=who", *(f"--categorical={name}" for name in declared)]
    options = {"groups": "who", "schema": pb.Schema(categorical=declared)}
    expected, found = bounds(frame, tmp_path / "table.csv", *flags, **options)
    assert found == {expected}
    assert expected < 0.9
