"""The checks that the certificates of this package share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, InputError, check_count, is_traced
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.bounds.internal import DEFAULT_THEOREM, Theorem, find_theorem, theorem_name
from pacbayes_jax.certificates import Terms, scored_rows
from pacbayes_jax.gibbs._inputs import exact_weights, unit_losses
from pacbayes_jax.gibbs._private import PrivateDraw
from pacbayes_jax.losses import BOUNDED, ZERO_ONE, Loss

# Neither holds for every prior and posterior, so each has a route that establishes its hypothesis.
LEVER = Theorem("lever")
_PRIVATE = Theorem("dp_prior", parts=lambda _: [Phrase("kl-bound"), Phrase("private-draw")])


def checked_terms(
    n: int, prior_data: Any, theorem: Any, candidates: Any, parameters: dict[str, Any]
) -> Terms:
    """Checks the arguments that `pb.certify` has too. `prior_data` may also be a private draw."""
    candidates = check_count("candidates", candidates)
    if not isinstance(prior_data, PrivateDraw):
        chosen = DEFAULT_THEOREM if theorem is None else theorem
        found = chosen if chosen is LEVER else find_theorem(chosen)
        return Terms(found, found.bind(parameters), *scored_rows(prior_data, n), candidates)
    if theorem_name(theorem) not in (None, "dp_prior") or parameters:
        raise InputError(
            f"A private prior is certified by dp_prior at its own epsilon, got the theorem "
            f"{getattr(theorem, 'name', theorem)!r} with {parameters}. Leave them out."
        )
    if prior_data.n != n:
        raise InputError(
            f"prior_data is a draw from {prior_data.n} rows, but there are {n} here. Pass the same "
            'rows; or, if they share none, prior_data="disjoint".'
        )
    privacy = _PRIVATE.bind({"epsilon": prior_data.epsilon})
    separation = Phrase("prior-saw-private-draw", **privacy)
    return Terms(_PRIVATE, privacy, np.arange(n), separation, candidates)


def check_posterior(posterior: Any, kinds: tuple[type, ...], source: str) -> None:
    if isinstance(reason := getattr(posterior, "_uncertifiable", None), str):
        raise InputError(reason)
    if not isinstance(posterior, kinds):
        raise InputError(f"posterior must come from {source}, got {type(posterior).__name__}.")
    if is_traced(posterior):
        raise InputError("A certificate is issued on the host. Call it outside jit, vmap and grad.")


def bounded_losses(losses: Any, *, convex: bool) -> tuple[NDArray[Any], Loss]:
    """Returns the table of losses in [0, 1], and the loss that they are of."""
    table = unit_losses(losses)
    if table.dtype != bool:
        return table, BOUNDED
    if convex:
        raise InputError(
            "convex=True, but the losses are booleans, and an error rate is not convex: a vote can "
            "err twice as often. Leave it out, or pass a convex loss as floats."
        )
    return table, ZERO_ONE


def weights_and_prior(posterior: Any, models: int) -> tuple[Floats, Floats]:
    weights = exact_weights("posterior.weights", posterior.weights, models)
    prior = exact_weights("posterior.prior", posterior.prior, models)
    if (logs := posterior._log_prior) is not None:
        # A weight below its type's range reads 0. Twice the limit allows for the log's rounding.
        kept = np.exp(np.asarray(logs, np.float64))
        prior = np.where((prior == 0) & (kept < 2 * float(np.finfo(logs.dtype).tiny)), kept, prior)
    if (excluded := np.flatnonzero((weights > 0) & (prior == 0))).size:
        raise InputError(
            f"Model {excluded[0]} has the weight {weights[excluded[0]]} and the prior 0, so the KL "
            "is infinite. Give it no weight."
        )
    return weights, prior
