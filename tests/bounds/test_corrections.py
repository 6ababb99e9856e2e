"""The counter-examples of docs/corrections.md: the published statement fails, and ours holds."""

from math import exp, log

import numpy as np
import pytest
from scipy import special, stats

from bounds.cases import call

pytestmark = pytest.mark.usefixtures("x64")

DELTA = 0.05


def test_the_oracle_inequality_needs_b_squared():
    # One predictor always loses 0.49 b. The other loses b on a fair coin.
    b, n, lam = 1e4, 100, 0.3
    heads, risks = np.arange(n + 1), np.array([0.49, 0.5]) * b

    def failure_rate(bound, lam):
        on_coin = special.expit(lam * (risks[0] - b * heads / n))
        return stats.binom.pmf(heads, n, 0.5) @ (risks[0] + on_coin * np.ptp(risks) > bound)

    def best_rival(lam):
        weights = special.softmax(-lam / 2 * risks)
        return {"risk": weights @ risks, "kl": special.rel_entr(weights, 0.5).sum()}

    rival = best_rival(lam)
    published = rival["risk"] + lam * b / n + 2 / lam * (rival["kl"] + log(2 / DELTA))
    assert failure_rate(published, lam) == pytest.approx(0.38, abs=0.005)
    for value in (lam, call("oracle_lam", kl=0, n=n, delta=DELTA, b=b)[0]):
        ours = call("oracle", **best_rival(value), n=n, delta=DELTA, lam=value, b=b)
        assert failure_rate(ours, value) <= DELTA
    assert ours < b


def two_valued_loss(a, b, true_risk, n=500):
    """One predictor that loses a or b: each possible empirical risk, and its chance."""
    highs = np.arange(n + 1)
    return a + (b - a) * highs / n, stats.binom.pmf(highs, n, (true_risk - a) / (b - a)), n


@pytest.mark.parametrize(
    ("a", "b", "true_risk", "exponent_repaired"), [(-1, 1, 0.5, False), (2, 2.5, 2.4, True)]
)
def test_the_bounded_loss_bound_needs_both_ends(a, b, true_risk, exponent_repaired):
    risk, chance, n = two_valued_loss(a, b, true_risk)
    exponent = a * exponent_repaired - risk - log(1 / DELTA) / n
    published = a + (b - a) / (1 - exp(-a)) * (1 - np.exp(exponent))
    assert chance @ (published < true_risk) > 0.999
    ours = call("catoni_bounded", risk=risk, kl=0, n=n, delta=DELTA, a=a, b=b)
    assert chance @ (ours < true_risk) <= DELTA
    assert chance @ ours < b


def test_the_evidence_bound_needs_the_nth_root_of_z_delta():
    a, b, true_risk = -1, 1, 0.5
    risk, chance, n = two_valued_loss(a, b, true_risk)
    log_evidence = -n * risk
    published = a + (b - a) / (1 - exp(-a)) * (1 - exp(-a) * np.sqrt(np.exp(log_evidence) / DELTA))
    assert chance @ (published < true_risk) > 0.999
    ours = call("evidence_bounded", log_evidence=log_evidence, n=n, delta=DELTA, a=a, b=b, models=1)
    assert chance @ (ours < true_risk) <= DELTA
    assert chance @ ours < b


def test_sub_gamma_on_average_is_not_enough():
    # The prior is on a constant loss, but for a sliver on one that loses 2 on a fair coin.
    sliver, s2, c, n = 1e-6, 1e-6, 0.5, 10**4
    t = np.linspace(1e-3, 1 / c - 1e-3, 1000)
    allowed, coin = t**2 / (2 * (1 - c * t)), np.cosh(t)
    assert (np.log1p(sliver * (coin - 1)) <= s2 * allowed).all()
    assert (np.log(coin) > s2 * allowed).all()
    assert (np.log(coin) <= allowed).all()

    # The rest of the binomial has a mass of 4e-7, and counts against us.
    heads = np.arange(n // 2 - 255, n // 2 + 256)
    chance, risk, kl = stats.binom.pmf(heads, n, 0.5), 2 * heads / n, -log(sliver)
    published = risk + (kl + log(1 / DELTA)) / n + s2 / (2 * (1 - c))
    assert chance @ (published < 1) == pytest.approx(0.43, abs=0.005)
    for lam in (n, 500):
        ours = call("sub_gamma", risk=risk, kl=kl, n=n, delta=DELTA, lam=lam, s2=1, c=c)
        assert 1 - chance @ (ours >= 1) <= DELTA
    assert chance @ ours < 1.1


def test_linear_regression_has_no_bound_at_lam_n():
    d, n, variance, prior_std, noise, shift, trials = 20, 1000, 2, 0.1, 1 / 3, 30, 200
    rng, w = np.random.default_rng(0), np.full(d, 0.5 / d**0.5)

    def nll(mean_square):
        return log(2 * np.pi * variance) / 2 + mean_square / (2 * variance)

    # The posterior is the prior, moved along the direction in which the sample varies least.
    risk, true_risk = np.empty((2, trials))
    for trial in range(trials):
        X = rng.normal(size=(n, d))
        y = X @ w + noise * rng.normal(size=n)
        mean = shift * np.linalg.eigh(X.T @ X).eigenvectors[:, 0]
        risk[trial] = nll(np.mean((X @ mean - y) ** 2) + prior_std**2 * np.sum(X**2) / n)
        true_risk[trial] = nll(np.sum((mean - w) ** 2) + noise**2 + prior_std**2 * d)
    kl = (shift / prior_std) ** 2 / 2

    c = prior_std**2 / variance
    s2 = (prior_std**2 * d + w @ w + noise**2 * (1 - c)) / variance
    published = risk + (kl + log(1 / DELTA)) / n + s2 / (2 * (1 - c))
    assert np.mean(published < true_risk) > 0.9

    model = {"d": d, "sigma": variance**0.5, "sigma_prior": prior_std, "sigma_x": 1}
    lams = [0.9 / c, n]
    psi, at_n = call("blr_psi_upper", lam=lams, sigma_noise=noise, w_norm=0.5, **model)
    assert at_n == np.inf
    ours = call("alquier", risk=risk, kl=kl, delta=DELTA, lam=lams[0], psi=psi)
    assert np.isfinite(ours).all()
    assert np.mean(ours < true_risk) <= DELTA
