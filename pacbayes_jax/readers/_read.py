"""Reads a file to fit, or a later file like it."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax import tables
from pacbayes_jax._checks import Indices, InputError
from pacbayes_jax.readers import _labels
from pacbayes_jax.readers._formats import open_sheet
from pacbayes_jax.readers._hints import Hints
from pacbayes_jax.readers._libsvm import make_dense
from pacbayes_jax.readers._matching import match_columns
from pacbayes_jax.readers._sheet import Sheet
from pacbayes_jax.readers._source import Source
from pacbayes_jax.readers._weights import later_amounts, later_weights


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Rows for `fit`, with sentences on how they were read."""

    X: Any  # a Table, a stack of images, or an audit's columns, with its target
    y: NDArray[Any] | None
    groups: NDArray[Any] | None
    notes: tuple[str, ...]
    source: Source | None = None
    # An audit's unnamed columns, on some of its rows.
    others: tuple[tables.Table, Indices] | None = None
    weights: NDArray[Any] | None = None
    amounts: tuple[NDArray[Any], ...] = ()  # a policy's rewards and propensities
    kept: Mapping[str, list[Any]] = dataclasses.field(default_factory=dict)  # to carry through
    digest: str = ""  # of the file


def read_first(
    path: Path,
    hints: Hints,
    *,
    target: str | None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    groups: str | None = None,
    weight: str | None = None,
    amounts: Mapping[str, str] | None = None,
) -> Dataset:
    """Reads the file to fit. A column is given by its name, or by its position from 1.

    `amounts` names, by their flags, more columns of numbers that are no features.
    """
    amounts = amounts or {}
    with blame(path):
        sheet = open_sheet(path, hints, None)
        by_column = {
            "--target": target not in (None, "label", "1"),
            "--ignore": ignore,
            "--categorical": set(categorical) - {"label", "1"},
            "--numeric": set(hints.numeric) - {"label", "1"},
            "--missing": hints.missing,
            "--groups": groups,
            "--weight": weight,
        } | {f"--{flag}": name for flag, name in amounts.items()}
        for flag in filter(by_column.__getitem__, by_column):
            make_dense(sheet, flag)
        ignored = list(dict.fromkeys(map(sheet.find, ignore)))
        as_text, as_numbers = set(map(sheet.find, categorical)), set(map(sheet.find, hints.numeric))
        for name in as_text & as_numbers:
            raise InputError(f"{name!r} is both --categorical and --numeric. Drop one.")
        groups = None if groups is None else sheet.find(groups)
        target, why = _choose_target(sheet, target, ignored, groups)
        weight = None if weight is None else sheet.find(weight)
        if weight in {target, groups} - {None}:
            role = "target" if weight == target else "groups"
            raise InputError(f"--weight names the {role}, {weight!r}. Choose another --{role}.")
        counted = tuple(map(sheet.find, amounts.values()))
        if len({target, *counted}) <= len(counted):
            raise InputError(
                f"One column has two roles, among {tables.preview([target, *counted])}. Name a "
                "different one for each."
            )
        aside = counted if weight is None else (*counted, weight)
        ignored = [name for name in ignored if name not in (groups, *aside)]
        sheet.spare -= {target, groups, *as_text, *as_numbers}
        others = {target, groups, *aside, *ignored}
        inputs = [name for name in sheet.names if name not in others]
        _check_inputs(sheet, len(inputs))
        for twins in sheet.twins:
            if len(kept := [name for name in twins if name not in ignored]) > 1:
                spare = sheet.position(kept[0] if kept[1] in (target, groups) else kept[1])
                raise sheet.ambiguity(twins, f"Rename one, or leave it out with --ignore {spare}.")
        as_numbers |= sheet.numeric - as_text

        parser = parser_for(
            sheet, hints, [name for name in (*inputs, target) if name not in as_text]
        )
        y, labels = _labels.first_target(
            sheet, parser, target, as_text=target in as_text, as_numbers=target in as_numbers
        )
        X: Any = sheet.images
        if sheet.sparse is not None:
            X, layout = sheet.sparse, tables.sparse_layout(sheet.sparse.width)
        elif X is None:
            unmerged = (sheet.unmerged | as_text) - sheet.text.keys()
            table = tables.first_table(
                parser, inputs, unmerged=unmerged, categorical=sheet.text, numeric=as_numbers
            )
            X, layout = _with_types(table, sheet, inputs), table.layout
        else:
            layout = tables.Layout(tuple(map(str, range(X[0].size))), (), named=False)
        source = Source(
            target=target,
            groups=groups,
            weight=weight,
            # A format's own target has no place among the columns of a file in another format.
            columns=tuple(name for name in sheet.names if not name == target == sheet.target),
            amounts=counted,
            ignored=(*ignored, *aside),
            named=sheet.named,
            labels=labels,
            exact_text=hints.exact_text,
            first_index=sheet.first_index,
            image=None if sheet.images is None else sheet.images.shape[1:],
            sparse_width=None if sheet.sparse is None else sheet.sparse.width,
            layout=layout,
        )
        told = [f"The {'action' if amounts else 'target'} is {called(sheet, target)}{why}."]
        told += [
            f"The {x} is {called(sheet, name)}." for x, name in zip(amounts, counted, strict=True)
        ]
        told += [f"The groups are in {called(sheet, groups)}."] if groups else []
        told += [f"The weights are in {called(sheet, weight)}."] if weight else []
        told += [f"Left out: {tables.preview(ignored)}."] if ignored else []
        told += [f"Read as dates: {tables.preview(layout.dates, 5)}."] if layout.dates else []
        told += [f"Read as missing: {tables.preview(parser.missing)}."] if parser.missing else []
        grouping = None if groups is None else _labels.groups(sheet, parser, groups)
        weights = None if weight is None else parser.numbers(weight, may_be_empty=False)
        numbers = tuple(parser.numbers(name, may_be_empty=False) for name in counted)
        notes = notes_on(path, sheet, parser, told)
        more: Any = {"weights": weights, "amounts": numbers, "digest": sheet.digest}
        return Dataset(X, y.rows(), grouping, notes, source, **more)


