"""Every route of `fit`, on one shape of data so that little is compiled."""

import dataclasses
import functools
import math
import pickle
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import ndtr

import pacbayes_jax as pb
from pacbayes_jax.cli import main
from pacbayes_jax.networks import _runner, _train, cnn, custom, jitter, mlp
from pacbayes_jax.routes import _network

from inside import recertified, with_route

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


def true_errors(model, signal=3.0):
    """Each class's error rate: exact for given weights, and averaged over many of them."""
    predictor, rng = model._fitted.route.predictor, np.random.default_rng(0)
    if model.certificate.predictor == "gibbs":
        (mean,), (log_std,) = predictor.posterior.mean, predictor.posterior.log_std
        w, b = (rng.normal(mean[k], np.exp(log_std[k]), (500, *mean[k].shape)) for k in "wb")
    else:
        w, b = (predictor.weights[0][k][None] for k in "wb")
    w, b = w @ [-1, 1], b @ [-1, 1]
    return [ndtr(-(signal * w[:, 0] + s * b) / np.linalg.norm(w, axis=1)).mean() for s in (-1, 1)]


@pytest.mark.parametrize("route", ROUTES)
def test_the_bound_is_above_the_true_risk_and_spends_all_of_delta(route):
    for seed in range(3):
        model = fit(route, rows(seed), seed=seed)
        errors, found = true_errors(model), model.certificate
        assert np.mean(errors) < found.bound < 0.5
        assert errors[0] < found.class_bounds["no"] < 0.6
        assert errors[1] < found.class_bounds["yes"] < 0.6
    assert 0.05 * (1 - 1e-9) < math.fsum(share.delta for share in model.certificate.ledger) <= 0.05


@pytest.mark.parametrize("route", ROUTES)
def test_random_labels_never_beat_chance(route):
    runs = 12 if route == "hold-out" else 6  # an exact test is false at nearly the rate delta
    found = [fit(route, rows(seed, 0.0), seed=seed).certificate for seed in range(runs)]
    assert sum(one.bound < 0.5 for one in found) <= runs / 6
    assert sum(sum(one.class_bounds.values()) < 1 for one in found) <= 1


def test_random_labels_would_beat_chance_if_a_term_were_dropped(monkeypatch):
    X, y = rows(0, 0.0)
    model = fit("learned", (X, y), delta=0.4)

    def is_false(model):
        found = recertified(model, X, y).certificate
        return found.bound < 0.5, sum(found.class_bounds.values()) < 1

    on_all_rows, (prior, posterior) = with_route(model, starts=(0,)), model._fitted.route.gaussians
    assert all(is_false(on_all_rows))

    # The memorised posterior, honestly charged against a prior that saw nothing.
    blank = prior._of(*jax.tree.map(np.zeros_like, [prior.mean] * 2))
    gibbs = with_route(on_all_rows, gaussians=(blank, posterior), lam=None)
    seed = model._fitted.digests.seed(model._fitted.options)
    one = with_route(gibbs, drawn=gibbs._fitted.route.with_one_draw(seed).drawn)
    for honest, term in ((gibbs, "kl_upper"), (one, "log_ratio_upper")):
        assert not any(is_false(honest))
        monkeypatch.setattr(_network, term, lambda *_: 0.0)
        assert all(is_false(honest))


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
    # A class pays for the other, for the grid and for its own draws.
    count, measured = np.sum(rows(0)[1] == "no"), free.class_risks["no"]
    drawn = bounds.kl_inv_upper(measured, -math.log(0.0025) / (8 * count))
    expected = bounds.seeger_exact_xi(drawn, free.kl, n=count, delta=0.0225 * grid(free))
    assert free.class_bounds["no"] == pytest.approx(float(expected), rel=1e-4)
    ratio, measured = one.parameters["log_ratio"], one.class_risks["no"]
    expected = bounds.disintegrated(measured, ratio, n=count, delta=0.025 * grid(one))
    assert one.class_bounds["no"] == pytest.approx(float(expected), rel=1e-4)
    assert chain.bound < chain.parameters["bound_at_gamma_half"]


