"""The binary kl, its inverses, and the bounds on a single fixed predictor."""

from pacbayes_jax.bounds._arithmetic import Arithmetic, Real
from pacbayes_jax.bounds._formula import formula
from pacbayes_jax.bounds._rules import at_least, between, rule


@formula(between("q", 0, 1), between("p", 0, 1))
def binary_kl(xp: Arithmetic, q: Real, p: Real) -> Real:
    """kl(q||p) = q ln(q/p) + (1 - q) ln((1 - q)/(1 - p)), with 0 ln 0 = 0. Not a certificate.

    >>> print(f"{binary_kl(0.1, 0.2):.5f}")
    0.03669
    """
    return xp.binary_kl(q, p)


@formula(between("q", 0, 1), at_least("c", 0))
def kl_inv_upper(xp: Arithmetic, q: Real, c: Real) -> Real:
    """kl+(q, c): the largest p with kl(q||p) <= c. Not a certificate.

    Derivatives come from the implicit function theorem. Where the true slope is infinite (in q
    at q = 0, in c at c = 0) they are large and finite.

    >>> print(f"{kl_inv_upper(0.1, 0.05):.4f}")
    0.2201
    """
    return xp.kl_inv_upper(q, c)


@formula(between("q", 0, 1), at_least("c", 0))
def kl_inv_lower(xp: Arithmetic, q: Real, c: Real) -> Real:
    """kl-(q, c): the smallest p with kl(q||p) <= c. Not a certificate.

    Small results keep their relative accuracy.

    >>> print(f"{kl_inv_lower(0.1, 0.05):.4f}")
    0.0313
    """
    return xp.kl_inv_lower(q, c)


@formula(between("q", 0, 1), at_least("c", 0))
def kl_inv_upper_log1m(xp: Arithmetic, q: Real, c: Real) -> Real:
    """ln(1 - kl+(q, c)). Not a certificate.

    It still has a value and a slope where kl+ rounds to 1.

    >>> print(f"{kl_inv_upper_log1m(0.0, 500.0):.1f}")
    -500.0
    """
    return xp.kl_inv_upper_log1m(q, c)


@formula()
def xi(xp: Arithmetic, n: Real) -> Real:
    """The sum over k of C(n, k) (k/n)^k (1 - k/n)^(n - k). Not a certificate.

    It is at most 2 sqrt(n) (Maurer 2004).

    >>> print(f"{xi(2):.4f}")
    2.5000
    """
    return xp.xi(n)


@formula(rule("0 <= k <= n", lambda k, n: (k >= 0) & (k <= n)))
def clopper_pearson_upper(xp: Arithmetic, k: Real, *, n: Real, delta: Real) -> Real:
    """The risk at which k or fewer errors on n rows have probability delta.

    It bounds the zero-one risk of one predictor that never saw the rows (Clopper and Pearson
    1934). It is not a certificate for a trained posterior; `certify_holdout` issues it.

    >>> print(f"{clopper_pearson_upper(3, n=100, delta=0.05):.4f}")
    0.0757
    """
    return xp.clopper_pearson_upper(k, n, delta)