def read_like(
    path: Path,
    hints: Hints,
    source: Source,
    *,
    labelled: bool,
    target: str | None = None,
    groups: str | None = None,
    weight: str | None = None,
    keep: Sequence[str] = (),
) -> Dataset:
    """Reads a later file with the columns, types and spellings of the one that was fitted.

    Unless `labelled`, the target and the groups are not read. The groups are None if absent.
    """
    hints = dataclasses.replace(hints, format_1=source.format_1)
    with blame(path):
        sheet = open_sheet(path, hints, source)
        found = match_columns(
            sheet, source, labelled=labelled, target=target, groups=groups, weight=weight
        )
        if not labelled:
            sheet.keep_blank_rows()
        # A stack of images has no columns.
        aliases = dict(zip(found.inputs, source.inputs, strict=False))
        used = [own for own, name in aliases.items() if name not in source.layout.categorical]
        aliases |= {found.target: source.target} if source.target and found.target else {}
        parser = parser_for(sheet, hints, used)
        parser = dataclasses.replace(parser, fitted=source.reading, aliases=aliases)
        X = _later_rows(sheet, parser, found.inputs, source)
        parser.exact |= source.exact_text  # for the labels; the layout says so of the inputs
        y = grouping = None
        told = []
        if labelled and found.target is not None:
            y = _labels.later_target(sheet, parser, found.target, source.labels).rows()
            if found.target != source.target:
                told.append(f"The target is {called(sheet, found.target)}.")
        if labelled and found.groups is not None:
            grouping = _labels.groups(sheet, parser, found.groups)
        weights = later_weights(sheet, parser, source, weight) if labelled else None
        numbers = later_amounts(sheet, parser, source) if labelled else ()
        notes = notes_on(path, sheet, parser, told)
        more: Any = {"weights": weights, "amounts": numbers, "digest": sheet.digest}
        return Dataset(X, y, grouping, notes, source, kept=kept_columns(sheet, keep), **more)


def parser_for(sheet: Sheet, hints: Hints, used: Sequence[str]) -> tables.Parser:
    return tables.Parser(
        column=sheet.columns.__getitem__,
        used=used,
        is_file=True,
        separator=sheet.separator,
        decimal=hints.decimal,
        date_order=hints.date_order,
        usual_order=sheet.date_order,
        missing=hints.missing,
        exact=hints.exact_text,
        format_1=hints.format_1,
    )


