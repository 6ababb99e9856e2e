"""Passing over data: the split, and blocks of rows that stay in cache."""

from pacbayes_jax.rows._split import split, split_rows

__all__ = ["split", "split_rows"]
