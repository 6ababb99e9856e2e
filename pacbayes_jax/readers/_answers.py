"""Reads a file of another model's predictions or scores, perhaps beside the true labels."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pacbayes_jax import tables
from pacbayes_jax._checks import Indices, InputError
from pacbayes_jax.readers import _labels
from pacbayes_jax.readers._formats import open_sheet
from pacbayes_jax.readers._hints import Hints
from pacbayes_jax.readers._libsvm import make_dense
from pacbayes_jax.readers._read import Dataset, blame, called, kept_columns, notes_on, parser_for
from pacbayes_jax.readers._sheet import Sheet
from pacbayes_jax.readers._source import Label
from pacbayes_jax.readers._strays import cells_at

Pick = Callable[[int, int], Indices]
"""From the numbers of rows and of columns to the rows that are wanted."""

_USUAL = "prediction"
_TOLD = {
    "target": "the target is",
    "prediction": "the predictions are in",
    "score": "the scores are in",
    "confidence": "the confidence is in",
    "against": "the other model is in",
    "weight": "the weights are in",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Roles:
    """The column that each of an audit's flags names, by its name or its position from 1."""

    target: str | None = None
    prediction: str | None = None
    score: str | None = None
    confidence: str | None = None
    against: str | None = None
    groups: str | None = None
    weight: str | None = None
    by: Sequence[str] = ()


def read_answers(
    path: Path,
    hints: Hints,
    roles: Roles,
    *,
    seek_predictions: bool = False,
    against_scores: bool = False,
    translated: bool = False,
    labels: Sequence[Label] | None = None,
    decimals: Mapping[str, str] | None = None,
    pick: Pick | None = None,
    keep: Sequence[str] = (),
) -> tuple[Dataset, Roles, dict[str, str]]:
    """Returns the rows, the roles that were read, and each column's decimal mark.

    X holds the fields of `GivenAnswers`.

    Args:
        seek_predictions: Read the column `prediction` if there is one, or no scores either.
        against_scores: Whether the other model's column holds scores.
        translated: Whether the predictions may be spelt otherwise than the labels.
        labels: The audit's classes, if this is a later file.
        decimals: Then the marks that its columns had, which settle any doubt.
        pick: Also read the other columns of the rows that this chooses.
        keep: Columns to carry through as they are written.
    """
    with blame(path):
        sheet = open_sheet(path, hints, None)
        make_dense(sheet, "An audit")
        if seek_predictions and not roles.prediction and (sheet.lookup(_USUAL) or not roles.score):
            roles = dataclasses.replace(roles, prediction=_USUAL)
        names = {
            role: sheet.find(name)
            for role, name in vars(roles).items()
            if role != "by" and name is not None
        }
        _check_distinct(names)
        if "target" not in names:
            sheet.keep_blank_rows()
        used = [name for role, name in names.items() if role != "groups"]
        parser = dataclasses.replace(
            parser_for(sheet, hints, used), fitted=tables.Reading(decimals or {})
        )
        sheet.numeric |= set(map(sheet.find, hints.numeric))
        X = _model_columns(sheet, parser, names, labels, against_scores, translated)
        by = list(dict.fromkeys(map(sheet.find, roles.by)))
        X["by"] = {name: tables.Subgroups.read(parser, name) for name in by}
        groups = _labels.groups(sheet, parser, names["groups"]) if "groups" in names else None
        weight = names.get("weight")
        weights = None if weight is None else parser.numbers(weight, may_be_empty=False)
        said = [f"{words} {called(sheet, names[x])}" for x, words in _TOLD.items() if x in names]
        told = ", and ".join(filter(None, [", ".join(said[:-1]), said[-1]]))
        data = Dataset(
            X,
            None,
            groups,
            notes_on(path, sheet, parser, [f"T{told[1:]}."] * (pick is not None)),
            others=pick and _other_columns(sheet, hints, {*names.values(), *by}, pick),
            weights=weights,
            kept=kept_columns(sheet, keep),
            digest=sheet.digest,
        )
        return data, roles, parser.decimals


def _check_distinct(names: Mapping[str, str]) -> None:
    for role in ("prediction" if "prediction" in names else "score", "confidence", "against"):
        if role in names and names[role] == names.get("target"):
            raise InputError(
                f"{names[role]!r} is both the target and the {role}. Name two columns."
                if role != "against"
                else f"--against names the target, {names[role]!r}. Name the other model's column."
            )


def _model_columns(
    sheet: Sheet,
    parser: tables.Parser,
    names: Mapping[str, str],
    labels: Sequence[Label] | None,
    against_scores: bool,
    translated: bool,
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if (target := names.get("target")) is not None and labels is not None:
        found["y"] = _labels.later_target(sheet, parser, target, labels)
    elif target is not None:
        as_numbers = target in sheet.numeric
        found["y"], labels = _labels.first_target(
            sheet, parser, target, as_text=False, as_numbers=as_numbers
        )

    def answers(name: str) -> tables.Coded:
        are_words = labels is not None and all(isinstance(label, str) for label in labels)
        if translated or (are_words and parser.exact and not parser.format_1):
            return _labels.first_target(sheet, parser, name, as_text=True, as_numbers=False)[0]
        return _labels.later_target(sheet, parser, name, labels)

    if "prediction" in names:
        found["predictions"] = answers(names["prediction"])
        if labels is None and not translated and "y" in found:
            kind = np.result_type(*(column.values for column in found.values()))
            found = {x: column.astype(kind) for x, column in found.items()}
    if (other := names.get("against")) is not None:
        found["against"] = _labels.complete(parser, other) if against_scores else answers(other)
    for role, field in (("score", "scores"), ("confidence", "confidence")):
        if role in names:
            found[field] = _labels.complete(parser, names[role]).rows()
    return found


def _other_columns(
    sheet: Sheet, hints: Hints, named: Collection[str], pick: Pick
) -> tuple[tables.Table, Indices] | None:
    """Returns some rows of the columns that an audit does not use, which may show dependence.

    No bound needs them, so a doubtful column is categories, and an unreadable one is left out.
    """
    names = [name for name in sheet.names if name not in named][: tables.MOST_COLUMNS]
    rows = pick(len(sheet), len(names))
    part = dataclasses.replace(sheet, columns={x: cells_at(sheet.columns[x], rows) for x in names})
    text = dict.fromkeys(sheet.unmerged, ()) | sheet.text
    parser, readable = (
        dataclasses.replace(parser_for(part, hints, names), is_file=False),
        list[str](),
    )
    for name in names:
        with contextlib.suppress(InputError):
            readable += tables.first_table(parser, [name], categorical=text).layout.names
    return (tables.first_table(parser, readable, categorical=text), rows) if readable else None
