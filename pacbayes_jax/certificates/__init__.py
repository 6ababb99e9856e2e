"""Issuing guarantees. These calls run on the host, validate their input, and raise."""

from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._certify import certify
from pacbayes_jax.certificates._holdout import certify_holdout
from pacbayes_jax.certificates._reverse import kl_budget, rows_needed

__all__ = ["Certificate", "certify", "certify_holdout", "kl_budget", "rows_needed"]
