"""The paths of a table too large for memory, taken by a small one."""

import errno
import json
import os

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pacbayes_jax as pb
from pacbayes_jax.cli import main
from pacbayes_jax.fitting import _context, _gaussian, _holdout, _search, _sequential
from pacbayes_jax.predictors import _linear
from pacbayes_jax.readers import _bytes, _limits
from pacbayes_jax.tables import _scratch, _table

from inside import order_of

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3)).astype(np.float32)
Y = (X[:, 0] + 0.5 * RNG.normal(size=300) > 0).astype(int)


def on_disk(monkeypatch):
    monkeypatch.setattr(_scratch, "MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(_table, "_MOST_KEPT_CELLS", 0)
    monkeypatch.setattr(_bytes, "_MAPPED_FROM", 0)


def test_a_memory_map_is_not_copied_and_gives_the_same_certificate(tmp_path, monkeypatch):
    expected = pb.fit(X, Y).certificate
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.shares_memory(_table.as_table(mapped).numbers, mapped)
    on_disk(monkeypatch)
    assert pb.fit(mapped, Y).certificate == expected


def test_parquet_past_the_limits_of_memory_gives_the_same_certificate(tmp_path, monkeypatch):
    frame = pd.DataFrame({"a": X[:, 0], "b": pd.array(np.where(Y, None, 3)[::-1], "Int64")})
    frame = frame.assign(c=np.where(X[:, 1] > 1, np.nan, X[:, 1]), d=RNG.choice(["u", "v"], 300))
    frame.assign(label=Y).to_parquet(tmp_path / "t.parquet", row_group_size=70)

    def run(*words):
        result = CliRunner().invoke(main, [*map(str, words), "--json"], catch_exceptions=False)
        printed = json.loads(result.stdout)
        return printed | {"filing": printed["filing"]["data"]}  # the commands differ

    expected = run("fit", tmp_path / "t.parquet", "--out", tmp_path / "m")
    on_disk(monkeypatch)
    monkeypatch.setattr(_limits, "MOST_CELLS", 400)  # the text alone counts
    monkeypatch.setattr(_bytes, "MOST_BYTES", 100)
    assert run("fit", tmp_path / "t.parquet") == expected
    assert run("verify", tmp_path / "m", tmp_path / "t.parquet")["bound"] == expected["bound"]


@pytest.mark.skipif(not hasattr(os, "posix_fallocate"), reason="cannot reserve space")
def test_a_full_temporary_folder_is_named(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space")

    on_disk(monkeypatch)
    monkeypatch.setattr(os, "posix_fallocate", full)
    with pytest.raises(pb.InputError, match="TMPDIR"):
        pb.fit(X, Y)


@pytest.mark.parametrize("options", [{}, {"predictor": "deterministic"}, {"prior": "learned"}])
def test_rows_past_what_is_learned_from_are_all_scored(monkeypatch, options):
    for module in (_gaussian, _holdout, _context, _sequential):
        monkeypatch.setattr(module, "LEARNING_ROWS", 40)
    monkeypatch.setattr(_search, "MOST_ENTRIES", 200)
    model = pb.fit(X, Y, features="linear", **options)
    scored = order_of(model).span(40)
    assert model.certificate.n == 260
    assert model.certificate.empirical_risk == pytest.approx(model.risk(X[scored], Y[scored]))


def test_each_row_is_scored_once(monkeypatch):
    counts, scores = [], _linear._scores
    monkeypatch.setattr(_linear, "_scores", lambda *a: counts.append(len(a[3])) or scores(*a))
    assert pb.fit(X, Y, predictor="deterministic", splits=1).certificate.n == sum(counts)
