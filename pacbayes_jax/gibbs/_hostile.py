"""The certificate for heavy tails and for time series."""

from flint import arb
from jax.typing import ArrayLike

from pacbayes_jax import proof
from pacbayes_jax._checks import InputError, as_numbers, check_delta, check_number
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.bounds.internal import FORMULAS
from pacbayes_jax.certificates import Budget, Certificate, Estimate, Statement, issue, scored_rows
from pacbayes_jax.gibbs import _inputs
from pacbayes_jax.gibbs._finite import Finite
from pacbayes_jax.gibbs._terms import bounded_losses, check_posterior, weights_and_prior
from pacbayes_jax.losses import UNBOUNDED

# For the constants of each kind of data: the formula that turns them into a moment, and the codes
# of what they claim.
_MOMENTS = {
    ("variance",): ("moment_independent", ["variance"]),
    ("mixing",): ("moment_mixing", ["bounded-loss", "mixing"]),
    ("variance", "mixing", "norm_squared"): (
        "moment_mixing_unbounded",
        ["variance", "mixing-with-norm"],
    ),
}


def certify_hostile(
    posterior: Finite,
    losses: ArrayLike,
    *,
    delta: float = 0.05,
    prior_data: str | ArrayLike,
    variance: float | None = None,
    mixing: float | None = None,
    norm_squared: float | None = None,
    p: float = 2,
    convex: bool = False,
) -> Certificate:
    """Proves a bound on the true risk of `posterior.predict`, for unbounded or dependent losses.

    The constants describe the population. No sample can confirm them, so a sample's variance will
    not do, and the certificate lists them as assumptions (Alquier and Guedj 2018). Pass `variance`
    for independent rows, `mixing` for a series with a loss in [0, 1], and all three for a series
    with any loss.

    Args:
        posterior: From `hostile`, which minimises this bound, or from `finite`.
        losses: Each model's loss on each row, of shape (rows, models).
        delta: The probability that the certificate is false.
        prior_data: As in `certify_finite`. A series cannot be split into independent parts, so
            for one it is "none", or "disjoint" for another, independent series.
        variance: As in `pb.bounds.moment_independent`.
        mixing: As in `pb.bounds.moment_mixing`, or `moment_mixing_unbounded`.
        norm_squared: As in the latter.
        p: The order of the Renyi divergence, at least 2 and fixed in advance.
        convex: As in `certify_finite`.

    >>> import numpy as np
    >>> from pacbayes_jax.gibbs import hostile
    >>> losses = np.resize([[0.5, 2.0], [1.5, 4.0]], (10_000, 2))
    >>> posterior = hostile(losses.mean(axis=0), moment=4.0 / 10_000)
    >>> print(f"{certify_hostile(posterior, losses, prior_data='none', variance=4.0).bound:.4f}")
    1.1265
    """
    check_posterior(posterior, (Finite,), "pb.gibbs.hostile or pb.gibbs.finite")
    _inputs.check_flag("convex", convex)
    budget, p = Budget.of(check_delta(delta)).for_theorem("hostile"), check_number("p", p)
    if not 2 <= p <= 1e6:
        raise InputError(f"p must be from 2 to 1e6, got {p}. A variance gives no higher moment.")
    given = {"variance": variance, "mixing": mixing, "norm_squared": norm_squared}
    constants = {name: check_number(name, x) for name, x in given.items() if x is not None}
    if tuple(constants) not in _MOMENTS:
        raise InputError(
            f"certify_hostile got the constants {constants}. Pass variance= for independent rows, "
            "mixing= for a series with a loss in [0, 1], or both with norm_squared= for any series."
        )
    if variance is None:
        table, loss = bounded_losses(losses, convex=convex)
    else:
        table = _inputs.checked("losses", as_numbers("losses", losses), "rows", "models")
        loss = UNBOUNDED
    weights, prior = weights_and_prior(posterior, table.shape[1])
    rows, separation = scored_rows(prior_data, len(table))
    if mixing is not None and len(rows) < len(table):
        raise InputError(
            "prior_data names rows of the series, on which the other rows depend. Fix the models "
            'without this series, and pass "none" or "disjoint".'
        )

    formula, claims = _MOMENTS[tuple(constants)]
    second = proof.evaluate(FORMULAS[formula], {**constants, "n": len(rows)})
    with proof.precise():
        # Jensen's inequality, since q = p / (p - 1) is at most 2.
        moment = proof.round_up((arb(second).log() * p / (arb(p) - 1) / 2).exp())
    risk = proof.average_upper(weights, proof.column_means(table, rows))
    measured = {"risk": risk, "renyi": proof.finite_renyi_upper(weights, prior, p)}
    settings = {"p": p, "moment": moment}
    bound = proof.evaluate(FORMULAS["hostile"], measured | settings | {"delta": budget.delta})
    statement = Statement(
        Estimate(bound, risk),
        budget,
        "hostile",
        len(rows),
        settings | constants,
        predictor="gibbs",
        kl=proof.finite_kl_upper(weights, prior),
        mean_bound=bound if convex else None,
    )
    trusted = [
        separation,
        Phrase("models-in-prior"),
        *(Phrase("claim", claim=Phrase(code, **constants)) for code in claims),
        Phrase("fixed-order"),
        *[Phrase("convex-loss")] * bool(convex),
    ]
    sampling = "independent-rows" if mixing is None else "stationary-series"
    return issue(statement, loss, trusted, sampling=sampling)
