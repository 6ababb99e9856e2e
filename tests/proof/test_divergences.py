"""The proof's divergences are upper bounds, and close ones."""

import itertools

import jax
import numpy as np
import pytest
from flint import arb, arb_mat
from scipy.linalg import solve_triangular

import pacbayes_jax as pb
from pacbayes_jax.proof import _factors, _leaves
from pacbayes_jax.proof._balls import precise
from pacbayes_jax.proof._divergences import kl_upper, renyi_upper
from pacbayes_jax.proof._factors import exact_sum, norm_upper

import exact

pytestmark = pytest.mark.usefixtures("x64")


def assert_tight(posterior, prior, slack):
    truth = exact.kl(posterior, prior)
    assert truth <= kl_upper(posterior, prior) <= truth + slack * (1 + truth)
    truth = exact.renyi(posterior, prior, 2.5)
    assert truth <= renyi_upper(posterior, prior, 2.5) <= truth + slack * (1 + truth)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("ours", "theirs"), list(itertools.product(exact.FAMILIES, repeat=2)))
def test_every_pair_of_families(ours, theirs, dtype):
    rng = np.random.default_rng(0)
    for std in (1e-9, 0.6, 3.0):  # the last is too wide for a finite Renyi divergence
        posterior = exact.draw_gaussian(ours, rng, dtype=dtype, std=std)
        assert_tight(posterior, exact.draw_gaussian(theirs, rng, dtype=dtype), 1e-12)


@pytest.mark.parametrize("family", exact.FAMILIES)
def test_near_the_prior_the_budget_holds_where_the_textbook_formula_does_not(family):
    rng, shortfalls = np.random.default_rng(0), []
    for _ in range(60):
        prior = exact.draw_gaussian(family, rng, std=np.exp(rng.normal()))
        posterior = jax.tree.map(lambda x: np.asarray(x) + 1e-9 * rng.normal(size=x.shape), prior)
        truth = exact.kl(posterior, prior)
        assert 0 < truth <= kl_upper(posterior, prior) < 1e-11
        ours, theirs = (np.array(exact.moments(g)[1].tolist(), float) for g in (posterior, prior))
        ratio = np.linalg.solve(theirs, ours)
        shortfalls.append(truth - (np.trace(ratio) - 4 - np.linalg.slogdet(ratio)[1]) / 2)
    assert max(shortfalls) > 1e-16


def test_the_budget_covers_the_worst_exp_that_it_allows(monkeypatch):
    posterior, prior = (pb.DiagonalGaussian(np.zeros(4), std) for std in (1.001, 0.999))
    # Low for the posterior and high for the prior, by 6 of the 8 roundings allowed.
    real = np.exp
    monkeypatch.setattr(np, "exp", lambda x: real(x) * (1 - np.sign(x) * 6 * 2.0**-53))
    assert kl_upper(posterior, prior) >= exact.kl(posterior, prior)


@pytest.mark.parametrize("error", [-1e-9, 1e-9, -1e-3])
def test_nothing_rests_on_the_accuracy_of_the_triangular_solver(error, monkeypatch):
    rng = np.random.default_rng(0)
    posterior, prior = exact.draw_gaussian("full", rng, std=0.6), exact.draw_gaussian("full", rng)
    monkeypatch.setattr(
        "pacbayes_jax.proof._factors.solve_triangular",
        lambda *args, **options: solve_triangular(*args, **options) * (1 + error),
    )
    assert_tight(posterior, prior, 1e-7)


def test_the_budget_covers_a_shift_that_cancels_across_a_narrow_prior():
    rng = np.random.default_rng(0)
    for _ in range(40):
        # The inverse of this factor is exact, so only the product with the shift rounds.
        factor = np.array([[1, 0], [1e5 * rng.uniform(1, 2), 1]])
        prior = pb.FullGaussian(np.zeros(2), factor)
        assert_tight(pb.FullGaussian(factor @ rng.normal(size=2), factor), prior, 1e-7)


@pytest.mark.parametrize("shape", ["rows", "columns", "collinear"])
@pytest.mark.parametrize("condition", [1e4, 1e8, 1e13])
def test_an_ill_conditioned_prior(shape, condition):
    rng, scales = np.random.default_rng(0), np.geomspace(1, 1 / condition, 4)
    for _ in range(5):
        factor = np.eye(4) + np.tril(rng.normal(size=(4, 4)), -1)
        if shape == "collinear":
            factor = np.linalg.qr(scales[:, None] * rng.normal(size=(4, 4)))[1].T
            factor = factor * np.sign(np.diag(factor))
        else:
            factor = factor * (scales[:, None] if shape == "rows" else scales)
        prior = pb.FullGaussian(np.zeros(4), factor)
        white = exact.draw_gaussian("full", rng, std=0.6)
        near = pb.FullGaussian(factor @ white.mean, factor @ white.scale_tril)
        for posterior in (prior, near, exact.draw_gaussian("diagonal", rng)):
            assert_tight(posterior, prior, 1e-7)


