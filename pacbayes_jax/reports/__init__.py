"""A certificate for people: one self-contained HTML page, or its plots as one picture."""

from pacbayes_jax.reports._report import report

__all__ = ["report"]
