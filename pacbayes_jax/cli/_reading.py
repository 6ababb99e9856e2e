"""What settles how a command reads a file: its flags, and what a model remembers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pacbayes_jax.cli._flags import together
from pacbayes_jax.readers._hints import DATE_ORDERS, DECIMALS, FORMATS, Hints

if TYPE_CHECKING:
    from pacbayes_jax.models._saved import Saved
    from pacbayes_jax.readers import Source

_SPELT = {"tab": "\t", "\\t": "\t", "space": " "}
_OPTIONS = (
    click.option("--format", type=click.Choice(FORMATS), help="The kind of file. [detected]"),
    click.option("--separator", metavar="CHAR", help="Such as ';', tab or space. [detected]"),
    click.option("--decimal", type=click.Choice(DECIMALS), help="The decimal mark. [detected]"),
    click.option("--encoding", metavar="NAME", help="Such as cp1251 or shift-jis. [detected]"),
    click.option(
        "--header/--no-header", default=None, help="Whether the first row is names. [detected]"
    ),
    click.option(
        "--skip-rows", type=click.IntRange(0), metavar="N", help="Lines above the table. [detected]"
    ),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, or an npz file's array."),
    click.option(
        "--date-order", type=click.Choice(DATE_ORDERS), help="How to read 01/02/2024. [detected]"
    ),
    click.option(
        "--labels",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="The targets, if they are in a file of their own.",
    ),
    click.option("--numeric", multiple=True, metavar="COL", help="Read 007 here as the number 7."),
    click.option("--exact-text", is_flag=True, help="Keep spellings such as 'a' and 'A' apart."),
    click.option(
        "--missing", multiple=True, metavar="VALUE", help="A value, such as -999, that means none."
    ),
)


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags, and passes them to the command as one keyword, `hints`."""

    @functools.wraps(command)
    def with_hints(*args: Any, **options: Any) -> Any:
        flags = {name: options.pop(name) for name in vars(Hints()) if name != "format_1"}
        flags["separator"] = _SPELT.get(flags["separator"], flags["separator"])
        return command(*args, hints=Hints(**flags), **options)

    return together(*_OPTIONS)(with_hints)


def source_of(model: Saved) -> Source:
    """Returns how to read a file for this model."""
    from pacbayes_jax.models import Model
    from pacbayes_jax.readers import Source
    from pacbayes_jax.tables._table import Layout

    columns, format_1 = model._columns(), is_format_1(model)
    layout = Layout(columns.names, (), named=False)
    if isinstance(model, Model):
        layout = model._fitted.intake.layout
    if model._source is not None:
        return Source.from_dict(model._source, layout, format_1=format_1)
    # The model was fitted in Python.
    is_stack = columns.image is not None and not layout.named
    return Source(
        target=None if columns.target in layout.names else columns.target,
        groups=None if columns.groups in layout.names else columns.groups,
        columns=() if is_stack else layout.names,
        named=layout.named,
        labels=None if columns.labels is None else tuple(columns.labels),
        exact_text=True,
        image=columns.image if is_stack else None,
        layout=layout,
        format_1=format_1,
    )


def is_format_1(model: Any) -> bool:
    """Returns whether this model's files must be read by the rules of that format."""
    from pacbayes_jax.models import Audit, Model

    if isinstance(model, Model):
        return model._fitted.options.format == 1
    return (model._terms if isinstance(model, Audit) else model._plan).format == 1
