"""The fast draws have the law of real ones, and the proof's steps match references."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from scipy import integrate, stats

import pacbayes_jax as pb
from pacbayes_jax.architectures import _convolutions, factored
from pacbayes_jax.certificates._budget import Budget
from pacbayes_jax.certificates._monte_carlo import Draws, monte_carlo
from pacbayes_jax.networks import cnn, jitter, mlp, zero_one
from pacbayes_jax.proof._draws import grid_share, is_wrong, last_layer_upper, log_ratio_upper
from pacbayes_jax.routes._network import frequencies

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
IMAGE = RNG.uniform(0.5, 1, (5, 3)).astype(np.float32)


def random_posterior(architecture, classes, seed=0):
    rng = np.random.default_rng(seed)
    shapes = [{"w": w, "b": w[-1:]} for w in architecture._shapes(IMAGE.shape, classes)]

    def filled(low, high):
        return [{k: rng.uniform(low, high, s).astype("f4") for k, s in x.items()} for x in shapes]

    return pb.DiagonalGaussian._of(filled(-0.4, 0.6), filled(-2.0, -0.7))


def real_scores(architecture, posterior, count):
    """Whole sets of weights, drawn by NumPy."""
    rng = np.random.default_rng(1)
    weights = jax.tree.map(
        lambda m, s: rng.normal(m, np.exp(s), (count, *m.shape)), posterior.mean, posterior.log_std
    )
    return np.asarray(jax.jit(jax.vmap(architecture.apply, (0, None)))(weights, IMAGE))


@pytest.mark.parametrize("architecture", [mlp([4, 3]), cnn([2], [3])], ids=["dense", "conv"])
def test_the_fast_and_the_general_path_agree_in_distribution(architecture):
    posterior, n = random_posterior(architecture, 3), 1000
    X, y = np.tile(IMAGE, (n, 1, 1)), np.zeros(n, int)
    draws = Draws(zero_one(architecture), posterior, X, y, np.arange(n))
    ((rows, drawn),) = draws.blocks(KEY, 8)
    fast, real = drawn.scores, real_scores(architecture, posterior, 8 * n)
    for direction in ([1, -1, 0], [0, 1, -1], [1, 1, -2]):  # each row is shifted by its own number
        assert stats.ks_2samp(fast @ direction, real @ direction).pvalue > 0.002
    assert draws.losses(rows, drawn).mean() == pytest.approx((real.argmax(1) > 0).mean(), abs=0.02)
    # Rows that shared a draw would have means far more variable than this.
    leads = (fast @ [1, -1, 0]).reshape(8, n)
    assert leads.mean(axis=1).std() < 2 * leads.std() / np.sqrt(n)


def test_the_last_layer_is_exact():
    mean, std = np.array([0.3, 0, 0.1]), np.array([1, 0.01, 0.5])
    wins = integrate.quad(
        lambda t: stats.norm.pdf(t, 0.3) * stats.norm.cdf(t, mean[1:], std[1:]).prod(),
        -9,
        9,
        points=[0],
    )[0]
    own = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000, 0.3)[:, None]
    mean, std, scores = np.broadcast_arrays(mean, std, own)
    y = np.zeros(len(own), int)
    assert last_layer_upper(mean, std, scores, y).mean() == pytest.approx(1 - wins, abs=1e-5)
    two = last_layer_upper(mean[:1, ::2], std[:1, ::2], scores[:1, ::2], y[:1])[0]
    assert 0 <= two - mpmath.ncdf(-0.2 / mpmath.sqrt(1.25)) < 1e-12


@pytest.mark.parametrize("classes", [2, 3])
def test_a_tie_is_an_error(classes):
    scores, y = np.array([[1.0, 1, 0], [1, 0, 0]])[:, :classes], np.zeros(2, int)
    assert list(is_wrong(scores, y)) == [1, 0]
    assert last_layer_upper(scores, 0 * scores, scores, y) == pytest.approx([1, 0], abs=1e-12)


def test_the_certified_loss_covers_the_answers_where_float32_hides_the_std():
    layer = {"w": np.zeros((1, 3), "f4"), "b": np.ones(3, "f4")}
    X, y = np.zeros((1000, 1), "f4"), np.ones(1000, int)
    for std, error in ((1e-9, 2 / 3), (1e-30, 1)):  # the second's square underflows
        draws = Draws(zero_one(mlp([])), pb.IsotropicGaussian([layer], std), X, y, np.arange(1000))
        ((rows, drawn),) = draws.blocks(KEY, 4)
        assert np.mean(drawn.scores.argmax(axis=1) != 1) == pytest.approx(error, abs=0.025)
        assert draws.losses(rows, drawn).mean() == pytest.approx(error, abs=0.025)


def test_the_log_ratio_and_the_grid_are_rounded_against_us():
    posterior, prior = (pb.DiagonalGaussian(RNG.normal(size=9), s) for s in (0.3, 0.7))
    weights = RNG.normal(size=(1, 9))
    with mpmath.workdps(40):
        ours, theirs = (
            sum(
                mpmath.log(mpmath.npdf(w, float(m), mpmath.exp(float(s))))
                for w, m, s in zip(weights[0], g.mean, g.log_std, strict=True)
            )
            for g in (posterior, prior)
        )
        assert 0 <= log_ratio_upper(weights, posterior, prior) - (ours - theirs) < 1e-11
        assert 0 <= 0.05 * mpmath.mpf(36) / mpmath.pi**4 / 21**2 - grid_share(0.05, [3, 7]) < 1e-19


def test_the_frequencies_of_the_recursion_are_bounded_at_their_rate():
    def erring(chance):
        layer = {"w": np.zeros((1, 2), "f4"), "b": np.float32([0, stats.norm.ppf(chance) * 2**0.5])}
        posterior = pb.IsotropicGaussian([layer], 1.0)
        return Draws(
            zero_one(mlp([])), posterior, np.zeros((99, 1)), np.zeros(99, int), np.arange(99)
        )

    a, b = 0.2, 0.4
    truth = np.array([1 - (1 - a) * b, a, a * (1 - b)])
    now, before = erring(a), erring(b)
    runs = [frequencies(now, before, jax.random.key(i), 1) for i in range(60)]
    found = [[monte_carlo(totals, 1, Budget.of(0.1)) for totals in run] for run in runs]
    bounds, means = np.moveaxis(found, 2, 0)
    assert np.all((bounds < truth).mean(axis=0) <= 0.1)
    # With no Monte-Carlo term they are unbiased, and so too low half of the time.
    assert means.mean(axis=0) == pytest.approx(truth, abs=0.015)
    assert (means[:, 0] < truth[0]).mean() > 0.3


def test_the_training_convolution_has_the_plain_one_s_gradient():
    h, w = RNG.normal(size=(2, 5, 4, 6)).astype("f4"), RNG.normal(size=(3, 3, 6, 7)).astype("f4")
    ours, plain = (
        jax.jit(jax.grad(lambda h, w, f=f: jnp.sin(f(h, w)).sum(), (0, 1)))(h, w)
        for f in (_convolutions._trainable, _convolutions._by_patches)
    )
    for a, b in zip(ours, plain, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-3)


def test_the_kl_of_factored_stds():
    part = factored.Factored(RNG.normal(size=(2, 3, 1)) / 3, RNG.normal(size=4) / 3)
    log_std = factored.spelled_out(part)
    expected = np.sum((np.exp(2 * log_std) - 1) / 2 - log_std)
    assert jax.jit(factored.kl_of)(part) == pytest.approx(expected, rel=1e-5)


def test_jitter_shifts_and_mirrors_every_channel_alike():
    image = np.zeros((5, 7, 2), "f4")
    image[2, 1] = 1, 2
    augment = jax.jit(jax.vmap(jitter(shift=1, rotate=0, zoom=0, flip=True), (0, None)))
    moved = np.asarray(augment(jax.random.split(KEY, 400), image))
    assert np.array_equal(moved[..., 1], 2 * moved[..., 0])
    reached = {tuple(place) for place in np.argwhere(moved[..., 0] == 1)[:, 1:]}
    assert reached == {(i, j) for i in (1, 2, 3) for j in (0, 1, 2, 4, 5, 6)}


DENSE = mlp([4, 3])
POSTERIOR = random_posterior(DENSE, 3)
HUGE = POSTERIOR._of(jax.tree.map(lambda m: m * 1e30, POSTERIOR.mean), POSTERIOR.log_std)


@pytest.mark.parametrize(
    ("posterior", "x", "label", "message"),
    [
        (POSTERIOR, IMAGE, 3, "has 3 outputs"),
        (POSTERIOR, IMAGE, -1, "has 3 outputs"),
        (POSTERIOR, IMAGE[1:], 0, "do not fit this architecture"),
        (HUGE, IMAGE, 0, "NaN or infinite"),
    ],
)
def test_bad_input(posterior, x, label, message):
    X, y = np.tile(x, (1000, 1, 1)), np.full(1000, label)
    with pytest.raises(pb.InputError, match=message):
        pb.certify(
            zero_one(DENSE), posterior, POSTERIOR, X, y, prior_data="none", key=KEY, passes=8
        )
