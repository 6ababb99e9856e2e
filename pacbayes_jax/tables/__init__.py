"""One typing engine makes a `Table` of numbers and categories from an array, a frame or a file."""

from pacbayes_jax.tables._schema import Schema

__all__ = ["Schema"]
