"""Reading files of format 1, and saying what they assumed.

A model keeps the format that it was fitted under, even when it is saved again, because its proof
must be repeated by that format's rules.
"""

from pacbayes_jax.models._file import Record

UNSORTED = (
    "The rows were not sorted, by label or otherwise. This model is of format 1, whose random "
    "choices came from the seed alone, and so fell on the same ranks in every table. If the rows "
    "were sorted, do not rely on this certificate: make it again with this release."
)


def upgraded(kind: str, record: Record) -> Record:
    """The record as format 2 holds it."""
    part = "plan" if kind == "network" else "options"
    return record | {part: record[part] | {"format": 1}}
