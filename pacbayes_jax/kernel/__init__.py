"""The native CPU kernel for linear risks. It serves the search only, and never the proof."""

from pacbayes_jax.kernel._calls import accepts, moments, pull_back, sum_errors
from pacbayes_jax.kernel._library import instructions

__all__ = ["accepts", "instructions", "moments", "pull_back", "sum_errors"]
