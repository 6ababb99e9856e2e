"""`pacbayes fit` and `pacbayes demo`."""

import dataclasses
import json
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from pacbayes_jax import fitting, losses
from pacbayes_jax._checks import InputError, check_delta
from pacbayes_jax.certificates._text import report
from pacbayes_jax.fitting._fit import FEATURES, PREDICTORS, PRIORS
from pacbayes_jax.fitting._search import FAMILIES
from pacbayes_jax.fitting._task import LOSSES
from pacbayes_jax.models import Model
from pacbayes_jax.tables._table import preview

F = TypeVar("F", bound=Callable[..., Any])

delta_option = click.option(
    "--delta", default=0.05, show_default=True, help="The chance that the bound is false."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, not words.")


def _choice(name: str, choices: Sequence[str], text: str) -> Callable[[F], F]:
    return click.option(
        name, type=click.Choice(choices), default=choices[0], show_default=True, help=text
    )


@click.command()
@json_option
def demo(as_json: bool) -> None:
    """Certify a model of breast tumours, on real data that scikit-learn ships."""
    from sklearn.datasets import load_breast_cancer  # slow to import, and needed only here

    data = load_breast_cancer()
    model = fitting.fit(data.data, data.target_names[data.target])
    note = "The Wisconsin diagnostic breast cancer data (Wolberg, Street and Mangasarian; UCI)."
    _show(model, note, len(data.data), None, as_json)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--target", help="The column to predict: a name, or a position from 1. [the last]")
@click.option("--test", type=click.Path(path_type=Path), help="A file to measure the model on.")
@json_option
@delta_option
@click.option("--seed", default=0, show_default=True, help="Seeds the order of the rows.")
@_choice("--prior", PRIORS, "Naming one trains a Gaussian posterior on the bound.")
@_choice("--posterior", FAMILIES, "That posterior's covariance.")
@_choice("--features", FEATURES, "What the linear model sees.")
@_choice("--predictor", PREDICTORS, "Whether the model draws afresh for each row.")
@_choice("--loss", LOSSES, "zero-one is for classes; the others are for numbers.")
@click.option("--clip", type=float, help="Count no regression error as more than this.")
@click.option("--tolerance", type=float, help="Bound the share of errors larger than this.")
@click.option("--ignore", multiple=True, metavar="COL", help="Leave this column out.")
@click.option("--categorical", multiple=True, metavar="COL", help="Read this column as categories.")
def fit(
    file: Path,
    target: str | None,
    test: Path | None,
    as_json: bool,
    loss: str,
    clip: float | None,
    tolerance: float | None,
    ignore: tuple[str, ...],
    categorical: tuple[str, ...],
    **options: Any,
) -> None:
    """Fit a model to a CSV file with a header, and print its certificate.

    \b
    Examples:
      pacbayes fit patients.csv --target diagnosis --ignore id
      pacbayes fit houses.csv --target price --clip 50000 --json
    """
    from pacbayes_jax.tables._csv import read_text  # pyarrow is slow to import

    check_delta(options["delta"])
    chosen_loss = _loss(loss, clip, tolerance)
    text = read_text(file)
    test_text = None if test is None else read_text(test)
    names = text.column_names
    name = names[-1] if target is None else _find(target, names, file)
    left_out = [_find(column, names, file) for column in ignore]
    as_text = [_find(column, names, file) for column in categorical]
    inputs = [column for column in names if column not in (name, *left_out)]
    if name in left_out:
        raise InputError(f"--ignore names the target, {name!r}. Choose another with --target.")
    if not inputs:
        raise InputError("No column is left to predict from. Ignore fewer.")
    if test is not None:
        _require(test_text, [*inputs, name], test)

    X, y = _split(text, inputs, name, as_text)
    model = fitting.fit(X, y, loss=chosen_loss, **options)
    test_risk = None
    if test_text is not None:
        as_text += [*model._intake.layout.categorical, *[name] * (y.dtype == object)]
        test_risk = model.risk(*_split(test_text, inputs, name, as_text))
    note = f"The file {file.name!r}. The target is {name!r}"
    note += ", the last column." if target is None else "."
    note += f" Left out: {preview(left_out)}." if left_out else ""
    _show(model, note, len(y), test_risk, as_json)


def _loss(name: str, clip: float | None, tolerance: float | None) -> str | losses.Loss:
    if tolerance is not None:
        if clip is not None or name != "auto":
            raise InputError("--tolerance is a loss of its own. Drop --clip and --loss.")
        return losses.within(tolerance)
    if clip is None:
        return name
    if name == "zero-one":
        raise InputError("--clip is for numbers, and --loss zero-one for classes. Drop one.")
    return losses.squared(clip) if name == "squared" else losses.absolute(clip)


def _find(column: str, names: Sequence[str], file: Path) -> str:
    if column in names:
        return column
    if column.isdecimal() and 1 <= int(column) <= len(names):
        return names[int(column) - 1]
    raise InputError(
        f"The file {str(file)!r} has no column {column!r}. Give one of {preview(names)}, or a "
        f"position from 1 to {len(names)}."
    )


def _require(text: Any, names: Sequence[str], file: Path) -> None:
    if missing := [name for name in names if name not in text.column_names]:
        raise InputError(
            f"The file {str(file)!r} has no column {preview(missing)}. Give it the same header as "
            "the file that is fitted."
        )


def _split(
    text: Any, inputs: Sequence[str], target: str, as_text: Collection[str]
) -> tuple[Any, Any]:
    from pacbayes_jax.tables._csv import typed_columns, typed_target

    return typed_columns(text.select(inputs), as_text), typed_target(text, target, as_text)


def _show(model: Model, note: str, rows: int, test_risk: float | None, as_json: bool) -> None:
    certificate = dataclasses.replace(model.certificate, notes=(note, *model.certificate.notes))
    if as_json:
        extra = {"rows": rows} | ({} if test_risk is None else {"test_risk": test_risk})
        click.echo(json.dumps(certificate.to_dict() | extra, indent=2, allow_nan=False))
    else:
        click.echo(report(certificate, test_risk))
