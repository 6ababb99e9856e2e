"""A certificate for people: one self-contained HTML page, or its plots as one picture."""

from pacbayes_jax.reports._page import page
from pacbayes_jax.reports._picture import picture

__all__ = ["page", "picture"]
