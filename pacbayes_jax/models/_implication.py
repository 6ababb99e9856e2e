"""Whether a stored certificate follows from the one that was recomputed.

Its measurements must agree, and none of its statements may be stronger. So a file stays valid when
a later release proves a tighter bound, adds a statement, or words an assumption anew.
"""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

from pacbayes_jax._phrases import coded
from pacbayes_jax.certificates import Certificate, Comparison, Referral

# Another BLAS rounds the features differently, and the proof starts from the features.
_RELATIVE = 1e-8
_UPPER = (
    "bound",
    "mean_predictor_bound",
    "miss_rate_bound",
    "false_alarm_bound",
    "class_bounds",
    "holdout_bound",
    "baseline_bound",
)
# The measured AUC is a lower bound too: it counts as an error any tie that it cannot be sure of.
_LOWER = ("auc_bound", "empirical_auc", "improvement_bound", "precision_bound", "recall_bound")
_RATES = (*_UPPER, *_LOWER, "empirical_risk", "class_risks", "parameters")
# Without its false alarms, a miss rate would meet any required bound.
_MAY_BE_ABSENT = {*_UPPER, *_LOWER, "class_risks", "class_counts"} - {"bound", "false_alarm_bound"}
# With a side of 1 a claim may be larger, and with -1 smaller. A rule's constants must be exact,
# since many rows may tie with them.
_EXACT = None
_SIDES: dict[str, Any] = dict.fromkeys(_UPPER, 1) | dict.fromkeys(_LOWER, -1)
_SIDES |= {
    "threshold": _EXACT,
    "subgroup_bounds": (-1, 1),
    "gap_bounds": (-1, 1),
    "referral": {"cutoff": _EXACT, "error_bound": 1, "share_bound": 1},
    "comparison": {"lower": -1, "upper": 1},
}


def unsupported(stored: Certificate, found: Certificate, tolerance: float) -> Iterator[str]:
    """Yields a sentence for each claim that does not follow. Rates may be off by `tolerance`."""
    listed = [coded(assumption) for assumption in stored.assumptions]
    for needed in found.assumptions:
        if coded(needed) not in listed:
            yield f"The certificate's assumptions leave out: {needed}"
    for field in dataclasses.fields(Certificate):
        name = field.name
        claimed, proved = (_comparable(name, getattr(one, name)) for one in (stored, found))
        if name in ("assumptions", "notes", "_loss") or (
            claimed is None and name in _MAY_BE_ABSENT
        ):
            continue
        if name == "parameters":  # a later release may list more of them
            proved = {key: proved.get(key) for key in claimed}
        side = _SIDES.get(name, 0)
        for where, a, b in _unmet(name, claimed, proved, side, tolerance * (name in _RATES)):
            yield f"The certificate's {where} is {a!r:.200}, but recomputing gives {b!r:.200}."


def _comparable(name: str, value: Any) -> Any:
    if name == "ledger":
        return [{"purpose": coded(share.purpose), "delta": share.delta} for share in value]
    if name == "parameters":  # a file holds a tuple as a list
        return {key: list(x) if isinstance(x, tuple) else x for key, x in value.items()}
    return dataclasses.asdict(value) if isinstance(value, Referral | Comparison) else value


def _unmet(
    where: str, claimed: Any, found: Any, side: Any, tolerance: float
) -> Iterator[tuple[str, Any, Any]]:
    """Yields each place that differs. `side` may be one for each key, or for each end."""
    if (
        isinstance(found, Mapping)
        and isinstance(claimed, Mapping)
        and found.keys() == claimed.keys()
    ):
        for key in found:
            own = side.get(key, 0) if isinstance(side, dict) else side
            yield from _unmet(f"{where}[{key!r}]", claimed[key], found[key], own, tolerance)
    elif (
        isinstance(found, list | tuple)
        and type(claimed) is type(found)
        and len(found) == len(claimed)
    ):
        for i, (a, b) in enumerate(zip(claimed, found, strict=True)):
            own = side[i] if isinstance(side, tuple) else side
            yield from _unmet(f"{where}[{i}]", a, b, own, tolerance)
    elif isinstance(found, float) and isinstance(claimed, float) and side is not _EXACT:
        is_weaker = side * (claimed - found) > 0
        if not (is_weaker or math.isclose(claimed, found, rel_tol=_RELATIVE, abs_tol=tolerance)):
            yield where, claimed, found
    elif claimed != found:
        yield where, claimed, found
