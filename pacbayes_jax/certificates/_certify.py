"""From a posterior and its rows to a guarantee."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from pacbayes_jax._checks import (
    Indices,
    InputError,
    as_numbers,
    check_count,
    check_delta,
    explaining_memory,
    is_traced,
)
from pacbayes_jax.bounds._theorems import ASSUMABLE, DEFAULT_THEOREM, Theorem, find_theorem
from pacbayes_jax.certificates._certificate import INDEPENDENT_ROWS, ONE_RUN, Certificate
from pacbayes_jax.certificates._hosts import DISJOINT, pooled_risk, telling_the_others
from pacbayes_jax.certificates._ledger import divide, ledger
from pacbayes_jax.certificates._monte_carlo import Draws, Estimate, sampled_theorem, share_out
from pacbayes_jax.certificates._units import ERROR_RATE
from pacbayes_jax.gaussians._families import Gaussian, check_pair
from pacbayes_jax.proof._divergences import kl_upper, renyi_upper
from pacbayes_jax.proof._linear import losses_upper, mean_upper
from pacbayes_jax.proof._theorems import theorem_upper
from pacbayes_jax.risks._linear import LinearZeroOne
from pacbayes_jax.risks._network import NetworkZeroOne
from pacbayes_jax.risks._risk import Risk, check_risk
from pacbayes_jax.risks._sampled import Drawn, Sampled
from pacbayes_jax.rows._hosts import check_hosts
from pacbayes_jax.rows._seeds import key_from
from pacbayes_jax.rows._split import other_rows

_PRIOR_DATA = {
    "none": "Neither the prior nor any scaling or choice of the features used these rows.",
    "disjoint": (
        "The prior, and any scaling or choice of the features, used only rows independent of "
        "these, on the caller's word."
    ),
}


def certify(
    risk: Risk,
    posterior: Gaussian,
    prior: Gaussian,
    X: ArrayLike,
    y: ArrayLike,
    *,
    delta: float = 0.05,
    prior_data: str | ArrayLike,
    theorem: str | Callable[..., Any] = DEFAULT_THEOREM,
    candidates: int = 1,
    key: jax.Array | None = None,
    passes: int | None = None,
    delta_mc: float | None = None,
    hosts: int = 1,
    **parameters: Any,
) -> Certificate:
    """Proves a bound on the posterior's true Gibbs risk.

    The risk and the KL are recomputed on the host, in float64 and rounded up, so the result does
    not depend on how or where the posterior was trained. The posterior may have seen every row.
    A sampled risk runs in JAX, with fresh weights for each row, and the host sums its losses.

    Args:
        risk: A risk from `pb.risks`.
        posterior: The distribution to certify.
        prior: A distribution that does not depend on the scored rows.
        X: The rows. An `np.memmap` is read a block at a time.
        y: Their labels.
        delta: The probability that the certificate is false.
        prior_data: What shaped the prior or the features. "none": no data. "disjoint": rows that
            are not in X. Or the positions in X of those rows, and then only the others are scored.
        theorem: A theorem of `pb.bounds` that holds for every posterior, or its name.
        candidates: If the prior, or a parameter of the theorem, was picked from G fixed options
            by looking at the scored rows, pass G: each gets delta / G.
        key: Draws the weights of a sampled risk. It is hashed with the posterior and the rows, so
            it may be the key that training had. An exact risk ignores it, and the next two.
        passes: How many times each row gets fresh weights. The Monte-Carlo margin shrinks with the
            root of passes x rows. The default takes a few seconds, or one pass if that is longer.
        delta_mc: The part of `delta` that the draws spend. By default, a tenth.
        hosts: The number of hosts in `jax.distributed`, if each passes its own rows. Indices in
            `prior_data` are then the host's own.
        **parameters: The theorem's parameters, such as `lam`.

    >>> import pacbayes_jax as pb
    >>> X, y = np.array([[1.0], [-1.0]] * 50), np.array([1, 0] * 50)
    >>> prior, posterior = (pb.DiagonalGaussian(np.array([m]), std=1.0) for m in (0.0, 2.0))
    >>> certificate = certify(pb.risks.linear_zero_one(), posterior, prior, X, y, prior_data="none")
    >>> print(f"{certificate.empirical_risk:.3f} {certificate.kl:.1f} {certificate.bound:.3f}")
    0.023 2.0 0.132
    """
    _refuse_samples(posterior)
    if is_traced(posterior, prior, parameters, delta):
        raise InputError("certify runs on the host. Call it outside jit, vmap and grad.")
    check_risk(risk)
    if type(risk) not in (LinearZeroOne, Sampled, NetworkZeroOne):
        raise InputError(f"No proof is known for {risk!r}. Use a risk from pb.risks.")
    check_pair(posterior, prior)
    delta, candidates = check_delta(delta), check_count("candidates", candidates)
    found = sampled_theorem(theorem) if isinstance(risk, Drawn) else find_theorem(theorem)
    parameters = found.bind(parameters)
    hosts = check_hosts(hosts)
    if hosts > 1 and isinstance(risk, Drawn):
        raise InputError("Only an exact risk is certified across hosts. Gather the rows on one.")

    with telling_the_others(hosts), explaining_memory():
        features, labels = risk._checked(posterior, as_numbers("X", X), as_numbers("y", y))
        rows, separation = _scored_rows(prior_data, len(features))
        risk._check_key(key)
        kl = kl_upper(posterior, prior)
        if isinstance(risk, Drawn):
            assert key is not None
            left, delta_mc = share_out(delta, delta_mc)
            draws = Draws(risk, posterior, features, labels, rows)
            measured = draws.estimate(key_from(key, features, labels), passes, delta_mc, candidates)
        else:
            losses = losses_upper("zero-one", posterior, features.__getitem__, labels, rows)
            left, measured = delta, Estimate(mean_upper(losses), ERROR_RATE)
    upper, n = measured.upper, len(rows)
    if hosts > 1:
        terms = (posterior, prior, delta, candidates, found.name, parameters)
        upper, n = pooled_risk(losses, features, labels, terms)
        separation = DISJOINT.format(hosts=hosts, separation=separation)
    known = {"risk": upper, "kl": kl, "n": n, "delta": divide(left, candidates)}
    if found.order is not None:
        known["renyi"] = renyi_upper(posterior, prior, parameters[found.order])
    bound = theorem_upper(found, known | parameters)
    trusted = (*_trusted(found, parameters), *measured.assumptions)
    return Certificate(
        bound=bound,
        delta=delta,
        predictor="gibbs",
        theorem=found.name,
        parameters=parameters | dict(measured.parameters),
        loss=measured.units.loss,
        quantity=measured.units.quantity,
        n=n,
        empirical_risk=upper,
        kl=kl,
        ledger=ledger(left, found.name, found.parts(parameters), candidates) + measured.ledger,
        assumptions=(INDEPENDENT_ROWS, separation, *trusted, ONE_RUN),
        # Where a linear model's mean errs, at least half of the draws do.
        mean_predictor_bound=None if isinstance(risk, Drawn) else min(1.0, 2 * bound),
    )


def _refuse_samples(posterior: Any) -> None:
    reason = getattr(posterior, "_uncertifiable", None)
    if isinstance(reason, str):
        raise InputError(reason)
    if isinstance(posterior, np.ndarray | jax.Array):
        raise InputError(
            f"posterior is an array of shape {posterior.shape}, not a distribution. Samples from a "
            "chain have no known KL, and are neither exact nor independent. Pass a Gaussian, such "
            "as a DiagonalGaussian with their mean and std."
        )


def _scored_rows(prior_data: Any, n: int) -> tuple[Indices, str]:
    """The rows that count in n, and the assumption that lets them."""
    if isinstance(prior_data, str) or prior_data is None:
        if prior_data not in _PRIOR_DATA:
            raise InputError(
                f'prior_data must be "none", "disjoint" or the indices in X of the rows that '
                f"built the prior; got {prior_data!r}."
            )
        return np.arange(n), _PRIOR_DATA[prior_data]
    if hasattr(prior_data, "get_indexer"):
        raise InputError(
            "prior_data is a pandas Index, whose labels differ from the rows' positions once a "
            "frame is shuffled or filtered. Pass frame.index.get_indexer(labels)."
        )
    rows = other_rows("prior_data", prior_data, n)
    if not len(rows):
        raise InputError(
            f"prior_data holds all {n} rows, which leaves none to score. Keep some back from the "
            "prior with pb.split_rows."
        )
    return rows, (
        f"The prior, and any scaling or choice of the features, used only the {n - len(rows):,} "
        "rows set aside for it, which were picked at random, whatever the order of the table. "
        "pb.split_rows picks them so; pb.split(n) does only if the table is not sorted."
    )


def _trusted(theorem: Theorem, parameters: Mapping[str, Any]) -> Iterator[str]:
    # The loss's own range is no choice. A wider one is: in some theorems it acts as lam.
    own_range = [name for name, end in (("a", 0), ("b", 1)) if parameters.get(name) == end]
    fixed = [name for name in parameters if name not in (*theorem.free, *ASSUMABLE, *own_range)]
    if fixed:
        yield (
            f"The theorem's {' and '.join(fixed)} did not depend on the scored rows, or each "
            "value tried is among the ledger's candidates."
        )
    for name in ASSUMABLE:
        if name in parameters:
            claim = ASSUMABLE[name].format(parameters[name])
            yield f"On the caller's word, which no data can confirm: {claim}."
    if theorem.assumes:
        yield theorem.assumes.format(**parameters)
