"""Working arrays that move to a temporary file when they are too large to keep in memory."""

import math
import os
import tempfile
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pacbayes_jax._errors import InputError

MOST_BYTES_IN_MEMORY = 160_000_000


def scratch(
    shape: tuple[int, ...], dtype: DTypeLike = np.float64, order: Literal["C", "F"] = "C"
) -> NDArray[Any]:
    """Returns an uninitialised array. Any file has no name, so even a crash leaves nothing."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= MOST_BYTES_IN_MEMORY:
        return np.empty(shape, dtype, order)
    try:
        with tempfile.TemporaryFile() as file:
            # A disk that fills up under a memory map kills the process without a word.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            return np.asarray(np.memmap(file, dtype, "w+", shape=shape, order=order))
    except OSError as error:
        raise InputError(
            f"These rows need {size / 1e9:.1f} GB of temporary space in {tempfile.gettempdir()} "
            f"({error.strerror}). Set TMPDIR to a folder with more room."
        ) from None
