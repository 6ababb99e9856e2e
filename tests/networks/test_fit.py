"""Every route of `fit`, on one shape of data so that little is compiled."""

import dataclasses
import functools
import math
from pathlib import Path

import jax
import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import ndtr

import pacbayes_jax as pb
from pacbayes_jax.cli import main
from pacbayes_jax.models import _network_proof
from pacbayes_jax.networks import _runner, cnn, custom, jitter, mlp

N, D = 200, 50
LINEAR = mlp([])
ROUTES = {
    "learned": {"prior_epochs": 500, "epochs": 200, "passes": 8},
    "data-free": {"prior": "data-free", "epochs": 800, "passes": 8},
    "recursive": {"prior": "recursive", "stages": 2, "epochs": 500, "passes": 8},
    "hold-out": {"predictor": "deterministic", "prior_epochs": 500},
    "one draw": {"prior": "data-free", "predictor": "deterministic", "epochs": 800},
}


def rows(seed, signal=3.0):
    """N(0, I), moved along the first axis by the signal, one way or the other."""
    rng = np.random.default_rng(seed)
    y, X = rng.integers(2, size=N), rng.normal(size=(N, D)).astype(np.float32)
    X[:, 0] += signal * (2 * y - 1)
    return X, np.array(["no", "yes"])[y]


def fit(route, data=None, **options):
    return pb.networks.fit(LINEAR, *(data or rows(0)), **ROUTES[route] | options)


fitted = functools.cache(fit)


def true_risk(model, signal=3.0):
    """Exact for given weights, and averaged over many of them."""
    parts, rng = model._parts, np.random.default_rng(0)
    if parts.weights is None:
        (mean,), (log_std,) = parts.gaussians[-1].mean, parts.gaussians[-1].log_std
        w, b = (rng.normal(mean[k], np.exp(log_std[k]), (500, *mean[k].shape)) for k in "wb")
    else:
        w, b = (parts.weights[0][k][None] for k in "wb")
    w, b = w @ [-1, 1], b @ [-1, 1]
    return np.mean([ndtr(-(signal * w[:, 0] + s * b) / np.linalg.norm(w, axis=1)) for s in (-1, 1)])


@pytest.mark.parametrize("route", ROUTES)
def test_the_bound_is_above_the_true_risk_and_spends_all_of_delta(route):
    for seed in range(3):
        model = fit(route, rows(seed), seed=seed)
        assert true_risk(model) < model.certificate.bound < 0.5
    assert 0.05 * (1 - 1e-9) < math.fsum(share.delta for share in model.certificate.ledger) <= 0.05


@pytest.mark.parametrize("route", ROUTES)
def test_random_labels_never_beat_chance(route):
    bounds = [fit(route, rows(seed, 0.0), seed=seed).certificate.bound for seed in range(6)]
    assert sum(bound < 0.5 for bound in bounds) <= 1


def test_random_labels_would_beat_chance_if_a_term_were_dropped(monkeypatch):
    X, y = rows(0, 0.0)
    model, codes = fit("learned", (X, y)), (y == "yes").astype(int)
    parts, plan = model._parts, model._plan
    on_all_rows = dataclasses.replace(parts, starts=(0,))
    assert _network_proof.prove(on_all_rows, plan, 0, X, codes)[0].bound < 0.5

    # The memorised posterior, honestly charged against a prior that saw nothing.
    blank = parts.gaussians[0]._of(*jax.tree.map(np.zeros_like, [parts.gaussians[0].mean] * 2))
    gibbs = dataclasses.replace(on_all_rows, gaussians=(blank, parts.gaussians[1]), lam=None)
    one = dataclasses.replace(gibbs, weights=_network_proof.single_draw(parts.gaussians[1], 0))
    for honest, term in ((gibbs, "kl_upper"), (one, "log_ratio_upper")):
        assert _network_proof.prove(honest, plan, 0, X, codes)[0].bound > 0.5
        monkeypatch.setattr(_network_proof, term, lambda *_: 0.0)
        assert _network_proof.prove(honest, plan, 0, X, codes)[0].bound < 0.5


