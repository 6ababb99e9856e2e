"""The rows and labels that a network is given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._arrays import array_of
from pacbayes_jax._checks import Indices, InputError, as_numbers, check_finite
from pacbayes_jax.tables._labels import distinct_labels, label_codes

_MOST_CLASSES = 10_000


def as_inputs(X: Any, shape: tuple[int, ...] | None = None) -> NDArray[np.float32]:
    """Finite rows in float32. Flat ones are folded into a known `shape`."""
    given = as_numbers("X", X)
    if given.ndim < 2 or not given.size:
        raise InputError(
            f"X must hold an array for each row, got the shape {given.shape}. For one row, pass "
            "X[None]; for one column, X[:, None]."
        )
    if shape is not None and given.shape[1:] != shape:
        if given.shape[1:] != (np.prod(shape),):
            raise InputError(
                f"Each row of X has the shape {given.shape[1:]}, but the network was fitted on "
                f"{shape}. Reshape X to match."
            )
        given = given.reshape(-1, *shape)
    check_finite("X", given)
    if (largest := max(float(given.max()), -float(given.min()))) > 1e15:
        raise InputError(
            f"X reaches {largest:g}, too large for a network. Divide it by a constant."
        )
    return given.astype(np.float32, copy=False)


def as_labels(y: Any, rows: int) -> NDArray[Any]:
    labels = array_of(y)
    if labels.shape != (rows,):
        raise InputError(
            f"y must hold one label for each of the {rows} rows, got the shape {labels.shape}. "
            "For one-hot rows, pass y.argmax(axis=1)."
        )
    return labels


def find_classes(labels: NDArray[Any], declared: Any) -> list[Any]:
    """The classes in the order of the network's outputs: sorted, unless they are declared."""
    name, values = ("y", labels) if declared is None else ("classes", np.asarray(declared))
    found = distinct_labels(dict.fromkeys(values.ravel().tolist()))
    for label in found:
        fraction = isinstance(label, float) and not label.is_integer()
        if fraction or not isinstance(label, str | int | float):
            raise InputError(
                f"{name} holds {label!r:.40}, but a class is text or a whole number. Fill in "
                "missing labels; for regression, use pb.risks.sampled."
            )
    if not 2 <= len(found) <= _MOST_CLASSES:
        raise InputError(
            f"{name} holds {len(found):,} distinct labels, but a classifier needs from 2 to "
            f"{_MOST_CLASSES:,}. Check that it is the target, or list the labels in classes=."
        )
    return sorted(found, key=lambda c: (isinstance(c, str), c)) if declared is None else found


def encode(labels: NDArray[Any], classes: list[Any], *, strict: bool) -> Indices:
    """Each label's place among the classes. An unknown one is an error if `strict`, or else -1."""
    given = labels.tolist()
    codes = label_codes(given, classes, merged=True)
    if codes.min() < 0 and (strict or codes.max() < 0):
        row = int(codes.argmin())
        raise InputError(
            f"y[{row}] is {given[row]!r:.40}, which is not among the classes {classes!r:.200}. "
            "Use the same labels throughout."
        )
    return codes
