"""`pb.certify` and `pb.certify_holdout`, with posteriors that exploit the sample's luck."""

import jax
import numpy as np
from populations import about, coins, draw_key, draw_seed, matched_lam
from scipy.special import ndtr
from tally import DELTA, Statement, main_statement

import pacbayes_jax as pb

LINEAR = pb.risks.linear_zero_one()
SAMPLED = {
    "zero-one loss": pb.risks.sampled(lambda w, x: w @ x, lambda score, y: (score > 0) != y),
    "bounded loss": pb.risks.sampled(
        lambda w, x: w @ x, lambda score, y: jax.nn.sigmoid(8 * score * (1 - 2 * y))
    ),
}
SURE = 100.0  # a mean of so many stds makes every draw answer alike

N = 120
LAM = 1.2 * N  # near the best, for the KL that `memoriser` spends
THEOREMS = {
    "seeger_exact_xi": {},
    "seeger": {},
    "catoni": {"lam": LAM},
    "catoni_grid": {"lams": (LAM / 2, LAM, 2 * LAM)},
    "catoni_bounded": {},
    "mcallester": {},
    "thiemann": {"lam": 0.6},
    "quadratic": {},
    "hoeffding_linear": {"lam": LAM},
    "empirical_bernstein": {},
    "unexpected_bernstein": {},
    "split_kl": {},
    "variance_grid": {"j": 1},
    "alquier": {"lam": LAM},
    "sub_gaussian": {"lam": LAM},
    "sub_gamma": {"lam": LAM},
}


def certify(posterior, prior, X, y, risk=LINEAR, **options):
    options = {"delta": DELTA, "prior_data": "none"} | options
    return pb.certify(risk, posterior, prior, X, y, **options)


def gaussian(mean):
    return pb.IsotropicGaussian(np.asarray(mean, np.float32), std=1.0)


def memoriser(X, y, classes=2):
    """A posterior that leans towards each cell's labels, as far as it pays; and its prior."""
    aims = y - 0.5 if classes == 2 else 0.8 * (np.eye(classes)[y] - 1 / classes)
    return gaussian(X.T @ aims), gaussian(np.zeros_like(X.T @ aims))


def memorised(rng):
    X, y = coins(rng, N, cells=N)
    pair = memoriser(X, y)
    for name, parameters in THEOREMS.items():
        yield f"`{name}`", main_statement(certify(*pair, X, y, theorem=name, **parameters), 0.5)


def many_classes(rng):
    X, y = coins(rng, N, cells=N, classes=3)
    yield "3 classes", main_statement(certify(*memoriser(X, y, 3), X, y), 2 / 3)


def no_kl(rng):
    n, risk, fixed = about(rng, 100), 0.4, gaussian([SURE])
    X, y = rng.arranged(np.ones((n, 1)), rng.random(n) >= risk)
    theorems = {"seeger_exact_xi": {}, "catoni": {"lam": matched_lam(risk, n)}}
    for name, parameters in (theorems | {"begin_renyi": {}, "hostile": {}}).items():
        certificate = certify(fixed, fixed, X, y, theorem=name, **parameters)
        yield f"`{name}`", main_statement(certificate, risk)


def mean_predictor(rng):
    """Where the mean is wrong, barely more than half of the draws are."""
    n, share, fixed = about(rng, 100), 0.05, gaussian([SURE, -0.01])
    X = rng.arranged_rows(np.eye(2)[1 * (rng.random(n) < share)])
    found = certify(fixed, fixed, X, np.ones(n), theorem="catoni", lam=2.0 * n)
    yield "mean predictor", Statement(found.mean_predictor_bound, share, X[:, 1].mean())


def candidates(rng):
    """Each prior trusts one column, and all are equally good. The luckiest is kept."""
    n, risk, count = about(rng, 100), 0.3, 50
    wrong = rng.arranged_rows(rng.random((n, count)) < risk)
    best = gaussian(SURE * np.eye(count)[wrong.sum(axis=0).argmin()])
    options = {"theorem": "catoni", "lam": matched_lam(risk, n, count), "candidates": count}
    certificate = certify(best, best, 1.0 - 2 * wrong, np.ones(n), **options)
    yield "`candidates=50`", main_statement(certificate, risk)


def prior_rows(rng):
    """The prior knows its own rows by heart."""
    X, y = coins(rng, about(rng, 160), cells=N)
    seen, scored = pb.split_rows(X, y, prior_fraction=0.5, seed=draw_seed(rng))
    prior = gaussian(SURE * np.where(X[seen].T @ (y[seen] - 0.5) > 0, 1, -1))
    options = {"theorem": "catoni", "lam": matched_lam(0.5, len(scored)), "prior_data": seen}
    yield "`prior_data=` indices", main_statement(certify(prior, prior, X, y, **options), 0.5)


def sampled(rng):
    X, y = coins(rng, N, cells=N)
    pair, key = memoriser(X, y), draw_key(rng)
    for name, risk in SAMPLED.items():
        yield name, main_statement(certify(*pair, X, y, risk, key=key, passes=16), 0.5)

    # One pass, against the exact empirical risk that its draws stand for.
    options = {"key": key, "passes": 1, "delta": 2 * DELTA, "delta_mc": DELTA}
    found = certify(*pair, X, y, SAMPLED["zero-one loss"], **options)
    exact = ndtr((1 - 2 * y) * (X @ np.asarray(pair[0].mean, float))).mean()
    yield "the draws alone", Statement(found.empirical_risk, exact, found.parameters["mc_risk"])


def holdout(rng):
    n = about(rng, 200)
    errors = rng.arranged_rows(rng.random(n) < 0.3)
    yield "zero-one loss", main_statement(pb.certify_holdout(errors, delta=DELTA), 0.3)
    # Nearly all at the ends, where the bound is tightest.
    losses = rng.arranged_rows(rng.beta(0.03, 0.07, n))
    yield "bounded loss", main_statement(pb.certify_holdout(losses, delta=DELTA), 0.3)


KINDS = {
    "certify": memorised,
    "certify-classes": many_classes,
    "certify-no-kl": no_kl,
    "certify-mean": mean_predictor,
    "certify-candidates": candidates,
    "certify-split": prior_rows,
    "certify-sampled": sampled,
    "holdout": holdout,
}
