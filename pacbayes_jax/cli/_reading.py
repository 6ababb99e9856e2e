"""What settles how a command reads a file: its flags, and what a model remembers."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from pacbayes_jax._errors import InputError
from pacbayes_jax.cli._flags import Decorator, together
from pacbayes_jax.readers import DATE_ORDERS, DECIMALS, FORMATS, Hints

if TYPE_CHECKING:
    from pacbayes_jax.models import Audit, Face
    from pacbayes_jax.readers import Dataset, Source

Purpose = Literal["verify", "monitor", "predict"]

_ROLES = {
    "target": "The targets.",
    "groups": "The groups.",
    "weight": "The rows' weights.",
    "prediction": "An audit's predictions.",
    "score": "An audit's scores.",
    "confidence": "An audit's confidence.",
    "against": "The model that an audit compared with.",
    "by": "An audit's subgroups.",
}
_AUDITED = {"predictions": "prediction", "scores": "score"}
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


def remembered_options(*roles: str) -> Decorator:
    """Returns the flags that name columns anew."""
    return together(
        *(
            click.option(
                f"--{role}",
                metavar="COL",
                multiple=role == "by",
                help=f"{_ROLES[role]} [as the model remembers]",
            )
            for role in roles
        )
    )


def reader_for(
    model: Face, columns: Mapping[str, Any], purpose: Purpose, keep: Sequence[str] = ()
) -> Callable[[Path, Hints], Dataset]:
    """Returns a function that reads a later file. It raises now if the flags do not suit the model.

    `columns` holds the flags of `remembered_options`.
    """
    from pacbayes_jax.models import Application, Audit
    from pacbayes_jax.readers import read_like

    named = {role: column for role, column in columns.items() if column not in (None, ())}
    if "weight" in named and model.certificate.max_weight is None:
        raise InputError("This model was certified without weights. Drop --weight.")
    if isinstance(model, Audit):
        return _audit_reader(model, named, purpose, keep)
    for role in sorted(named.keys() - {"target", "groups", "weight"}):
        raise InputError(f"--{role} is for an audit's file. Drop it.")
    source = source_of(model)
    if isinstance(model, Application) and "groups" in named:
        raise InputError("This model was certified without groups. Drop --groups.")
    if model.certificate.max_weight is not None and purpose != "predict":
        named = {"weight": model._fitted.options.weights_name} | named
    labelled = purpose != "predict"
    return functools.partial(read_like, source=source, labelled=labelled, keep=keep, **named)


@dataclasses.dataclass(frozen=True)
class _AuditSource:
    """What an audit remembers of the flags that its file was read with."""

    target: str | None = None
    prediction: str | None = "prediction"
    score: str | None = None
    confidence: str | None = None
    against: str | None = None
    groups: str | None = None
    weight: str | None = None
    exact_text: bool = False
    missing: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    decimals: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, record: Any) -> _AuditSource:
        from pacbayes_jax.models import decoded
        from pacbayes_jax.models.container import MALFORMED

        try:
            return decoded(record or {}, cls)
        except MALFORMED:
            raise InputError(
                "The audit's record of its columns is damaged. Copy it again."
            ) from None


def _audit_reader(
    model: Audit, named: Mapping[str, Any], purpose: Purpose, keep: Sequence[str]
) -> Callable[[Path, Hints], Dataset]:
    from pacbayes_jax.features import Classes, GivenAnswers
    from pacbayes_jax.readers import Roles, read_answers

    stored = _AuditSource.of(model._source)
    known: Any = {**vars(stored), "by": model._by, **named}
    needed = [_AUDITED.get(name, name) for name in model._columns(deciding=purpose != "verify")]
    roles = needed if purpose == "predict" else ["target", *needed, "groups", "weight"]
    if absent := [f"--{x}" for x in roles if not known.get(x) and x not in ("groups", "weight")]:
        raise InputError(f"This audit does not name its columns. Add {' and '.join(absent)}.")
    for role in sorted(named.keys() - set(roles)):
        warnings.warn(f"This audit has no use for --{role} here, so it is ignored.", stacklevel=2)
    target, preprocessor = model._fitted.target, model._preprocessor
    # The audited file is typed just as it was then, and a later one by the audit's classes.
    labels = target.labels.tolist() if purpose != "verify" and isinstance(target, Classes) else None

    def read(file: Path, hints: Hints) -> Dataset:
        hints = dataclasses.replace(
            hints,
            exact_text=hints.exact_text or stored.exact_text,
            missing=(*stored.missing, *hints.missing),
            numeric=(*(stored.numeric if purpose == "verify" else ()), *hints.numeric),
            format_1=model._fitted.options.format == 1,
        )
        data, *_ = read_answers(
            file,
            hints,
            Roles(**{role: known.get(role) for role in roles}),
            against_scores=preprocessor.against_scores,
            translated=bool(preprocessor.means),
            labels=labels,
            decimals=dict(stored.decimals),
            keep=keep,
        )
        return dataclasses.replace(data, X=GivenAnswers(**data.X))

    return read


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
    assert isinstance(preprocessor, TablePreprocessor | ArrayPreprocessor | GivenPreprocessor)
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