@pytest.mark.parametrize("route", ["learned", "recursive", "hold-out"])
@pytest.mark.usefixtures("pinned_order")
def test_no_prior_depends_on_the_rows_that_score_it(route):
    (X, y), (other_X, other_y) = rows(0), rows(1)
    ours = fit(route)
    scored = np.random.default_rng(0).permutation(N)[N - ours.certificate.n :]
    X[scored], y[scored] = 5 * other_X[scored], other_y[scored]
    before, after = (
        jax.tree.leaves(r.tested.weights if route == "hold-out" else [r.gaussians[:-1], r.lam])
        for r in (ours._fitted.route, fit(route, (X, y))._fitted.route)
    )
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
    with pytest.warns(UserWarning, match="count as errors"):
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
    assert "built again" in " ".join(pb.verify(loaded, X, y, rebuild=True).checked)
    with pytest.raises(pb.VerificationError, match="the order that they were fitted in"):
        pb.verify(loaded, X[::-1], y[::-1])
    lower = dataclasses.replace(model.certificate, bound=model.certificate.bound - 1e-4)
    with pytest.raises(pb.VerificationError, match="certificate's bound"):
        pb.verify(dataclasses.replace(model, certificate=lower), X, y)


@pytest.mark.parametrize(
    ("route", "change", "message"),
    [
        ("data-free", lambda route: {"grid": (1,)}, "place that was paid for"),
        ("one draw", lambda route: {"drawn": route.gaussians[1].mean}, "not the draw"),
        ("recursive", lambda route: {"starts": (0, 0)}, "do not divide"),
    ],
)
def test_verify_refuses_parts_that_no_theorem_covers(route, change, message):
    model = fitted(route)
    with pytest.raises(pb.VerificationError, match=message):
        pb.verify(with_route(model, **change(model._fitted.route)), *rows(0))


@pytest.mark.parametrize("route", ["learned", "recursive", "hold-out"])
def test_only_rebuilding_finds_a_prior_that_saw_the_scored_rows(monkeypatch, route):
    honest = _train.FitContext.rows
    with monkeypatch.context() as patch:
        patch.setattr(
            _train.FitContext, "rows", lambda context, start, stop=None: honest(context, start)
        )
        cheat = fit(route)
    assert "--rebuild" in pb.verify(cheat, *rows(0)).trusted[0]
    with pytest.raises(pb.VerificationError, match="comes out differently"):
        pb.verify(cheat, *rows(0), rebuild=True)


def test_rebuilding_needs_the_augmentation_again():
    def augment(key, x):
        return 2 * x

    model = fit("hold-out", augment=augment)
    assert "built again" in " ".join(
        pb.verify(model, *rows(0), rebuild=True, augment=augment).checked
    )
    with pytest.raises(pb.InputError, match="augment=function"):
        pb.verify(model, *rows(0), rebuild=True)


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


def test_a_class_that_the_first_weights_rule_out_is_still_learned():
    y = np.arange(600) % 3
    X = 200 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(600, 3))
    network = custom(lambda bias, x: x + bias, np.array([0.0, 0.0, -320.0]))
    model = pb.networks.fit(network, X, y, prior="data-free", prior_std=15, epochs=500, passes=1)
    assert model.certificate.class_risks[2] < 0.1


class Weights(NamedTuple):
    """A tree that no file could describe."""

    w: np.ndarray


def linear(weights, x):
    return x @ weights.w


def own_network(width=D):
    return custom(linear, Weights(np.zeros((width, 2))))


def test_a_custom_network_is_saved_and_loaded_again_with_its_function(tmp_path):
    (X, y), path, key = rows(0), tmp_path / "model", jax.random.key(0)
    model = pb.networks.fit(own_network(), X, y, prior="data-free", epochs=300, passes=2)
    assert model.risk(*rows(1)) < model.certificate.bound < 0.5
    assert "initial weights" in " ".join(model.certificate.assumptions)
    model.save(path)
    loaded = pb.load(path, architecture=own_network())
    assert np.array_equal(loaded.predict(X, key=key), model.predict(X, key=key))
    assert pb.verify(loaded, X, y, rebuild=True).certificate == model.certificate
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_mean(X), model.predict_mean(X))

    other = custom(lambda weights, x: -x @ weights.w, Weights(np.zeros((D, 2))))
    with pytest.raises(pb.VerificationError, match="certificate's bound"):
        pb.verify(path, X, y, architecture=other)
    for architecture, message in [
        (None, "holds no code"),
        (own_network(3), r"it has params.w \(3, 2\)"),
        (custom(linear, {"v": np.zeros((D, 2))}), r"it has params\['v'\]"),
    ]:
        with pytest.raises(pb.InputError, match=message):
            pb.load(path, architecture=architecture)
    fitted("hold-out").save(path)
    with pytest.raises(pb.InputError, match="Drop architecture"):
        pb.load(path, architecture=other)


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
