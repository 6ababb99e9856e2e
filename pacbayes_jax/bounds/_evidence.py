"""Bounds on the exact Bayes posterior's negative log-likelihood, from its evidence Z = p(Y | X)."""

from pacbayes_jax.bounds._arithmetic import Arithmetic, Real
from pacbayes_jax.bounds._bounded import rescaled_catoni
from pacbayes_jax.bounds._formula import formula
from pacbayes_jax.bounds._rules import LOSS_RANGE, rule


@formula(LOSS_RANGE)
def evidence_bounded(
    xp: Arithmetic, log_evidence: Real, *, n: Real, delta: Real, a: Real, b: Real, models: Real = 1
) -> Real:
    """R <= a + (b - a) (1 - e^a (Z delta / models)^(1/n)) / (1 - e^(a - b)).

    For a negative log-likelihood in [a, b], which a Gaussian one is not, and for the best of
    `models` fixed models (Germain et al. 2016). It covers the exact Bayes posterior alone, so it
    is not a certificate for a trained Gaussian.

    >>> print(f"{evidence_bounded(-1320.0, n=1000, delta=0.05, a=1, b=4):.4f}")
    1.8715
    """
    return rescaled_catoni(xp, (xp.log(models) - log_evidence) / n, n, delta, a, b)


@formula(LOSS_RANGE)
def evidence_averaged(
    xp: Arithmetic, log_evidences: Real, *, n: Real, delta: Real, a: Real, b: Real
) -> Real:
    """`evidence_bounded` at the mean evidence, for the mixture of models weighted by evidence.

    It is never worse than paying to select one. It is not a certificate for a trained Gaussian.

    >>> print(f"{evidence_averaged([-1320.0, -1321.0], n=1000, delta=0.05, a=1, b=4):.4f}")
    1.8723
    """
    return rescaled_catoni(xp, -xp.log_mean_exp(log_evidences) / n, n, delta, a, b)


@formula(rule("0 <= c < 1", lambda c: (c >= 0) & (c < 1)))
def evidence_sub_gamma(
    xp: Arithmetic, log_evidence: Real, *, n: Real, delta: Real, s2: Real, c: Real, models: Real = 1
) -> Real:
    """R <= s2 / (2 (1 - c)) - ln(Z delta / models) / n: `sub_gamma` at lam = n.

    It needs the hypothesis of `sub_gamma` for every predictor, which linear regression with a
    Gaussian prior does not meet. It is not a certificate for a trained Gaussian.

    >>> print(f"{evidence_sub_gamma(-1320.0, n=1000, delta=0.05, s2=0.3, c=0.1):.4f}")
    1.4897
    """
    return s2 / (2 * (1 - c)) - (log_evidence + xp.log(delta) - xp.log(models)) / n
