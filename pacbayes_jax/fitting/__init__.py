"""A table in, a certified model out.

Soundness here is structural: `learn`, and everything that sets a constant of a theorem, is handed
the rows before those that it will be scored on, and no others.
"""

from pacbayes_jax.fitting._fit import fit

__all__ = ["fit"]
