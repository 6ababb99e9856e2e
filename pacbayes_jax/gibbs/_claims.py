"""The steps that the certificates of this package share."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices, InputError, check_count, check_delta, is_traced
from pacbayes_jax.bounds._theorems import DEFAULT_THEOREM, Theorem, find_theorem, theorem_name
from pacbayes_jax.certificates._certificate import BOUNDED, INDEPENDENT_ROWS, ONE_RUN, Certificate
from pacbayes_jax.certificates._certify import _scored_rows, _trusted
from pacbayes_jax.certificates._ledger import divide, ledger
from pacbayes_jax.certificates._units import ERROR_RATE, Units
from pacbayes_jax.gibbs._inputs import exact_weights, unit_losses
from pacbayes_jax.gibbs._private import PrivateDraw
from pacbayes_jax.proof._theorems import theorem_upper

MODELS = "The models in the list, and the loss, count as part of the prior."
CONVEX = "For predict_mean: the loss is convex in the prediction, on the caller's word."

# Neither holds for every prior and posterior, so each has a route that establishes its hypothesis.
LEVER = Theorem("lever")
_PRIVATE = Theorem(
    "dp_prior", parts=lambda _: ["the kl bound", "what the private draw revealed of the rows"]
)


@dataclasses.dataclass(frozen=True)
class Claim:
    """What is settled before a certificate measures anything."""

    theorem: Theorem
    parameters: Mapping[str, Any]
    rows: Indices
    separation: str
    delta: float
    candidates: int

    def bound(self, measured: Mapping[str, float]) -> float:
        """The theorem's bound, for a loss in [0, 1]."""
        known = {"n": len(self.rows), "delta": divide(self.delta, self.candidates)}
        return theorem_upper(self.theorem, {**self.parameters, **measured, **known})

    def issue(
        self,
        units: Units,
        *,
        bound: float,
        risk: float,
        kl: float,
        mean_bound: float | None,
        assumptions: tuple[str, ...],
    ) -> Certificate:
        """The record, from numbers that run from 0 to 1."""
        name, parts = self.theorem.name, self.theorem.parts(self.parameters)
        trusted = _trusted(self.theorem, self.parameters)
        return Certificate(
            bound=units.scale_up(bound),
            delta=self.delta,
            predictor="gibbs",
            theorem=name,
            parameters=self.parameters,
            loss=units.loss,
            quantity=units.quantity,
            max_loss=units.largest,
            n=len(self.rows),
            empirical_risk=units.scale_up(risk),
            kl=kl,
            ledger=ledger(self.delta, name, parts, self.candidates),
            assumptions=(INDEPENDENT_ROWS, self.separation, *assumptions, *trusted, ONE_RUN),
            mean_predictor_bound=None if mean_bound is None else units.scale_up(mean_bound),
        )


def claim(
    n: int, delta: Any, prior_data: Any, theorem: Any, candidates: Any, parameters: dict[str, Any]
) -> Claim:
    """Checks the arguments that `pb.certify` has too, and also takes a private draw."""
    delta, candidates = check_delta(delta), check_count("candidates", candidates)
    if not isinstance(prior_data, PrivateDraw):
        chosen = DEFAULT_THEOREM if theorem is None else theorem
        found = chosen if chosen is LEVER else find_theorem(chosen)
        return Claim(found, found.bind(parameters), *_scored_rows(prior_data, n), delta, candidates)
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
    separation = (
        "The prior, and any scaling or choice of the features, saw these rows only through one "
        f"private draw, at epsilon = {prior_data.epsilon:g}, among candidates fixed in advance."
    )
    bound = _PRIVATE.bind({"epsilon": prior_data.epsilon})
    return Claim(_PRIVATE, bound, np.arange(n), separation, delta, candidates)


def check_posterior(posterior: Any, kinds: tuple[type, ...], source: str) -> None:
    if isinstance(reason := getattr(posterior, "_uncertifiable", None), str):
        raise InputError(reason)
    if not isinstance(posterior, kinds):
        raise InputError(f"posterior must come from {source}, got {type(posterior).__name__}.")
    if is_traced(posterior):
        raise InputError("A certificate is issued on the host. Call it outside jit, vmap and grad.")


def bounded_losses(losses: Any, *, convex: bool) -> tuple[NDArray[Any], Units]:
    """The table of losses in [0, 1], and what they measure."""
    table = unit_losses(losses)
    if table.dtype != bool:
        return table, Units(BOUNDED, "mean loss")
    if convex:
        raise InputError(
            "convex=True, but the losses are booleans, and an error rate is not convex: a vote can "
            "err twice as often. Leave it out, or pass a convex loss as floats."
        )
    return table, ERROR_RATE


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
