"""What settles how a command reads a file: its flags, and what a model remembers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pacbayes_jax._errors import InputError
from pacbayes_jax.cli._flags import together
from pacbayes_jax.readers import DATE_ORDERS, DECIMALS, FORMATS, Hints

if TYPE_CHECKING:
    from pacbayes_jax.models import Face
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


def source_of(model: Face) -> Source:
    """Returns how to read a file for this model."""
    from pacbayes_jax.features import (
        ArrayPreprocessor,
        Classes,
        GivenPreprocessor,
        SparsePreprocessor,
        TablePreprocessor,
    )
    from pacbayes_jax.models import LEARNER, Application
    from pacbayes_jax.predictors import NO_PREDICTOR
    from pacbayes_jax.readers import Source

    if isinstance(model, Application):
        if model._source is None or model._KIND != "policy":
            raise InputError(
                "This model was fitted on arrays in Python. Open it there, with pb.load."
            )
        return Source.from_dict(model._source, model._fitted.case.preprocessor.layout)
    fitted = model._fitted
    options, preprocessor, target = fitted.options, fitted.preprocessor, fitted.target
    if options.features == LEARNER:
        raise InputError(
            "This model answers with a learner of your own. Open it in Python, with pb.load or "
            "pb.verify."
        )
    if not isinstance(preprocessor, TablePreprocessor | ArrayPreprocessor | GivenPreprocessor):
        raise InputError(NO_PREDICTOR)
    layout, format_1 = preprocessor.layout, options.format == 1
    if model._source is not None:
        return Source.from_dict(model._source, layout, format_1=format_1)
    # The model was fitted in Python.
    image = (
        preprocessor.image
        if isinstance(preprocessor, TablePreprocessor) and not layout.named
        else None
    )
    width = preprocessor.width if isinstance(preprocessor, SparsePreprocessor) else None
    if isinstance(preprocessor, GivenPreprocessor) and preprocessor.sparse:
        (width,) = preprocessor.shapes["X"]
    return Source(
        target=None if options.target_name in layout.names else options.target_name,
        groups=None if options.groups_name in layout.names else options.groups_name,
        columns=() if image else layout.names,
        named=layout.named,
        labels=tuple(target.labels.tolist()) if isinstance(target, Classes) else None,
        exact_text=True,
        image=image,
        sparse_width=width,
        layout=layout,
        format_1=format_1,
    )
