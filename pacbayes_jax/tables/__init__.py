"""Users' data: arrays, frames and files become a `Table` of numbers and categories."""

from pacbayes_jax.tables._schema import Schema

__all__ = ["Schema"]
