"""Reads a file to fit, a later file like it, or a file of another model's predictions."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pacbayes_jax._checks import Indices, InputError
from pacbayes_jax.readers import _labels
from pacbayes_jax.readers._columns import Columns
from pacbayes_jax.readers._formats import open_sheet
from pacbayes_jax.readers._hints import Hints
from pacbayes_jax.readers._matching import match_columns
from pacbayes_jax.readers._others import Pick, other_columns
from pacbayes_jax.readers._sheet import Sheet
from pacbayes_jax.readers._source import Source
from pacbayes_jax.tables import _scratch
from pacbayes_jax.tables._cells import commonest
from pacbayes_jax.tables._reading import Reading
from pacbayes_jax.tables._table import MOST_COLUMNS, Table, preview
from pacbayes_jax.tables._words import tally


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Rows for `fit`, with sentences on how they were read."""

    X: Any
    y: NDArray[Any] | None
    groups: NDArray[Any] | None
    notes: tuple[str, ...]
    source: Source
    others: tuple[Table, Indices] | None = None  # an audit's unnamed columns, on some of its rows


def read_first(
    path: Path,
    hints: Hints,
    *,
    target: str | None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    groups: str | None = None,
) -> Dataset:
    """Reads the file to fit. A column is given by its name, or by its position from 1."""
    with _blame(path):
        sheet = open_sheet(path, hints, None)
        ignored = list(dict.fromkeys(map(sheet.find, ignore)))
        as_text, as_numbers = set(map(sheet.find, categorical)), set(map(sheet.find, hints.numeric))
        for name in as_text & as_numbers:
            raise InputError(f"{name!r} is both --categorical and --numeric. Drop one.")
        groups = None if groups is None else sheet.find(groups)
        target, why = _choose_target(sheet, target, ignored, groups)
        ignored = [name for name in ignored if name != groups]
        sheet.spare -= {target, groups, *as_text, *as_numbers}
        others = {target, groups, *ignored}
        inputs = [name for name in sheet.names if name not in others]
        _check_inputs(sheet, len(inputs))
        for twins in sheet.twins:
            if len(kept := [name for name in twins if name not in ignored]) > 1:
                spare = sheet.position(kept[0] if kept[1] in (target, groups) else kept[1])
                raise sheet.ambiguity(twins, f"Rename one, or leave it out with --ignore {spare}.")
        as_numbers |= sheet.numeric - as_text

        used = [name for name in (*inputs, target) if name not in as_text]
        columns = Columns(sheet, hints, Source(), used)
        y, labels = _labels.first_target(
            columns, target, as_text=target in as_text, as_numbers=target in as_numbers
        )
        X = {
            name: _lean(columns, name, _first_input(columns, name, as_text, as_numbers))
            for name in inputs
        }
        text = {name: column for name, column in X.items() if column.type == pa.string()}
        dates = tuple(name for name, column in X.items() if pa.types.is_timestamp(column.type))
        spellings = {name: _spellings(columns, name, text[name]) for name in text}
        reading = Reading(
            columns.decimals,
            columns.date_orders,
            {} if columns.exact else spellings,
            tuple(dict.fromkeys(columns.missing)),
        )
        source = Source(
            target=target,
            groups=groups,
            # A format's own target has no place among the columns of a file in another format.
            columns=tuple(name for name in sheet.names if not name == target == sheet.target),
            ignored=tuple(ignored),
            named=sheet.named,
            text=spellings,
            dates=dates,
            labels=labels,
            exact_text=columns.exact,
            missing=tuple(reading.missing),
            decimal=reading.decimal,
            date_order=reading.date_order,
            disagreeing=reading.disagreeing,
            first_index=sheet.first_index,
            image=None if sheet.images is None else sheet.images.shape[1:],
        )
        told = [f"The target is {_called(sheet, target)}{why}."]
        told += [f"The groups are in {_called(sheet, groups)}."] if groups else []
        told += [f"Left out: {preview(ignored)}."] if ignored else []
        told += [f"Read as dates: {preview(dates, 5)}."] if dates else []
        told += [f"Read as missing: {preview(reading.missing)}."] if reading.missing else []
        rows = reading.attach(pa.table(X)) if sheet.images is None else sheet.images
        grouping = None if groups is None else _labels.groups(columns, groups)
        return Dataset(rows, y, grouping, _notes(path, columns, told), source)


