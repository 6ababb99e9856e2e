import itertools

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

import pacbayes_jax as pb

import exact

pytestmark = pytest.mark.usefixtures("x64")

PAIRS = list(itertools.product(exact.FAMILIES, repeat=2))


@jax.jit
def divergences(posterior, prior, order):
    return {
        "kl": pb.kl(posterior, prior),
        "renyi": pb.renyi(posterior, prior, alpha=order),
        "chi_square": pb.chi_square(posterior, prior),
        "f": pb.f_divergence(posterior, prior, p=order),
    }


@jax.jit
def gradients(posterior, prior, order):
    """Of the KL and of the f-divergence, which passes through the Renyi divergence."""
    pair, unravel = ravel_pytree((posterior, prior))
    return jax.jacrev(lambda v: [pb.kl(*unravel(v)), pb.f_divergence(*unravel(v), p=order)])(pair)


def draw_pair(ours, theirs, std=0.7):
    rng = np.random.default_rng(1)
    return exact.draw_gaussian(ours, rng, std=std), exact.draw_gaussian(theirs, rng)


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_every_pair_agrees_with_mpmath(ours, theirs):
    pair = draw_pair(ours, theirs)
    found = divergences(*pair, 2.5)
    expected = {
        "kl": exact.kl(*pair),
        "renyi": exact.renyi(*pair, 2.5),
        "chi_square": exact.mp.expm1(exact.renyi(*pair, 2)),
        "f": exact.mp.expm1(1.5 * exact.renyi(*pair, 2.5)),
    }
    for name, value in expected.items():
        assert 0 < value < np.inf
        assert_allclose(found[name], float(value), rtol=1e-12, err_msg=name)
    assert_allclose(divergences(*pair, 0.3)["renyi"], float(exact.renyi(*pair, 0.3)), rtol=1e-12)
    assert_allclose(divergences(*pair, 1.0)["renyi"], found["kl"], rtol=1e-14)


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_a_posterior_that_is_too_wide_diverges(ours, theirs):
    pair = draw_pair(ours, theirs, std=3.0)
    found = divergences(*pair, 2.5)
    assert np.isfinite(found.pop("kl"))
    assert set(map(float, found.values())) == {np.inf}


def test_one_wide_direction_is_enough_to_diverge():
    prior = pb.DiagonalGaussian(np.zeros(4), 1.0)
    # Every std is near 1, but the variance along (1, 1, 1, 1) is 1 + 3 r.
    for r, finite in [(0.33, True), (0.34, False)]:
        posterior = pb.FullGaussian(np.zeros(4), np.linalg.cholesky((1 - r) * np.eye(4) + r))
        assert np.isfinite(divergences(posterior, prior, 2.0)["chi_square"]) == finite


@pytest.mark.parametrize("family", exact.FAMILIES)
def test_a_gaussian_is_at_zero_from_itself_and_never_below(family):
    for seed in range(10):
        gaussian = exact.draw_gaussian(family, np.random.default_rng(seed))
        assert all(0 <= value < 1e-14 for value in divergences(gaussian, gaussian, 2.5).values())


@pytest.mark.parametrize("family", ["diagonal", "full"])
def test_gradients_in_both_arguments_match_finite_differences(family):
    pair = draw_pair(family, family)
    point, unravel = ravel_pytree(pair)
    direction, step = np.random.default_rng(2).normal(size=point.size), 1e-6
    ahead, behind = (divergences(*unravel(point + h * direction), 2.5) for h in (step, -step))
    for name, gradient in zip(["kl", "f"], gradients(*pair, 2.5), strict=True):
        assert_allclose(gradient @ direction, (ahead[name] - behind[name]) / (2 * step), rtol=1e-6)


@pytest.mark.parametrize("family", ["diagonal", "full"])
def test_gradients_vanish_at_the_prior_and_where_the_divergence_is_infinite(family):
    wide, prior = draw_pair(family, family, std=3.0)
    assert_allclose(gradients(prior, prior, 2.5), 0, atol=1e-12)
    assert_allclose(gradients(wide, prior, 2.5)[1], 0, atol=0)


@pytest.mark.parametrize("family", ["diagonal", "full"])
def test_nan_is_never_turned_into_a_number(family):
    posterior, prior = draw_pair(family, family, std=3.0)
    point, unravel = ravel_pytree(posterior)
    for index in (0, 4):  # a mean, and a log scale
        found = divergences(unravel(point.at[index].set(np.nan)), prior, 2.5)
        assert np.isnan(list(found.values())).all()


@pytest.mark.parametrize("shared", [True, False])
def test_classes_add_their_divergences(shared):
    rng = np.random.default_rng(3)
    parts = [exact.draw_gaussian("full", rng, std=0.7) for _ in range(2)]
    priors = [exact.draw_gaussian("full", rng) for _ in range(2)]
    if shared:
        parts[1] = pb.FullGaussian(parts[1].mean, parts[0].scale_tril)

    def join(classes, shared):
        factors = np.stack([part.scale_tril for part in classes])
        mean = np.stack([part.mean for part in classes], axis=1)
        return pb.FullGaussian(mean, factors[0] if shared else factors)

    found = divergences(join(parts, shared), join(priors, False), 2.0)
    assert_allclose(found["kl"], float(sum(map(exact.kl, parts, priors))), rtol=1e-12)
    assert_allclose(found["renyi"], float(sum(map(exact.renyi, parts, priors, [2, 2]))), rtol=1e-12)


def test_every_leaf_of_a_tree_pays():
    ones = {"a": np.ones((2, 3)), "b": [np.ones(()), np.ones(4)]}
    prior = pb.IsotropicGaussian(jax.tree.map(np.zeros_like, ones), 1.0)
    assert jax.jit(pb.kl)(pb.DiagonalGaussian(ones, 1.0), prior) == 11 / 2


def test_an_order_out_of_range_raises_or_is_nan_under_jit():
    pair = draw_pair("diagonal", "diagonal")
    with pytest.raises(pb.InputError, match="alpha > 0"):
        pb.renyi(*pair, alpha=0)
    with pytest.raises(pb.InputError, match="p > 1"):
        pb.f_divergence(*pair, p=1)
    assert np.isnan(divergences(*pair, -1.0)["renyi"])
    assert np.isnan(divergences(*pair, 0.5)["f"])


def test_gaussians_over_different_weights_are_refused():
    vector = pb.DiagonalGaussian(np.zeros(4), 1.0)
    for mean in (np.zeros(1), np.zeros((4, 1)), {"w": np.zeros(4)}):
        with pytest.raises(pb.InputError, match="same weights"):
            pb.kl(vector, pb.DiagonalGaussian(mean, 1.0))
    with pytest.raises(pb.InputError, match="prior must be"):
        pb.kl(vector, np.zeros(4))
