"""The part of this package's face that needs pyarrow, which is slow to import."""

from ._distinct import Cells, as_flags, whole
from ._numbers import chunks, each_chunk, every, looks_like_number, matches
