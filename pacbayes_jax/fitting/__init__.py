"""A table in, a certified model out.

Soundness here is structural: `learn`, and everything that sets a constant of a theorem, is handed
the rows before those that it will be scored on, and no others.
"""

from pacbayes_jax.fitting._audit import audit, audit_predictions
from pacbayes_jax.fitting._fit import fit
from pacbayes_jax.fitting._verify import verify

__all__ = ["audit", "audit_predictions", "fit", "verify"]
