"""The part of this package's face that needs pyarrow, which is slow to import."""

from ._distinct import Cells, as_flags
from ._numbers import every, looks_like_number, matches
