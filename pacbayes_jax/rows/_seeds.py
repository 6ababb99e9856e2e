"""Seeds that are hashed with the data, so that a split is random even if the file is sorted.

A fixed seed would pick the same positions in every table, and in a sorted table a row's position
depends on its values. A hashed seed is new for each table, and still repeatable.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._arrays import as_sparse, is_sparse

_HASHED_AT_ONCE = 2**17  # numbers, which stay in the cache


def seed_from(seed: int, digests: Iterable[str]) -> int:
    """Returns a hash of the user's seed and the data's digests. JSON holds its 52 bits exactly."""
    return int(hashlib.sha256(json.dumps([seed, *digests]).encode()).hexdigest()[:13], 16)


def key_from(key: jax.Array, *arrays: Any) -> jax.Array:
    """Returns a JAX key that depends on `key` and on the arrays, which must not be traced."""
    seed = seed_from(0, [digest(a if is_sparse(a) else np.asarray(a)) for a in arrays])
    return jax.random.fold_in(jax.random.fold_in(key, seed >> 26), seed % 2**26)


def digest(values: Any) -> str:
    """Returns the SHA-256 of an array's values. Equal numbers hash alike, whatever their type.

    A sparse matrix is hashed by its non-zeros and their places. So its format and its width play
    no part, and its digest is not that of the same matrix made dense.
    """
    if is_sparse(values):
        matrix = as_sparse("X", values)
        parts = [digest(part) for part in (matrix.indptr, matrix.indices, matrix.data)]
        return hashlib.sha256(json.dumps(["sparse", *parts]).encode()).hexdigest()
    if values.dtype.kind not in "biuf":
        return hashlib.sha256(json.dumps(values.tolist(), default=str).encode()).hexdigest()
    hasher, values = hashlib.sha256(), np.atleast_1d(values)
    step = max(1, _HASHED_AT_ONCE // max(1, values[:1].size))
    for start in range(0, len(values), step):
        hasher.update(canonical(values[start : start + step]).data)
    return hasher.hexdigest()


def canonical(values: NDArray[Any]) -> NDArray[Any]:
    """Returns a float64 copy in which -0.0 is 0.0, and every NaN has the same bits."""
    numbers = np.array(values, "<f8", order="C")
    if values.dtype.kind not in "biu":
        numbers += 0.0
        numbers[np.isnan(numbers)] = np.nan
    return numbers
