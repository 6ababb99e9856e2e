"""Reading files of format 1, and saying what they assumed.

A model keeps the format that it was fitted under, even when it is saved again, because its proof
must be repeated by that format's rules.
"""

from pacbayes_jax.features._precision import Precision
from pacbayes_jax.models._file import Record

UNSORTED = (
    "The rows were not sorted, by label or otherwise. This model is of format 1, whose random "
    "choices came from the seed alone, and so fell on the same ranks in every table. If the rows "
    "were sorted, do not rely on this certificate: make it again with this release."
)
SAME_TYPES = (
    "New rows come in the types that were fitted. Format 1 does not record them, so it cannot "
    "refuse float32 where float64 was certified."
)


def upgraded(kind: str, record: Record) -> Record:
    """The record with the parts that format 2 added. New fields default to format 1's behaviour."""
    if kind == "network":
        return record | {"precision": None}
    return record | {"precision": _precision(record)} if kind == "table" else record


def _precision(record: Record) -> Record:
    """Its columns were not rounded, and their types were not recorded."""
    columns, check = record["columns"], None
    if (familiar := columns["familiar"]) and not columns["function"]:
        categorical = set(columns["categorical"])
        names = [name for name in columns["names"] if name not in categorical]
        has_ties = record["route"] == "threshold"
        check = vars(Precision.guessed(names, familiar["centre"], familiar["scale"], has_ties))
    return {"kept": None, "check": check}
