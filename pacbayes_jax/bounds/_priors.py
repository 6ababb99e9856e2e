"""Bounds for a prior that depends on the data or on its distribution."""

from pacbayes_jax._checks import InputError
from pacbayes_jax.bounds._arithmetic import Arithmetic, Real
from pacbayes_jax.bounds._bounded import complexity
from pacbayes_jax.bounds._formula import formula
from pacbayes_jax.bounds._rules import UNIT_RISK, Rule, above, at_least, between, count, inside

_GRID_POINT = (
    count("j"),
    Rule("an integer j >= 1", ("j",), lambda j: j % 1 == 0, concrete_only=True),
)


@formula(UNIT_RISK)
def lever(xp: Arithmetic, risk: Real, *, lam: Real, n: Real, delta: Real) -> Real:
    """R <= kl+(r, lam^2 / (2 n^2) + lam sqrt(2c) / n + c), with c = ln(2 sqrt(n) / delta) / n.

    The distribution-dependent prior (Lever et al. 2013): for a loss in [0, 1], a fixed lam and
    the exact Gibbs posterior of that same loss. It is not a certificate for any approximation:
    having no KL term, it would give a low bound to a posterior that memorised the rows.

    >>> print(f"{lever(0.1, lam=100.0, n=1000, delta=0.05):.4f}")
    0.1783
    """
    c = complexity(xp, 0, n, delta)
    return xp.kl_inv_upper(risk, (lam / n) ** 2 / 2 + lam / n * xp.sqrt(2 * c) + c)


@formula(UNIT_RISK, at_least("epsilon", 0))
def dp_prior(xp: Arithmetic, risk: Real, kl: Real, *, n: Real, delta: Real, epsilon: Real) -> Real:
    """`seeger` at delta / 2, with epsilon^2 / 2 + epsilon sqrt(ln(4 / delta) / (2n)) added inside.

    For a prior built from the same rows by a pure epsilon-differentially-private mechanism
    (Dziugaite and Roy 2018), which DP-SGD and SGLD are not. It is not a certificate for any other
    prior.

    >>> print(f"{dp_prior(0.1, 20.0, n=1000, delta=0.05, epsilon=0.05):.4f}")
    0.1913
    """
    leak = epsilon**2 / 2 + epsilon * xp.sqrt(xp.log(4 / delta) / (2 * n))
    return xp.kl_inv_upper(risk, complexity(xp, kl, n, delta / 2) + leak)


@formula(UNIT_RISK, *_GRID_POINT)
def variance_grid(xp: Arithmetic, risk: Real, kl: Real, *, n: Real, delta: Real, j: Real) -> Real:
    """`seeger` at 6 delta / (pi j)^2, for the j-th of an endless list of priors.

    The list is fixed in advance and j is chosen afterwards (Dziugaite and Roy 2017). `kl` must be
    measured against that very prior: after training a prior's variance, round it with
    `grid_index` and rebuild the prior from `grid_variance`. A traced j may be a fraction, so that
    it can be trained; the value is then no bound.

    >>> print(f"{variance_grid(0.1, 20.0, n=1000, delta=0.05, j=230):.4f}")
    0.2029
    """
    return xp.kl_inv_upper(risk, complexity(xp, kl, n, 6 * delta / (xp.pi * j) ** 2))


@formula(*_GRID_POINT, above("c", 0), above("b", 0))
def grid_variance(xp: Arithmetic, j: Real, *, c: Real = 0.1, b: Real = 100) -> Real:
    """c exp(-j / b): the variance of the j-th prior of `variance_grid`. Not a certificate.

    >>> print(f"{grid_variance(230):.4f}")
    0.0100
    """
    return c * xp.exp(-j / b)


@formula(above("variance", 0), above("c", 0), above("b", 0))
def grid_index(xp: Arithmetic, variance: Real, *, c: Real = 0.1, b: Real = 100) -> Real:
    """The j whose `grid_variance` is nearest; 1 for a variance above the grid. Not a certificate.

    >>> print(grid_index(0.01), grid_index(5.0))
    230.0 1.0
    """
    return xp.maximum(1, xp.ceil(b * xp.log(c / variance) - 0.5))


@formula(
    between("f", 0, 1),
    count("n_val"),
    count("stages", 2),
    inside("gamma", 0, 1),
    at_least("previous_bound", 0),
)
def recursive_step(
    xp: Arithmetic,
    f: Real,
    kl: Real,
    *,
    n_val: Real,
    delta: Real,
    gamma: Real,
    stages: Real,
    previous_bound: Real,
) -> Real:
    """One stage of recursive PAC-Bayes (Wu et al. 2024), for the zero-one loss.

    B = gamma (previous_bound - 1 + kl+(f1, c) + kl+(f3, c)) + (1 - gamma) kl+(f2, c), with
    c = (KL + ln(6 stages sqrt(n_val) / delta)) / n_val. The three entries of `f` are the Gibbs
    frequencies with which loss - gamma (the last stage's loss) reaches 0, 1 - gamma and 1, on the
    n_val rows that the last stage never saw. delta covers all stages. One stage alone is not a
    certificate.

    >>> stage = dict(n_val=5000, delta=0.05, gamma=0.5, stages=4, previous_bound=0.2)
    >>> print(f"{recursive_step([0.88, 0.05, 0.01], 5.0, **stage):.4f}")
    0.0964
    """
    if len(f) != 3:
        raise InputError(f"recursive_step needs three frequencies in f, got {len(f)}.")
    c = complexity(xp, kl, n_val, delta / (3 * stages))
    first, second, third = (xp.kl_inv_upper(frequency, c) for frequency in f)
    return gamma * (previous_bound - 1 + first + third) + (1 - gamma) * second