def kept_columns(sheet: Sheet, wanted: Sequence[str]) -> dict[str, list[Any]]:
    """Returns these columns as they are written, so that 007 and a long id stay what they are."""
    return {name: sheet.columns[name].to_pylist() for name in map(sheet.find, wanted)}


@contextlib.contextmanager
def blame(path: Path) -> Iterator[None]:
    """Names the file in every message."""
    name = "standard input" if str(path) == "-" else repr(str(path))
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {name}. {error}") from None
    except MemoryError:
        raise InputError(
            f"Cannot read {name}. It does not fit in memory. Bring a random sample of its rows."
        ) from None


def _choose_target(
    sheet: Sheet, target: str | None, ignored: Sequence[str], groups: str | None
) -> tuple[str, str]:
    """Returns the target, and the end of a sentence that says why."""
    if sheet.images is not None and sheet.target is None:
        raise InputError("It holds images with no labels. Name their file with --labels.")
    if target is not None:
        name, why = sheet.find(target), ""
    elif sheet.target is not None:
        name, why = sheet.target, ""
    elif sheet.names:
        name, why = sheet.names[-1], ", the last column (--target)"
    else:
        raise InputError("It has no columns of data. Save the table again.")
    if name in ignored or name == groups:
        flag = "--groups" if name == groups else "--ignore"
        raise InputError(f"{flag} names the target, {name!r}. Choose another with --target.")
    return name, why


def _check_inputs(sheet: Sheet, count: int) -> None:
    if sheet.sparse is not None:
        return
    if sheet.images is not None:
        count = sheet.images[0].size
    if count > tables.MOST_COLUMNS:
        raise InputError(
            f"It has {count:,} columns to predict from, and the limit is {tables.MOST_COLUMNS:,}. "
            "Keep fewer."
        )
    if not count and len(sheet.names) == 1:
        raise InputError(
            f"It has one column, {sheet.names[0]!r:.60}, and needs a target and more. If it has "
            "more, name what divides them with --separator."
        )
    if not count:
        raise InputError("No column is left to predict from. Ignore fewer.")


def _with_types(table: tables.Table, sheet: Sheet, names: Sequence[str]) -> tables.Table:
    """Returns the table with its columns' types in the file, since a model must know of float32.

    A file's times are like text, in that they come in UTC whatever their zone.
    """
    text = {*table.layout.categorical, *table.layout.dates}
    types = (
        tables.TEXT if name in text else sheet.narrow.get(own, "float64")
        for name, own in zip(table.layout.names, names, strict=True)
    )
    return dataclasses.replace(table, types=tuple(types))


def _later_rows(sheet: Sheet, parser: tables.Parser, found: Sequence[str], source: Source) -> Any:
    if sheet.sparse is not None:
        return sheet.sparse
    if (images := sheet.images) is not None:
        if source.image is None and images[0].size == len(source.inputs):
            return images.reshape(len(images), -1)
        if images.shape[1:] != source.image:
            fitted = f"{source.image} pixels" if source.image else f"{len(source.inputs)} columns"
            raise InputError(
                f"Its images have {images.shape[1:]} pixels, but the model was fitted on "
                f"{fitted}. Resize them."
            )
        return images
    table = _with_types(tables.later_table(parser, source.layout), sheet, found)
    return table if source.image is None else np.asarray(table).reshape(-1, *source.image)


def called(sheet: Sheet, name: str) -> str:
    return f"column {name}" if not sheet.named and name.isdecimal() else repr(name)


def notes_on(
    path: Path, sheet: Sheet, parser: tables.Parser, told: Sequence[str]
) -> tuple[str, ...]:
    kind, *found = sheet.notes
    if len(sheet.gaps):
        found.append(f"Rows with nothing in any cell were skipped: {len(sheet.gaps):,}.")
    name = "Standard input" if str(path) == "-" else f"The file {path.name!r}"
    if sheet.sparse is not None:
        shape = f"{len(sheet):,} sparse rows of {sheet.sparse.width:,} features"
    elif sheet.images is None:
        shape = f"{len(sheet):,} rows and {len(sheet.names):,} columns"
    else:
        shape = "{:,} images of {} by {} pixels".format(*sheet.images.shape)
    return (f"{name} was read as {kind}: {shape}.", *found, *told, *parser.notes())