def read_like(
    path: Path,
    hints: Hints,
    source: Source,
    *,
    labelled: bool,
    target: str | None = None,
    groups: str | None = None,
) -> Dataset:
    """Reads a later file with the columns, types and spellings of the one that was fitted.

    Unless `labelled`, the target and the groups are not read. The groups are None if absent.
    """
    hints = dataclasses.replace(hints, format_1=source.format_1)
    with _blame(path):
        sheet = open_sheet(path, hints, source)
        found = match_columns(sheet, source, labelled=labelled, target=target, groups=groups)
        if not labelled:
            sheet.keep_blank_rows()
        # A stack of images has no columns.
        own = dict(zip(source.inputs, found.inputs, strict=False))
        columns = Columns(sheet, hints, source, [own[x] for x in own if x not in source.text])
        own |= {source.target: found.target} if source.target and found.target else {}
        columns.settled = {
            own[name]: choice
            for choice, names in source.disagreeing.items()
            for name in names
            if name in own
        }
        X = _later_rows(columns, found.inputs, source)
        y = grouping = None
        told = []
        if labelled and found.target is not None:
            y = _labels.later_target(columns, found.target, source.labels)
            if found.target != source.target:
                told.append(f"The target is {_called(sheet, found.target)}.")
        if labelled and found.groups is not None:
            grouping = _labels.groups(columns, found.groups)
        return Dataset(X, y, grouping, _notes(path, columns, told), source)


def read_predictions(
    path: Path,
    hints: Hints,
    *,
    target: str,
    prediction: str,
    score: str | None = None,
    groups: str | None = None,
    format_1: bool = False,
    pick: Pick | None = None,
) -> Dataset:
    """Reads true labels beside predicted ones. X holds "predictions" and "scores".

    With `pick`, it also reads the other columns of the rows that this chooses.
    """
    hints = dataclasses.replace(hints, format_1=format_1)
    with _blame(path):
        sheet = open_sheet(path, hints, None)
        if score and prediction == "prediction" and not sheet.lookup(prediction):
            raise InputError(
                "An audit needs a column of predicted labels beside the scores, and none is named "
                "'prediction'. Name it with --prediction; or add one, from a threshold on the "
                "scores that was fixed in advance."
            )
        target, prediction = sheet.find(target), sheet.find(prediction)
        if target == prediction:
            raise InputError(f"{target!r} is both the target and the prediction. Name two columns.")
        groups = None if groups is None else sheet.find(groups)
        score = None if score is None else sheet.find(score)
        columns = Columns(sheet, hints, Source(), filter(None, (target, prediction, score)))
        as_numbers = target in {*map(sheet.find, hints.numeric), *sheet.numeric}
        y, labels = _labels.first_target(columns, target, as_text=False, as_numbers=as_numbers)
        predictions = _labels.later_target(columns, prediction, labels)
        if labels is None:
            kind = np.result_type(y, predictions)
            y, predictions = y.astype(kind), predictions.astype(kind)
        scores = None if score is None else _labels.numbers(columns, score)
        X = {"predictions": predictions, "scores": None if scores is None else scores.astype(float)}
        told = [
            f"The target is {_called(sheet, target)}, and the predictions are in "
            f"{_called(sheet, prediction)}."
        ]
        grouping = None if groups is None else _labels.groups(columns, groups)
        source = Source(target=target, groups=groups, named=sheet.named, labels=labels)
        others = pick and other_columns(sheet, hints, {target, prediction, score, groups}, pick)
        return Dataset(X, y, grouping, _notes(path, columns, told), source, others)


