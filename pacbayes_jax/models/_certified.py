"""All that a prediction and a certificate follow from, for a model from the caller's own loop."""

import contextlib
import dataclasses
import warnings
from typing import Any

import jax
import numpy as np

from pacbayes_jax import features
from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.certificates import Budget, Certificate, Claim, Drawing, Scored
from pacbayes_jax.models._digests import Digests
from pacbayes_jax.models._fitted import seed_for_rows
from pacbayes_jax.models._options import Options
from pacbayes_jax.predictors import outputs_of
from pacbayes_jax.risks.internal import Sampled
from pacbayes_jax.rows import checked_weights


@dataclasses.dataclass(frozen=True, eq=False)
class Certified:
    """What `Fitted` is to a table's model. The caller built the prior, so no rows are shuffled.

    Attributes:
        classes: How many classes the loss counts, or 0 if it is no loss for classes.
    """

    options: Options
    preprocessor: features.GivenPreprocessor
    claim: Claim
    drawing: Drawing | None
    digests: Digests
    classes: int

    @property
    def target(self) -> features.Classes | None:
        return features.Classes.of(range(self.classes)) if self.classes else None

    def as_certified(self) -> contextlib.AbstractContextManager[Any]:
        """Gives JAX the types that it had for the certified draws."""
        return (
            contextlib.nullcontext() if self.drawing is None else jax.enable_x64(self.drawing.x64)
        )

    def scored(self, X: Any, y: Any, groups: Any, sample_weight: Any) -> tuple[Scored, Digests]:
        rows, cap = self.preprocessor.read(X), self.options.max_weight
        if cap is None and sample_weight is not None:
            raise InputError("This model was certified without weights. Leave them out.")
        scored = self.claim.scored(
            rows, y, groups, sample_weight, 1 if sample_weight is None else cap
        )
        return scored, digests_of(self.preprocessor, scored)

    def certify(self, scored: Scored) -> Certificate:
        scored = dataclasses.replace(scored, X=self.preprocessor.in_their_types(scored.X))
        found = self.claim.measure(scored, self.drawing, Budget.of(self.options.delta))
        return self.claim.certificate(found)

    def outputs(self, X: Any, key: jax.Array | None, *, point: bool) -> Any:
        rows, risk = self.preprocessor(X), self.claim.risk
        if point and isinstance(risk, Sampled) and risk.takes_key:
            raise InputError("This model's apply_fn draws noise, so it has no mean. Use predict.")
        seed = None if key is None else seed_for_rows(key, jax.tree.leaves(rows))
        with self.as_certified():
            return outputs_of(risk, self.claim.posterior, rows, seed, mean=point)

    def predict(self, X: Any, key: jax.Array | None, *, point: bool = False) -> Any:
        outputs, target = self.outputs(X, key, point=point), self.target
        return outputs if target is None else target.decide(outputs.reshape(len(outputs), -1))

    def row_losses(self, X: Any, y: Any) -> Floats:
        with self.as_certified():
            return self.claim.row_losses(self.preprocessor(X), y, self.drawing)

    def risk(self, X: Any, y: Any, groups: Any, sample_weight: Any = None) -> float:
        for name, given, had in (
            ("groups", groups, self.digests.groups),
            ("sample_weight", sample_weight, self.options.max_weight),
        ):
            if given is None and had is not None:
                message = (
                    f"The bound was proved with {name}=, and without it each row counts equally."
                )
                warnings.warn(message, stacklevel=3)
        rows = self.preprocessor(X)
        if sample_weight is not None:
            sample_weight = checked_weights(sample_weight, rows.shape[0])
        with self.as_certified():
            return self.claim.empirical_risk(rows, y, groups, sample_weight)


def digests_of(preprocessor: features.GivenPreprocessor, scored: Scored) -> Digests:
    """Returns the digests. Groups and weights matter only on the scored rows."""
    groups = None if scored.sizes is None else np.append(scored.rows, scored.sizes)
    return Digests.of(preprocessor.digests(scored.X, scored.X), scored.y, groups, scored.weights)
