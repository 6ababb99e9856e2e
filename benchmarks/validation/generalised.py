"""The certificates of `pb.gibbs`. Most posteriors pick the luckiest of equally good models."""

import numpy as np
from populations import about, coins, draw_key, matched_lam
from scipy.special import ndtr
from scipy.stats import norm
from tally import DELTA, main_statement

import pacbayes_jax as pb

GIVEN = {"delta": DELTA, "prior_data": "none"}
MODELS = 200


def luckiest(losses, prior=None):
    """All the weight on one model, however many tie."""
    risks = np.where(True if prior is None else prior > 0, losses.mean(axis=0), np.inf)
    return pb.gibbs.finite(1.0 * (np.arange(len(risks)) != risks.argmin()), lam=1e6, prior=prior)


def finite(rng):
    losses = rng.arranged_rows(rng.random((about(rng, 100), MODELS)) < 0.3)
    found = pb.gibbs.certify_finite(luckiest(losses), losses, **GIVEN)
    yield "`seeger_exact_xi`", main_statement(found, 0.3)

    # With no errors and a large lam, Catoni's bound is attained. Here some model is flawless just
    # less often than delta, and its certificate is then false.
    n = 50
    risk = 1 - (0.95 * DELTA / MODELS) ** (1 / n)
    losses = rng.arranged_rows(rng.random((n, MODELS)) < risk)
    found = pb.gibbs.certify_finite(luckiest(losses), losses, **GIVEN, theorem="catoni", lam=8 * n)
    yield "`catoni`, at its edge", main_statement(found, risk)

    # These two measure the variance and the second moment of a fractional loss.
    losses = rng.arranged_rows(rng.beta(0.3, 0.7, (about(rng, 300), MODELS)))
    for name in ("empirical_bernstein", "unexpected_bernstein"):
        found = pb.gibbs.certify_finite(luckiest(losses), losses, **GIVEN, theorem=name)
        yield f"`{name}`", main_statement(found, 0.3)


def priors(rng):
    losses, lam = rng.arranged_rows(rng.random((about(rng, 100), 2)) < 0.5), 2.0
    exact = pb.gibbs.finite(losses.mean(axis=0), lam=lam)
    found = pb.gibbs.certify_finite(exact, losses, **GIVEN, theorem="lever", lam=lam)
    yield "`lever`", main_statement(found, 0.5)

    # The draw picks a quarter of the models, and the prior keeps only those.
    losses = rng.arranged_rows(rng.random((about(rng, 100), MODELS)) < 0.5)
    draw = pb.gibbs.private_draw(losses, epsilon=0.1, key=draw_key(rng))
    posterior = luckiest(losses, prior=1.0 * (np.arange(MODELS) % 4 == draw.index % 4))
    found = pb.gibbs.certify_finite(posterior, losses, delta=DELTA, prior_data=draw)
    yield "private prior", main_statement(found, 0.5)


def heavy_tails(rng):
    """Markov's inequality is attained by a loss that is constant but for a very rare windfall."""
    n, size = 20, 10.0
    for name, expected in (("at its edge", 0.95 * DELTA), ("inside its edge", 2 * DELTA)):
        chance = expected / (n * MODELS)
        losses = rng.arranged_rows(size * (rng.random((n, MODELS)) >= chance))
        variance = size**2 * chance * (1 - chance)
        found = pb.gibbs.certify_hostile(luckiest(losses), losses, **GIVEN, variance=variance)
        yield f"`variance=`, {name}", main_statement(found, size * (1 - chance))


def series(rng):
    """A fair chain of two states, whose alpha-mixing coefficient at lag j is memory^j / 4."""
    n, memory = 2000, 0.8
    losses = (rng.integers(2) + np.cumsum(rng.random((n, 1)) < (1 - memory) / 2, axis=0)) % 2
    only = luckiest(losses)
    found = pb.gibbs.certify_hostile(only, losses, **GIVEN, mixing=memory / (1 - memory) / 4)
    yield "`mixing=`", main_statement(found, 0.5)
    # The constants at k = 4.
    root = memory**0.5
    constants = {"variance": 0.25, "norm_squared": 0.5**0.5, "mixing": root / (1 - root) / 2}
    found = pb.gibbs.certify_hostile(only, losses, **GIVEN, **constants)
    yield "`mixing=`, any loss", main_statement(found, 0.5)


def spread(model):
    """The mean and std of each weight, and so of the prediction for a one-hot row."""
    mean, factor = (
        np.asarray(x, float) for x in (model.posterior.mean, model.posterior.scale_tril)
    )
    return mean, np.linalg.norm(factor, axis=1)


def regression(rng):
    """Targets of -1 or 1 at random. With a tolerance of 1, the right sign is enough."""
    X, labels = coins(rng, 80, cells=60)
    y, loss = 2.0 * labels - 1, pb.losses.within(tolerance=1)

    def truth(model):
        mean, std = spread(model)
        return 1 - np.mean(ndtr((2 - mean) / std) - ndtr((-2 - mean) / std)) / 2

    models = [
        pb.gibbs.linear_regression(X, y, sigma=(2 * width) ** 0.5, sigma_prior=width)
        for width in (0.1, 0.12)
    ]
    found = pb.gibbs.certify_regression(models[0], X, y, loss=loss, **GIVEN)
    yield "tolerance", main_statement(found, truth(models[0]))
    average = pb.gibbs.model_average(models)
    found = pb.gibbs.certify_regression(average, [X, X], y, loss=loss, **GIVEN)
    mixed = np.average(list(map(truth, models)), weights=np.asarray(average.weights, float))
    yield "model average", main_statement(found, mixed)

    # The target is 0 or far beyond the clip, and the weight stays near 0.
    n, share, clip = about(rng, 100), 0.3, 2.0
    X, y = rng.arranged(np.ones((n, 1)), 10.0 * (rng.random(n) < share))
    model = pb.gibbs.linear_regression(X, y, sigma=10.0, sigma_prior=0.02)
    options = {"loss": pb.losses.absolute(clip), "theorem": "catoni", "lam": matched_lam(share, n)}
    found = pb.gibbs.certify_regression(model, X, y, **GIVEN, **options)
    (mean,), (std,) = spread(model)
    size = mean * (2 * ndtr(mean / std) - 1) + 2 * std * norm.pdf(mean / std)
    yield "absolute loss", main_statement(found, share * clip + (1 - share) * size)


IN_TIME_ORDER = {"gibbs-series"}
KINDS = {
    "gibbs-finite": finite,
    "gibbs-priors": priors,
    "gibbs-heavy-tails": heavy_tails,
    "gibbs-series": series,
    "gibbs-regression": regression,
}
