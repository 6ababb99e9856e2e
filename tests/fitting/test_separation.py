"""No scored row shapes anything that it is scored with."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

import pacbayes_jax as pb
from pacbayes_jax.fitting import _comparisons, _gaussian, _learner, _sequential

N = 80
ORDER = np.random.default_rng(3).permutation(N)  # what seed=3 gives `fit`


def table(seed, task):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=N) * 10**seed,
            "holes": np.where(rng.random(N) < 0.3, np.nan, rng.normal(size=N)),
            "colour": rng.choice([f"shade {seed}", "red", "blue"], N),
        }
    )
    signal = X["size"].to_numpy() + rng.normal(size=N)
    return X, signal if task == "numbers" else np.digitize(
        signal, [0] if task == "two" else [-1, 1]
    )


def spliced(task, kept):
    """A table, and the same with new values and labels in all but the first `kept` of ORDER."""
    (X, y), (other_X, other_y) = table(0, task), table(1, task)
    same = np.isin(np.arange(N), ORDER[:kept])
    mixed = X.where(np.tile(same[:, None], 3), other_X)
    return (X, y), (mixed, np.where(same, y, other_y))


def contents(thing):
    """Every number and word inside some records, as nested lists."""
    if isinstance(thing, pb.Gaussian):
        return contents(jax.tree.leaves(thing))
    if dataclasses.is_dataclass(thing):
        return contents(vars(thing))
    if isinstance(thing, dict):
        return contents(list(thing.items()))
    if isinstance(thing, list | tuple):
        return [contents(part) for part in thing]
    return np.asarray(thing).tolist()


@pytest.mark.parametrize("task", ["two", "three", "numbers"])
@pytest.mark.parametrize("block", [0, -4])
def test_a_block_changes_nothing_that_scores_it(monkeypatch, task, block):
    # Low enough that the later blocks take the path of a large table.
    for module in (_learner, _sequential):
        monkeypatch.setattr(module, "CHOOSING_ROWS", 30)
    monkeypatch.setattr(_learner, "MOST_CENTRES", 35)
    edges = _sequential.boundaries(N, regression=task == "numbers")
    block %= len(edges)
    models = [pb.fit(X, y, seed=3) for X, y in spliced(task, edges[block])]

    def settled(model, count):
        stakes = model.certificate.parameters["stakes"]
        return contents([model._target, model._stages[:count], stakes[:count]])

    assert settled(models[0], block + 1) == settled(models[1], block + 1)
    assert settled(models[0], block + 2) != settled(models[1], block + 2)
    assert models[0].certificate.n == N - edges[0]


@pytest.mark.parametrize("task", ["two", "three", "numbers"])
@pytest.mark.parametrize(("prior", "kept"), [("learned", 32), ("data-free", 0)])
def test_scored_rows_change_no_prior_feature_or_lam(monkeypatch, task, prior, kept):
    seen = []

    def spy(job, target, features, candidates, rows, delta):
        assert sorted(rows) == sorted(ORDER[kept:])
        seen.append(contents([target, features, candidates, delta]))
        return candidates[0], candidates[0].prior, "no"

    monkeypatch.setattr(_gaussian, "best_posterior", spy)
    loss = pb.losses.absolute(clip=2) if (task, prior) == ("numbers", "data-free") else "auto"
    for X, y in (*spliced(task, kept), spliced(task, max(kept - 5, 0))[1]):
        assert pb.fit(X, y, seed=3, prior=prior, loss=loss).certificate.n == N - kept
    assert seen[0] == seen[1]
    assert (seen[0] != seen[2]) == (prior == "learned")


def test_a_feature_map_that_scales_by_its_input_is_refused():
    X, y = np.random.default_rng(0).normal(size=(N, 3)), np.arange(N) % 2
    with pytest.raises(ValueError, match="each row by itself"):
        pb.fit(X, y, features=lambda x: (x - x.mean(axis=0)) / x.std(axis=0))
    with pytest.raises(ValueError, match="each row by itself"):
        pb.fit(np.add(X, [0, 0, 1e4]), y, features=lambda x: x - [x[:, 0].mean(), 0, 0])
    model = pb.fit(X, y, features=np.tanh)
    assert any("feature map" in sentence for sentence in model.certificate.assumptions)


def test_the_baseline_scores_no_row_that_chose_the_clip(monkeypatch):
    sizes = []
    monkeypatch.setattr(_gaussian, "best_posterior", lambda *a: (a[3][0], a[3][0].prior, "no"))
    monkeypatch.setattr(
        _comparisons, "holdout_bound", lambda _, x, delta: sizes.append(len(x)) or 1
    )
    certificate = pb.fit(*table(0, "numbers"), prior="learned").certificate
    assert sizes == [certificate.n]


@pytest.mark.parametrize(("task", "kept"), [("three", 40), ("numbers", 56)])
def test_held_out_rows_change_nothing_of_a_deterministic_model(task, kept):
    tables = (*spliced(task, kept), spliced(task, kept - 1)[1])
    models = [pb.fit(X, y, seed=3, predictor="deterministic") for X, y in tables]
    seen = [contents([m._target, m._stages, dict(m.certificate.parameters)]) for m in models]
    assert seen[0] == seen[1] != seen[2]
    assert models[0].certificate.n == N - kept
