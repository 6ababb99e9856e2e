"""A search converges, or says why it did not."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import pacbayes_jax as pb

KEY, LINEAR = jax.random.key(0), pb.risks.linear_zero_one()
PRIOR = pb.DiagonalGaussian(np.zeros(3), 1.0)
_rng = np.random.default_rng(0)
ROOMS = _rng.integers(1, 7, 300)
HOUSES = np.column_stack([_rng.lognormal(15, 0.4, 300), ROOMS, np.ones(300)])
Y = (ROOMS > 3).astype(int)
PLAIN = HOUSES / [3e6, 1, 1]


def train(X, risk=LINEAR, start=PRIOR, **options):
    return pb.train(pb.objective(risk, PRIOR, n=len(Y)), start, X, Y, steps=100, **options)


def margin(score, y):
    return score * (2 * y - 1)


def sampled(loss, surrogate=None):
    return pb.risks.sampled(jnp.dot, loss, surrogate)


@pytest.mark.parametrize("start", [PRIOR, pb.FullGaussian.from_diagonal(PRIOR)])
@pytest.mark.parametrize("size", [1, 500])  # prices, and timestamps
def test_a_large_column_does_not_drown_the_others(start, size):
    X = HOUSES * [size, 1, 1]
    posterior, history = train(X, start=start)
    bound = pb.certify(LINEAR, posterior, PRIOR, X, Y, prior_data="none").bound
    assert bound == pytest.approx(float(history.objective[-1]), rel=1e-3)
    assert bound < 0.25  # the commonest class gives 0.57


@pytest.mark.parametrize(("size", "cause"), [(1e20, "too large"), (1e-20, "too small")])
def test_columns_whose_squares_leave_float32_are_named(size, cause):
    with pytest.raises(pb.InputError, match=f"Column 1 of X.*{cause} for float32"):
        train(PLAIN * size)


def test_a_memory_map_is_rescued_or_refused_alike(tmp_path):
    X = np.memmap(tmp_path / "rows", "float32", "w+", shape=HOUSES.shape)
    X[:] = HOUSES
    assert train(X)[1].objective[-1] < 0.25
    X[:, 0] *= 1e15
    with pytest.raises(pb.InputError, match=r"Column 0 of X.*too large"):
        train(X)


def test_any_object_with_init_and_update_trains_and_is_warned_of_a_stall():
    optimizer = optax.MultiSteps(optax.adam(0.3), every_k_schedule=2)
    objective = train(PLAIN, optimizer=optimizer)[1].objective
    assert objective[0] == objective[1] > 0.55 > 0.3 > objective[-1]
    with pytest.warns(UserWarning, match="column 0 of X"):
        train(HOUSES, optimizer=optimizer)
    with pytest.raises(pb.InputError, match="optax transformation"):
        train(PLAIN, optimizer=optax.MultiSteps)


def test_an_optimizer_that_diverges_is_named():
    with pytest.raises(pb.InputError, match=r"broke down.*smaller rate"):
        train(PLAIN, optimizer=optax.sgd(-1e30))


@pytest.mark.parametrize(
    "loss", [lambda s, y: margin(s, y) <= 0, lambda s, y: jnp.where((s > 0) == y, 0.0, 1.0)]
)
def test_a_loss_with_no_gradient_needs_a_surrogate_even_under_jit(loss):
    with pytest.raises(pb.InputError, match=r"loss_fn has no gradient.*surrogate="):
        jax.jit(lambda X: train(X, sampled(loss), key=KEY))(PLAIN)
    objective = pb.objective(sampled(loss, loss), PRIOR, n=len(Y))
    with pytest.raises(pb.InputError, match="surrogate has no gradient"):
        pb.training.init(objective, PRIOR, PLAIN, Y, optimizer=optax.sgd(1), key=KEY)


def test_a_sampled_risk_says_which_of_its_parts_failed():
    # Each loss is chosen by a label, so that one compiled search serves all three.
    def loss(score, y):
        losses = [jnp.square, lambda s: 1 / (1 + jnp.exp(s)), jax.nn.sigmoid]
        return jax.lax.switch(y, losses, score)

    objective = pb.objective(sampled(loss), PRIOR, n=20)
    causes = [r"loss_fn left \[0, 1\]: it gave", r"gradient was NaN.*X reaches", "loss is flat"]
    for y, cause in enumerate(causes):
        with pytest.raises(pb.InputError, match=cause):
            pb.train(objective, PRIOR, HOUSES[:20], np.full(20, y), steps=3, key=KEY)


@pytest.mark.usefixtures("x64")
def test_minibatches_of_float64_rows_keep_a_float32_factor():
    prior = pb.FullGaussian(np.zeros(3, "float32"), np.eye(3))
    objective = pb.objective(LINEAR, prior, n=len(Y))
    trained = jax.eval_shape(lambda: pb.train(objective, prior, PLAIN, Y, batch_size=9, key=KEY))
    assert trained[0].lower.dtype == np.float32
