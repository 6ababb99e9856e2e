"""Seeds, shuffles and splits of a table's rows, and passes over them in blocks or on hosts."""

from pacbayes_jax.rows._split import split, split_rows

__all__ = ["split", "split_rows"]