@contextlib.contextmanager
def _blame(path: Path) -> Iterator[None]:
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
    """The target, and the end of a sentence that says why."""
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
    if sheet.images is not None:
        count = sheet.images[0].size
    if count > MOST_COLUMNS:
        raise InputError(
            f"It has {count:,} columns to predict from, and the limit is {MOST_COLUMNS:,}. Keep "
            "fewer."
        )
    if not count and len(sheet.names) == 1:
        raise InputError(
            f"It has one column, {sheet.names[0]!r:.60}, and needs a target and more. If it has "
            "more, name what divides them with --separator."
        )
    if not count:
        raise InputError("No column is left to predict from. Ignore fewer.")


def _first_input(columns: Columns, name: str, as_text: set[str], as_numbers: set[str]) -> pa.Array:
    if name in as_numbers:
        return columns.numbers(name)
    column = None if name in as_text or name in columns.sheet.text else columns.detect(name)
    return columns.categories(name) if column is None else column


def _lean(columns: Columns, name: str, checked: pa.Array) -> pa.Array:
    """Numbers as the file stores them, if they are narrow floats or a copy would fill memory."""
    sheet = columns.sheet
    stored = sheet.columns[name]
    are_numbers = pa.types.is_floating(stored.type) or pa.types.is_integer(stored.type)
    is_large = 8 * len(sheet) * len(sheet.columns) > _scratch.MOST_BYTES_IN_MEMORY
    is_same = checked.type == pa.float64() and not columns.missing
    lean = stored if is_large and are_numbers and is_same else checked
    return (
        lean.cast(sheet.narrow[name])
        if name in sheet.narrow and pa.types.is_floating(lean.type)
        else lean
    )


def _later_rows(columns: Columns, found: Sequence[str], source: Source) -> Any:
    if (images := columns.sheet.images) is not None:
        if source.image is None and images[0].size == len(source.inputs):
            return images.reshape(len(images), -1)
        if images.shape[1:] != source.image:
            fitted = f"{source.image} pixels" if source.image else f"{len(source.inputs)} columns"
            raise InputError(
                f"Its images have {images.shape[1:]} pixels, but the model was fitted on "
                f"{fitted}. Resize them."
            )
        return images
    X, dates = {}, set(source.dates)
    for name, own in zip(source.inputs, found, strict=True):
        if name in source.text:
            X[name] = columns.categories(own, source.text[name])
        elif name in dates:
            X[name] = columns.dates(own)
        else:
            X[name] = _lean(columns, own, columns.numbers(own))
    if source.image is None:
        return Reading().attach(pa.table(X))
    pixels = [column.to_numpy(zero_copy_only=False) for column in X.values()]
    return np.stack(pixels, axis=1).reshape(-1, *source.image)


def _spellings(columns: Columns, name: str, column: pa.Array) -> tuple[str, ...]:
    """The words that a later file's are matched to."""
    if columns.exact:
        return ()
    if name in columns.sheet.declared:
        return tuple(sorted(column.drop_null().unique().to_pylist()))
    counted = column.drop_null().value_counts()
    words, counts = (counted.field(key).to_pylist() for key in ("values", "counts"))
    return tuple(sorted(commonest(tally(words, counts))))


def _called(sheet: Sheet, name: str) -> str:
    return f"column {name}" if not sheet.named and name.isdecimal() else repr(name)


def _notes(path: Path, columns: Columns, told: Sequence[str]) -> tuple[str, ...]:
    sheet = columns.sheet
    kind, *found = sheet.notes
    if len(sheet.gaps):
        found.append(f"Rows with nothing in any cell were skipped: {len(sheet.gaps):,}.")
    name = "Standard input" if str(path) == "-" else f"The file {path.name!r}"
    if sheet.images is None:
        shape = f"{len(sheet):,} rows and {len(sheet.names):,} columns"
    else:
        shape = "{:,} images of {} by {} pixels".format(*sheet.images.shape)
    return (f"{name} was read as {kind}: {shape}.", *found, *told, *columns.notes())
