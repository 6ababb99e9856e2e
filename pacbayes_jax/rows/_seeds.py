"""Seeds that owe nothing to the order of a file.

One fixed seed picks the same ranks in every study, and in a sorted file a rank says what the row
holds. A seed that is hashed with the data is new for each table, and still repeatable.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax.rows._blocks import host_blocks


def seed_from(seed: int, digests: Iterable[str]) -> int:
    """A hash of the user's seed and the data's digests. It has 52 bits, which JSON keeps whole."""
    return int(hashlib.sha256(json.dumps([seed, *digests]).encode()).hexdigest()[:13], 16)


def key_from(key: jax.Array, *arrays: Any) -> jax.Array:
    """A JAX key that is new for each key and each set of arrays. They must not be traced."""
    seed = seed_from(0, [digest(np.asarray(array)) for array in arrays])
    return jax.random.fold_in(jax.random.fold_in(key, seed >> 26), seed % 2**26)


def digest(values: NDArray[Any]) -> str:
    """The SHA-256 of an array's values. Numbers are read in blocks, and their type is ignored."""
    if values.dtype.kind not in "biuf":
        return hashlib.sha256(json.dumps(values.tolist(), default=str).encode()).hexdigest()
    hasher, values = hashlib.sha256(), np.atleast_1d(values)
    for rows in host_blocks(np.arange(len(values)), max(1, values[:1].size)):
        hasher.update(canonical(values[rows[0] : rows[-1] + 1]).data)
    return hasher.hexdigest()


def canonical(values: NDArray[Any]) -> NDArray[Any]:
    """Float64, with one zero and one NaN."""
    numbers = np.array(values, "<f8", order="C")
    numbers += 0.0
    numbers[np.isnan(numbers)] = np.nan
    return numbers