def test_a_prior_too_singular_even_for_balls_is_refused():
    lower = np.tril(np.random.default_rng(0).normal(size=(8, 8)), -1)
    prior = pb.FullGaussian(np.zeros(8), lower + 1e-17 * np.eye(8))
    with pytest.raises(pb.InputError, match="too close to singular"):
        kl_upper(prior, prior)
    assert renyi_upper(prior, prior, 2.0) == np.inf


@pytest.mark.parametrize("family", ["diagonal", "full"])
def test_the_edge_of_divergence_is_never_crossed(family):
    prior = pb.DiagonalGaussian(np.zeros(4), 1.0)
    edge = np.log(2) / 2
    for log_std in [edge + k * np.spacing(edge) for k in (-1e9, -2, -1, 0, 1, 2)]:
        posterior = pb.DiagonalGaussian._of(np.zeros(4), np.array([log_std, 0, 0, 0]))
        if family == "full":
            posterior = pb.FullGaussian.from_diagonal(posterior)
        assert renyi_upper(posterior, prior, 2.0) >= exact.renyi(posterior, prior, 2)


@pytest.mark.parametrize("shared_prior", [True, False])
def test_a_shared_factor_is_paid_for_by_every_class(shared_prior):
    rng = np.random.default_rng(0)
    means, factor = rng.normal(size=(4, 3)), exact.draw_gaussian("full", rng, std=0.6).scale_tril
    wide = exact.draw_gaussian("full", rng).scale_tril if shared_prior else np.eye(4)
    posterior, prior = pb.FullGaussian(means, factor), pb.FullGaussian(0 * means, wide)
    classes = [(pb.FullGaussian(m, factor), pb.FullGaussian(0 * m, wide)) for m in means.T]
    truth = sum(exact.kl(*pair) for pair in classes)
    assert truth <= kl_upper(posterior, prior) <= truth + 1e-10
    truth = sum(exact.renyi(*pair, 2) for pair in classes)
    assert truth <= renyi_upper(posterior, prior, 2.0) <= truth + 1e-10


def test_values_beyond_the_budgets_range_are_refused():
    prior = pb.DiagonalGaussian(np.zeros(4), 1.0)
    with pytest.raises(pb.InputError, match="overflows"):
        kl_upper(pb.DiagonalGaussian(np.full(4, 1e200), 1.0), prior)
    with pytest.raises(pb.InputError, match="standard deviation outside"):
        kl_upper(pb.DiagonalGaussian(np.zeros(4), 1e-100), prior)


def pair_of(ours, theirs, seed=0):
    rng = np.random.default_rng(seed)
    return exact.draw_gaussian(ours, rng, std=0.6), exact.draw_gaussian(theirs, rng)


@pytest.mark.parametrize("family", ["diagonal", "full"])
def test_wide_balls_only_raise_a_divergence(family, slack):
    for seed in range(4):
        assert_tight(*pair_of(family, family, seed), 10 * slack)


def test_a_sum_is_enclosed_though_it_cancels_or_rounds():
    ball = exact_sum(np.array([1e17, 1, 2.0**-53, -1e17]))
    assert (ball.mid(), float(ball.rad())) == (1, pytest.approx(2.0**-51, rel=1e-6, abs=0))
    with pytest.raises(pb.InputError, match="overflows"):
        exact_sum(np.full(2, 1e308))


def test_a_norm_carries_its_whole_budget(coarse):
    rng = np.random.default_rng(0)
    left, right, offset = (rng.normal(size=shape) for shape in ((2, 5), (5, 3), (2, 3)))
    epsilon = 2 * ((5 + 8) * coarse.U + coarse.EXP_ERROR)
    entries = abs(left @ right - offset) * (1 + 4 * coarse.U) + epsilon * abs(left) @ abs(right)
    expected = np.linalg.norm(entries) * (1 + 4 * coarse.U) + coarse.UNDERFLOW
    assert abs(float(norm_upper(left, right, offset)) - expected) < 1e-13


def test_a_norm_covers_the_rounding_of_its_sum_without_the_budget(monkeypatch):
    for name in ("U", "EXP_ERROR"):
        monkeypatch.setattr(_factors, name, 0)
        monkeypatch.setattr(_leaves, name, 0)
    with precise():
        assert norm_upper(np.eye(1), np.array([[1, 2.0**-30]]), 0) > 1 + arb(2.0**-61)


