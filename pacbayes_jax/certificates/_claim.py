"""A caller's own posterior, with every constant of its proof."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import numpy as np

from pacbayes_jax import proof
from pacbayes_jax._arrays import is_sparse
from pacbayes_jax._checks import (
    Floats,
    InputError,
    as_numbers,
    check_count,
    explaining_memory,
    is_traced,
)
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.bounds.internal import Theorem, find_theorem, theorem_name
from pacbayes_jax.certificates._budget import Budget
from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._hosts import pooled_risk
from pacbayes_jax.certificates._issue import issue
from pacbayes_jax.certificates._measure import (
    Drawing,
    Measured,
    by_drawing,
    drawn_totals,
    exactly,
    is_drawn,
    row_bounds,
)
from pacbayes_jax.certificates._monte_carlo import repeatable_means
from pacbayes_jax.certificates._own import OwnTheorem, own_kl
from pacbayes_jax.certificates._scored import Scored
from pacbayes_jax.certificates._statement import Statement
from pacbayes_jax.certificates._terms import Terms
from pacbayes_jax.gaussians import Distribution, check_divergence, check_has_renyi, is_own
from pacbayes_jax.risks import Risk, internal
from pacbayes_jax.rows import checked_cap, checked_weights, host_rows, over_cap

# These all follow from the one event of the kl bound, which also holds for a weighted mean.
KL_THEOREMS = ("seeger_exact_xi", "seeger", "quadratic", "thiemann", "mcallester")
_PROVED = (
    internal.LinearZeroOne,
    internal.Linear,
    internal.Sampled,
    internal.NetworkZeroOne,
    internal.OwnRisk,
)


@dataclasses.dataclass(frozen=True, eq=False)
class Claim:
    """The arguments of `certify` that do not describe the rows or the draws."""

    risk: Risk
    posterior: Distribution
    prior: Distribution
    prior_data: Any
    theorem: Theorem
    parameters: Mapping[str, Any]  # as the caller gave them, in the loss's units
    candidates: int

    @classmethod
    def of(
        cls,
        risk: Any,
        posterior: Any,
        prior: Any,
        prior_data: Any,
        theorem: str | Callable[..., Any],
        parameters: Mapping[str, Any],
        candidates: Any,
    ) -> Self:
        _refuse_samples(posterior)
        if is_traced(posterior, prior, parameters):
            raise InputError("certify runs on the host. Call it outside jit, vmap and grad.")
        risk = internal.as_risk(risk)
        if type(risk) not in _PROVED:
            raise InputError(f"No proof is known for {risk!r}. Use a risk from pb.risks.")
        risk = risk._suited_to(posterior)
        given = {name: as_numbers(name, value).tolist() for name, value in parameters.items()}
        found = _theorem(theorem, risk)
        return cls(risk, posterior, prior, prior_data, found, given, candidates)

    def __post_init__(self) -> None:
        check_divergence(self.posterior, self.prior)
        object.__setattr__(self, "candidates", check_count("candidates", self.candidates))
        if is_drawn(self.risk) and not self.risk._loss._is_bounded:
            raise InputError(
                "This risk is measured by drawing, which proves nothing about a loss with no clip. "
                "Give the loss a finite clip."
            )
        self._bind()

    def under(self, name: str, parameters: Mapping[str, Any]) -> Self:
        """Returns the claim under another of the library's theorems."""
        other = dataclasses.replace(self, theorem=find_theorem(name), parameters=parameters)
        vars(other)["_kl"] = self._kl
        return other

    def scored(self, X: Any, y: Any, groups: Any, sample_weight: Any, max_weight: Any) -> Scored:
        """Returns the rows on the host, having checked them."""
        y = as_numbers("y", y)
        if not is_sparse(X):  # the search's form of sparse rows may be rounded
            X, y = self.risk._checked(self.posterior, X, y, scan_features=False)
        X = jax.tree.map(host_rows, X)
        self.risk._checked(self.posterior, X, y)
        if groups is not None:
            from pacbayes_jax.features import as_groups  # it loads the typing of tables

            groups = as_groups(groups, len(y), format=2)
        if sample_weight is None and checked_cap(max_weight) != 1:
            raise InputError(
                "max_weight caps the rows' weights. Pass sample_weight too, or drop it."
            )
        if sample_weight is None:
            return Scored.of(X, y, self.prior_data, groups, None, None)
        if self.theorem.name not in KL_THEOREMS:
            raise InputError(
                f"The theorem {self.theorem.name!r} is not known to hold for weighted rows. Choose "
                f"from: {', '.join(KL_THEOREMS)}."
            )
        cap = checked_cap(max_weight)
        shares = over_cap(checked_weights(sample_weight, len(y)), cap)
        return Scored.of(X, y, self.prior_data, groups, shares, cap)

    @explaining_memory()
    def measure(self, scored: Scored, drawing: Drawing | None, budget: Budget) -> Measured:
        if (drawing is None) == is_drawn(self.risk):  # only an edited file could hold this
            raise ValueError("the draws do not suit the risk")
        self._divergences  # noqa: B018 -- it may raise, and is quicker than the rows
        variance = self.theorem.name == "empirical_bernstein" or (
            self.theorem.name == "unexpected_bernstein" and drawing is None
        )
        if drawing is None:
            return exactly(self.risk, self.posterior, scored, budget, variance)
        # Under `anytime` the draws must hold at every look. The shares 1 / (n (n + 1)) sum to 1.
        looks = scored.n * (scored.n + 1) if self.theorem.name == "anytime" else 1
        found = by_drawing(
            self.risk, self.posterior, scored, budget, variance, drawing, self.candidates, looks
        )
        once = (Phrase("one-look-per-size"),) * (looks > 1)
        return dataclasses.replace(found, assumptions=(*found.assumptions, *once))

    def empirical_risk(self, X: Any, y: Any, groups: Any, weights: Floats | None) -> float:
        """Returns the Gibbs risk on all these rows, in the loss's units. Draws only estimate it."""
        plain = dataclasses.replace(self, prior_data="none").scored(X, y, groups, None, 1.0)
        drawing = Drawing.of(self.risk, self.posterior, plain, jax.random.key(0), None, None)
        measuring = self.risk, self.posterior, plain.X, plain.y, plain.rows
        if drawing is None:
            losses = row_bounds(*measuring)[1]
        else:
            losses = drawn_totals(*measuring, drawing)[0] / drawing.passes
        shares = np.ones(len(losses)) if weights is None else weights[plain.rows]
        if plain.sizes is not None:
            shares = shares / np.repeat(plain.sizes, plain.sizes)
        return float(np.average(losses, weights=shares)) * float(self.risk._loss._largest)

    def row_losses(self, X: Any, y: Any, drawing: Drawing | None) -> Floats:
        """Returns each row's Gibbs loss, from 0 to 1. None depends on the rows after it."""
        plain = dataclasses.replace(self, prior_data="none").scored(X, y, None, None, 1.0)
        if drawing is None:
            return row_bounds(self.risk, self.posterior, plain.X, plain.y, plain.rows)[1]

        def totals(block: Any, words: Any, passes: int) -> Floats:
            X, y = jax.tree.map(lambda array: array[block], (plain.X, plain.y))
            own = dataclasses.replace(drawing, words=words, passes=passes)
            return drawn_totals(self.risk, self.posterior, X, y, np.arange(len(block)), own)[0]

        return repeatable_means(totals, plain.rows)

    def pooled(self, measured: Measured, hosts: int) -> Measured:
        """Returns the measurement of all the hosts' rows."""
        scored, settings = measured.scored, (self.theorem.name, self._bind(), repr(measured.loss))
        agreed = (self.posterior, self.prior, measured.budget.delta, self.candidates, settings)
        assert measured.losses is not None
        risk, n = pooled_risk(measured.losses, scored.X, scored.y, agreed)
        separation = Phrase("disjoint-hosts", hosts=hosts, separation=scored.separation)
        scored = dataclasses.replace(scored, separation=separation)
        return dataclasses.replace(measured, scored=scored, n=n, risk=risk, moments={})

    def statement(self, measured: Measured) -> Statement:
        scored, loss, parameters = measured.scored, measured.loss, self._bind()
        n, known, shown = measured.n, dict(self._divergences), dict(measured.parameters)
        trusted = list(measured.assumptions)
        if not isinstance(self.theorem, OwnTheorem):
            needed = self.theorem.formula.signature.parameters
            moments = {name: x for name, x in measured.moments.items() if name in needed}
            known |= moments
            shown |= {name: x * float(loss._largest) ** 2 for name, x in moments.items()}
        if scored.weights is not None:
            n, known["kl"] = proof.effective_rows(scored.weights, known["kl"])
            shown["effective_rows"] = n
            trusted.append(Phrase("declared-weights", cap=scored.max_weight))
        if is_own(self.posterior):
            trusted.append(Phrase("own-family", family=type(self.posterior).__name__))
        terms = Terms(self.theorem, parameters, scored.rows, scored.separation, self.candidates)
        top = 1.0 if loss._is_bounded else math.inf
        statement = terms.prove(measured.budget, n, top=top, risk=measured.risk, **known)
        return dataclasses.replace(
            statement,
            n=measured.n,
            kl=self._divergences["kl"],
            parameters=self._shown(parameters) | shown,
            assumptions=(*statement.assumptions, *trusted),
            mean_bound=self._mean_bound(statement.risk.bound),
        )

    def certificate(self, measured: Measured) -> Certificate:
        sampling = "independent-rows" if measured.scored.sizes is None else "independent-groups"
        cap = measured.scored.max_weight
        return issue(self.statement(measured), measured.loss, sampling=sampling, max_weight=cap)

    @functools.cached_property
    def _kl(self) -> float:
        pair: Any = self.posterior, self.prior
        return own_kl(*pair) if is_own(self.posterior) else proof.kl_upper(*pair)

    @functools.cached_property
    def _divergences(self) -> dict[str, float]:
        if self.theorem.order is None:
            return {"kl": self._kl}
        posterior: Any = self.posterior
        prior: Any = self.prior
        check_has_renyi(posterior)
        order = self._bind()[self.theorem.order]
        return {"kl": self._kl, "renyi": proof.renyi_upper(posterior, prior, order)}

    def _bind(self) -> dict[str, Any]:
        loss = self.risk._loss
        return self.theorem.bind(self.parameters, float(loss._largest), is_bounded=loss._is_bounded)

    def _shown(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the parameters in the loss's units, as the caller would pass them."""
        unit = float(self.risk._loss._largest)
        if unit == 1 or isinstance(self.theorem, OwnTheorem):
            return dict(parameters)
        ends = {name: x * unit for name, x in parameters.items() if name in ("a", "b", "mu")}
        return {**parameters, **ends, **self.parameters}

    def _mean_bound(self, bound: float) -> float | None:
        """Returns a bound on the risk of the posterior's mean, if one follows."""
        if is_drawn(self.risk) or not isinstance(self.risk, internal.Exact):
            return None
        # Each loss is convex without its clip, so Jensen's inequality then costs nothing.
        loss = self.risk._loss
        return proof.mean_risk_upper(loss, bound) if loss._is_bounded else bound


def _theorem(theorem: str | Callable[..., Any], risk: Risk) -> Theorem:
    name = theorem_name(theorem)
    if callable(name):
        return OwnTheorem.of(name)
    if not isinstance(risk, internal.Drawn):
        return find_theorem(theorem)
    if name == "split_kl":
        raise InputError(
            "The theorem 'split_kl' needs the loss above and below mu, and the draws bound only "
            "its mean. Leave theorem out."
        )
    return find_theorem("seeger" if name == "monte_carlo_seeger" else theorem)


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
