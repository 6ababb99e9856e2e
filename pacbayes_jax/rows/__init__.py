"""Passing over data: the split, and blocks of rows that stay in cache."""

from pacbayes_jax.rows._split import split

__all__ = ["split"]
