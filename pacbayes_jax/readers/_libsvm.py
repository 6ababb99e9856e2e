"""LIBSVM files, through scikit-learn."""

import io
from typing import Literal

import pyarrow as pa

from pacbayes_jax._errors import InputError
from pacbayes_jax.readers._bytes import damaged
from pacbayes_jax.readers._hints import Hints
from pacbayes_jax.readers._limits import check_shape
from pacbayes_jax.readers._sheet import Sheet
from pacbayes_jax.readers._source import Source


def read_libsvm(text: bytes, hints: Hints, earlier: Source | None, notes: list[str]) -> Sheet:
    from sklearn.datasets import load_svmlight_file  # slow to import, and needed only here

    if b" qid:" in text or (b"\tqid:" in text and not hints.format_1):
        raise InputError(
            "It has qid fields, so its rows come in groups. Save it as CSV, with the qid in a "
            "column for --groups."
        )
    with damaged("LIBSVM, with lines such as '1 3:0.5 7:2'", ValueError, OverflowError):
        X, y = load_svmlight_file(io.BytesIO(text.replace(b"\r", b"\n")), zero_based=True)
    has_zero = bool(len(X.indices)) and X.indices.min() == 0
    if earlier is None:
        first: Literal[0, 1] = 0 if has_zero else 1
        width = X.shape[1] - first
    else:
        width = len(earlier.inputs)
        first = _first_index(earlier, has_zero, X.shape[1] - 1)
        if X.shape[1] > first + width:
            notes.append(
                f"Features past {first + width - 1}, which the model lacks, were left out."
            )
    check_shape(len(y), width, len(text))
    X.resize(len(y), first + width)
    dense = X.toarray(order="F")
    features = {f"feature {j}": pa.array(dense[:, j]) for j in range(first, first + width)}
    columns = {"label": pa.array(y)} | features
    return Sheet(columns, False, ["LIBSVM", *notes], target="label", first_index=first)


def _first_index(earlier: Source, has_zero: bool, last: int) -> Literal[0, 1]:
    width = len(earlier.inputs)
    if earlier.first_index == 1 and has_zero:
        raise InputError("Its indices start at 0, and the model's at 1. Add 1 to each.")
    if earlier.first_index is not None:
        return earlier.first_index
    if last > width - has_zero:
        raise InputError(f"It has an index {last:,}, but the model has only {width:,} columns.")
    if not has_zero and last < width:
        raise InputError(
            f"Its indices could start at 0 or at 1. Add 0:0 to a row if at 0, or {width}:0 if at 1."
        )
    return 0 if has_zero else 1
