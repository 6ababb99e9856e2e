"""Tells a fitted estimator from another, since a file holds none and the user brings it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pacbayes_jax._arrays import is_sparse
from pacbayes_jax.models import container

_TREES = ("DecisionTreeClassifier", "ExtraTreeClassifier")
# These change when an estimator is merely used, or hold how long its fit took.
_PASSING = ("_stop_words_id", "cv_results_", "refit_time_")


def fingerprint(estimator: Any) -> str:
    """Returns a digest of the settings and the weights."""
    return container.digest(list(_contents(estimator)))


def _contents(part: Any, around: tuple[int, ...] = ()) -> Iterator[Any]:
    """Yields what an estimator holds, as arrays and text, in an order that pickling keeps."""
    if id(part) in around:  # it refers back to something that holds it
        return
    inner: Any = ()
    if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
        yield part
    elif isinstance(part, np.ndarray):
        inner = [part[field] for field in part.dtype.names] if part.dtype.names else part.tolist()
    elif isinstance(part, str | bytes | int | float | np.generic | None):
        yield str(part)
    elif is_sparse(part):
        inner = [part.tocoo().data, *part.tocoo().coords]
    elif type(part).__name__ in _TREES and hasattr(part, "tree_"):
        # Inside an ensemble, a tree's classes are only positions.
        inner = _nodes(part.tree_) + ([] if around else [part.classes_])
    elif hasattr(part, "children_left"):  # the nodes of any other kind of tree
        inner = _nodes(part)
    elif hasattr(part, "save_raw"):  # XGBoost's trees
        yield np.frombuffer(part.save_raw(), np.uint8)
    elif hasattr(part, "model_to_string"):  # LightGBM's, without the settings that follow them
        yield part.model_to_string().partition("end of trees")[0]
    elif isinstance(part, list | tuple):
        inner = part
    elif isinstance(part, set | frozenset):
        inner = sorted(part, key=str)
    elif isinstance(part, dict):
        kept = (item for item in part.items() if item[0] not in _PASSING)
        inner = sorted(kept, key=lambda item: str(item[0]))
    elif callable(part) and hasattr(part, "__name__"):
        yield part.__name__
    elif hasattr(part, "__array__") and not str(getattr(part, "dtype", "")).startswith("key"):
        # Another library's array or frame, other than a JAX key, which holds no weights.
        values = np.array(part.tolist() if hasattr(part, "tolist") else part)
        inner = [values, getattr(part, "index", None), getattr(part, "columns", None)]
    else:  # compiled parts have no attributes, and their state may count how often they were used
        inner = [type(part).__name__, getattr(part, "__dict__", None)]
    for one in inner if isinstance(inner, list | tuple) else [inner]:
        yield from _contents(one, (*around, id(part)))


def _nodes(tree: Any) -> list[Any]:
    return [tree.children_left, tree.feature, tree.threshold, tree.missing_go_to_left, tree.value]