def test_the_bounds_are_the_published_formulas():
    def grid(certificate):
        return math.prod(6 / (math.pi * j) ** 2 for j in certificate.parameters["grid"])

    learned, free, one = (fitted(r).certificate for r in ("learned", "data-free", "one draw"))
    chain, bounds = fitted("recursive").certificate, pb.bounds
    assert [learned.n, free.n, chain.n] == [60, 200, 100]
    expected = [
        bounds.catoni(
            learned.empirical_risk, learned.kl, n=60, delta=0.045, lam=learned.parameters["lam"]
        ),
        bounds.seeger_exact_xi(free.empirical_risk, free.kl, n=N, delta=0.045 * grid(free)),
        bounds.disintegrated(
            one.empirical_risk, one.parameters["log_ratio"], n=N, delta=0.05 * grid(one)
        ),
        bounds.seeger(chain.empirical_risk, chain.kl, n=100, delta=0.045 / 6),
    ]
    assert [c.bound for c in (learned, free, one, chain)] == pytest.approx(
        np.array(expected), rel=1e-4
    )
    assert chain.parameters["gammas"] == [0]
    assert chain.bound < chain.parameters["bound_at_gamma_half"]


@pytest.mark.parametrize("route", ["learned", "recursive", "hold-out"])
@pytest.mark.usefixtures("pinned_order")
def test_no_prior_depends_on_the_rows_that_score_it(route):
    (X, y), (other_X, other_y) = rows(0), rows(1)
    ours = fit(route)._parts
    scored = np.random.default_rng(0).permutation(N)[ours.starts[-1] :]
    X[scored], y[scored] = 5 * other_X[scored], other_y[scored]
    theirs = fit(route, (X, y))._parts
    before, after = (jax.tree.leaves([p.gaussians[:-1], p.lam, p.weights]) for p in (ours, theirs))
    assert before and all(map(np.array_equal, before, after))  # noqa: PT018


def test_predict_is_the_certified_predictor():
    (X, y), model, key = rows(5), fitted("data-free"), jax.random.key(0)
    keys = jax.random.split(key, 40)
    errors = np.mean([model.predict(X, key=key) != y for key in keys])
    assert errors == pytest.approx(model.risk(X, y), abs=0.01)
    assert np.array_equal(model.predict(X, key=key), model.predict(X, key=key))
    assert len(set(model.predict(np.zeros((N, D))))) == 2
    single = fitted("one draw")
    assert np.mean(single.predict(X) != y) == single.risk(X, y)
    assert single.risk(X, np.where(y == "no", "new", y)) >= np.mean(y == "no")


@pytest.mark.parametrize("stop", [2, 13])
def test_an_interrupted_run_resumes_to_the_same_certificate(stop, tmp_path, monkeypatch, capsys):
    whole, calls, advance = fitted("learned").certificate, [], _runner.advance

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == stop:
            raise KeyboardInterrupt
        return advance(*arguments)

    monkeypatch.setattr(_runner, "advance", interrupted)
    monkeypatch.setattr(_runner, "_SAVE_EVERY", 0)
    longer = {"epochs": 800}
    with pytest.raises(KeyboardInterrupt):
        fit("learned", checkpoint=tmp_path / "run", **longer)
    resumed = fit("learned", checkpoint=tmp_path / "run", progress=True, **longer)
    assert len(calls) == 10 + 4 + 1  # the prior's chunks, the posterior's, and the one stopped
    assert "posterior: 100%" in capsys.readouterr().err
    assert resumed.certificate == fit("learned", **longer).certificate != whole


def test_a_checkpoint_serves_no_other_run(tmp_path):
    path, (X, y) = tmp_path / "run", rows(0)
    fit("hold-out", checkpoint=path)
    for change, name in [
        ({"seed": 1}, "seed"),
        ({"prior_fraction": 0.5}, "prior_fraction"),
        ({"data": (X[::-1], y)}, "X"),
        ({"data": (X, y[::-1])}, "y"),
        ({"augment": lambda key, x: -x}, "augment"),
    ]:
        with pytest.raises(pb.InputError, match=f"differs in: {name}"):
            fit("hold-out", checkpoint=path, **change)
    fitted("hold-out").save(path)
    with pytest.raises(pb.InputError, match="not a checkpoint"):
        fit("hold-out", checkpoint=path)


