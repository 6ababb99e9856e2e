"""What users pass in place of an array: lists that hold text, sparse matrices and free text."""

import itertools
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._errors import InputError

FREE_TEXT_REMEDY = (
    "Turn it into numbers first, with an encoder that never saw these rows, such as a pretrained "
    "one; or give a TfidfVectorizer to pb.sklearn.CertifiedClassifier as transformer=."
)
_SAMPLE = 1000
_LEAST_WORDS = 5  # in a typical cell; names and addresses have fewer
_LEAST_UNSPACED = 15  # characters of a script such as Chinese, which has no spaces


def array_of(values: Any) -> NDArray[Any]:
    """Returns what np.asarray does, except that a list with text in it gives objects.

    NumPy would turn the list's numbers into text, and make each cell as wide as the longest.

    Raises:
        ValueError: The rows have different lengths.
    """
    if not isinstance(values, list | tuple) or not holds_text(values):
        return np.asarray(values)
    cells = np.array(values, object)
    if any(issubclass(kind, list | tuple) for kind in set(map(type, cells.flat))):
        raise ValueError("its rows have different lengths")
    return cells


def is_sparse(values: Any) -> bool:
    """Returns whether this is one of SciPy's sparse matrices or arrays."""
    # A program that holds one has imported the module, and no other should wait for it.
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values)


def as_sparse(name: str, values: Any) -> Any:
    """Returns a `csr_array` with sorted columns, no duplicates and no stored zeros.

    It means what `values.toarray()` does, and shares its memory if that is in this form already.
    """
    from scipy.sparse import csr_array

    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be a matrix of real numbers, but has the shape {values.shape} "
            f"and the type {values.dtype}. Reshape or convert it."
        )
    try:
        if hasattr(values, "check_format"):  # SciPy itself reads any index that it is given
            type(values)(values).check_format()
        matrix = csr_array(values.astype(np.float32) if values.dtype == np.float16 else values)
    except ValueError as error:
        raise InputError(f"{name} is a damaged sparse matrix ({error}). Build it again.") from None
    if matrix.dtype.itemsize > 8:
        with np.errstate(over="ignore"):
            matrix = matrix.astype(np.float64)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def row_count(X: Any) -> int:
    """Returns len(X), which SciPy refuses to give for a sparse matrix."""
    return X.shape[0] if is_sparse(X) else len(X)


def refuse_sparse(name: str, values: Any) -> None:
    # SciPy's, JAX's and PyData's sparse arrays share this method, and no dense one has it.
    if hasattr(type(values), "todense"):
        method = "toarray" if hasattr(values, "toarray") else "todense"
        raise InputError(
            f"{name} is a sparse matrix of shape {values.shape}, and only dense rows are read "
            f"here. Convert it with .{method}(). The linear models of pb.fit, pb.train and "
            "pb.certify take X as a scipy.sparse matrix, if their weights are Gaussian."
        )


def is_free_text(column: NDArray[Any]) -> bool:
    """Returns whether the cells are sentences that seldom repeat, and so are no categories."""
    sample = column[:: len(column) // _SAMPLE + 1].tolist()
    texts = [cell for cell in sample if isinstance(cell, str) and cell.strip()]
    sentences = set(filter(_is_sentence, texts))
    return 2 * len(sentences) > len(texts) > 0


def _is_sentence(text: str) -> bool:
    unspaced = sum(letter >= "\u0e00" and letter.isalpha() for letter in text[:100])
    return len(text.split(maxsplit=_LEAST_WORDS)) >= _LEAST_WORDS or unspaced >= _LEAST_UNSPACED


def holds_text(values: Any) -> bool:
    """Returns whether any cell of an array, or of lists within lists, is text."""
    if isinstance(values, np.ndarray):
        kind = values.dtype.kind
        return kind in "SUT" or (kind == "O" and holds_text(values.ravel().tolist()))
    if not isinstance(values, list | tuple):
        return False
    kinds = set(map(type, values))
    if any(issubclass(kind, str | bytes) for kind in kinds):
        return True
    if kinds and kinds <= {list, tuple}:  # one pass over all the rows is quicker than one for each
        return holds_text(list(itertools.chain.from_iterable(values)))
    is_nested = any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds)
    return is_nested and any(map(holds_text, values))


def counts_of(codes: NDArray[Any], count: int) -> NDArray[np.intp]:
    """Returns how often each code occurs. `np.bincount` would first copy them all, as int64."""
    counts = np.zeros(count, np.intp)
    np.add.at(counts, codes, 1)
    return counts