def test_squares_of_balls_reach_their_far_ends():
    with precise():
        assert _factors._squares(arb_mat([[1, 1e-100]])) > 1
    assert 13 <= _factors._squares(arb_mat([[arb(1, 1), arb(-2, 1)]])) < 13.001


@pytest.mark.parametrize("family", ["diagonal", "full"])
def test_a_diagonal_priors_squares_carry_their_whole_budget(family, coarse):
    posterior, prior = pair_of(family, "diagonal")
    (mean, covariance), (mean0, covariance0) = exact.moments(posterior), exact.moments(prior)
    squares = sum(
        (covariance[i, i] + (mean[i] - mean0[i]) ** 2) / covariance0[i, i] for i in range(4)
    )
    budget = (squares * (4 * coarse.EXP_ERROR + 8 * coarse.U) + coarse.UNDERFLOW) / 2
    assert abs(kl_upper(posterior, prior) - exact.kl(posterior, prior) - budget) < 1e-13


def test_an_inverse_that_is_used_pays_for_its_defect(monkeypatch):
    monkeypatch.setattr(_factors, "_SMALL_DEFECT", 1)
    monkeypatch.setattr(_factors, "solve_triangular", lambda a, b, lower: 0.99 * np.linalg.inv(a))
    posterior, prior = pair_of("full", "full")
    both = np.column_stack([posterior.scale_tril, posterior.mean - prior.mean])
    squares = np.sum(np.linalg.solve(prior.scale_tril, both) ** 2)
    budget = squares * ((0.99 / (1 - 0.01 * 4**0.5)) ** 2 - 1) / 2
    assert abs(kl_upper(posterior, prior) - exact.kl(posterior, prior) - budget) < 1e-11


def test_a_whitener_that_is_used_pays_for_its_defect(monkeypatch):
    # M is 2 * 1 - 0.25 times the identity, and the whitener makes that 0.99.
    posterior = exact.from_leaves(np.ones(4), np.full(4, np.log(0.5)), np.zeros((4, 4)))
    prior = exact.from_leaves(np.zeros(4), 0)
    monkeypatch.setattr(_factors, "_SMALL_DEFECT", 1)
    monkeypatch.setattr(_factors, "_whitener", lambda *_: np.eye(4) * (0.99 / 1.75) ** 0.5)
    ratio = 0.99 / (1 - 0.01 * 4**0.5)
    budget = 4 / 1.75 * (ratio - 1) + 4 * np.log(ratio) / 2
    assert (
        abs(renyi_upper(posterior, prior, 2.0) - exact.renyi(posterior, prior, 2) - budget) < 1e-12
    )


def test_nothing_rests_on_the_solvers_zeros(monkeypatch):
    monkeypatch.setattr(
        _factors, "solve_triangular", lambda a, b, lower: np.linalg.solve(a, b) + 0.01
    )
    assert_tight(*pair_of("full", "full"), 1e-12)


@pytest.mark.parametrize("scale", [0.01, 0.3, 1])
def test_no_whitener_passes_a_mixture_that_is_not_positive_definite(scale, monkeypatch):
    # Two negative directions leave the determinant positive.
    monkeypatch.setattr(_factors, "_whitener", lambda *_: np.diag([scale, scale, 1]))
    posterior = exact.from_leaves(np.ones(3), [0.35, 0.35, 0], np.zeros((3, 3)))
    assert renyi_upper(posterior, exact.from_leaves(np.zeros(3), 0), 2.0) == np.inf


@pytest.mark.parametrize("defect", [0, 1e-8], ids=["on balls", "in floats"])
def test_each_class_pays_for_its_own_factor(defect, monkeypatch):
    monkeypatch.setattr(_factors, "_SMALL_DEFECT", defect)
    classes = [pair_of("full", "full", seed) for seed in range(3)]
    posterior, prior = (
        exact.from_leaves(
            np.transpose([g.mean for g in side]),
            [g.log_diagonal for g in side],
            [g.lower for g in side],
        )
        for side in zip(*classes, strict=True)
    )
    exact.assert_above(kl_upper(posterior, prior), sum(exact.kl(*c) for c in classes), 1e-11)
    truth = sum(exact.renyi(*pair, 2) for pair in classes)
    exact.assert_above(renyi_upper(posterior, prior, 2.0), truth, 1e-11)


@pytest.mark.parametrize("name", ["posterior", "prior"])
def test_a_subclass_has_no_twin(name):
    class Wider(pb.DiagonalGaussian):
        def sample(self, key):
            return 2 * super().sample(key)

    known = exact.from_leaves([0], [0])
    pair = {"posterior": known, "prior": known, name: Wider._of(known.mean, known.log_std)}
    with pytest.raises(pb.InputError, match=f"{name} is a Wider.*: IsotropicGaussian, Diagonal"):
        kl_upper(**pair)