@pytest.mark.parametrize("route", ROUTES)
def test_save_load_and_verify(route, tmp_path):
    (X, y), model, key = rows(0), fitted(route), jax.random.key(0)
    model.save(tmp_path / "model")
    loaded = pb.load(tmp_path / "model")
    assert loaded.certificate == model.certificate
    assert np.array_equal(loaded.predict(X, key=key), model.predict(X, key=key))
    assert pb.verify(loaded, X, y).certificate == model.certificate
    with pytest.raises(pb.VerificationError, match="not the rows"):
        pb.verify(loaded, X[::-1], y[::-1])
    lower = dataclasses.replace(model.certificate, bound=model.certificate.bound - 1e-4)
    with pytest.raises(pb.VerificationError, match="certificate's bound"):
        pb.verify(dataclasses.replace(model, certificate=lower), X, y)


@pytest.mark.parametrize(
    ("route", "change", "message"),
    [
        ("data-free", lambda parts: {"grid": (1,)}, "place on its grid"),
        ("one draw", lambda parts: {"weights": parts.gaussians[1].mean}, "not the draw"),
        ("recursive", lambda parts: {"starts": (0, 0)}, "do not divide"),
    ],
)
def test_verify_refuses_parts_that_no_theorem_covers(route, change, message):
    model = fitted(route)
    parts = dataclasses.replace(model._parts, **change(model._parts))
    with pytest.raises(pb.VerificationError, match=message):
        pb.verify(dataclasses.replace(model, _parts=parts), *rows(0))


def test_the_command_predicts_and_verifies(tmp_path):
    (X, y), model = rows(0), fitted("hold-out")
    model.save(tmp_path / "model")
    lines = [
        [*map(str, range(D)), "label"],
        *([*map(str, x), c] for x, c in zip(X, y, strict=True)),
    ]
    (tmp_path / "rows.csv").write_text("\n".join(map(",".join, lines)))
    paths = [str(tmp_path / name) for name in ("model", "rows.csv")]
    assert CliRunner().invoke(main, ["predict", *paths]).stdout.split()[1:] == [*model.predict(X)]
    assert CliRunner().invoke(main, ["verify", *paths]).stdout.startswith("Verified.")


def test_a_custom_network_is_certified_but_not_saved(tmp_path):
    network = custom(lambda w, x: x @ w["w"], {"w": np.zeros((D, 2))})
    model = pb.networks.fit(network, *rows(0), prior="data-free", epochs=300, passes=2)
    assert model.risk(*rows(1)) < model.certificate.bound < 0.5
    assert "initial weights" in " ".join(model.certificate.assumptions)
    with pytest.raises(pb.InputError, match="holds no code"):
        model.save(tmp_path / "model")


X, Y = rows(0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architecture": np.tanh}, r"custom\(apply_fn, params\)"),
        ({"architecture": cnn()}, "needs images"),
        ({"architecture": custom(lambda w, x: w * x[0], 1.0)}, "one score for each class"),
        ({"architecture": custom(lambda w, x: w * x, 1.0)}, "50 scores, but there are 2"),
        ({"X": np.where(X > 3, np.nan, X)}, "must be finite"),
        ({"X": X[0]}, "for one column"),
        ({"y": X[:, 0]}, "for regression"),
        ({"y": Y[1:]}, "one label for each"),
        ({"y": np.zeros(N)}, "1 distinct"),
        ({"classes": ["no", "maybe"]}, "not among the classes"),
        ({"prior": "flat"}, "prior must be one of"),
        ({"prior": "data-free", "augment": jitter()}, "no use with"),
        ({"predictor": "deterministic", "passes": 3}, "no use with"),
        ({"prior": "recursive", "stages": 12}, "Use fewer"),
        ({"augment": jitter()}, "jitter needs images"),
        ({"prior_std": 0}, "prior_std"),
        ({"checkpoint": Path("nowhere", "run")}, "folder does not exist"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(pb.InputError, match=message):
        pb.networks.fit(**{"architecture": LINEAR, "X": X, "y": Y} | change)


def test_the_risk_serves_a_loop_of_your_own():
    risk, key, labels = pb.networks.zero_one(LINEAR), jax.random.key(0), Y == "yes"
    prior = pb.DiagonalGaussian(LINEAR.init(key, (D,), 2), 0.3)
    posterior, history = pb.train(pb.objective(risk, prior, n=N), prior, X, labels, key=key)
    certificate = pb.certify(
        risk, posterior, prior, X, labels, prior_data="none", key=key, passes=8
    )
    assert history.objective[-1] < certificate.bound < 0.35
    assert abs(certificate.parameters["mc_risk"] - history.risk[-1]) < 1e-3
