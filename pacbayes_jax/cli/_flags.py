"""Flags that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pacbayes_jax._choices import LOSSES
from pacbayes_jax._errors import InputError

if TYPE_CHECKING:
    from pacbayes_jax.losses import Loss

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path, readable=False)


def together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def choice(name: str, choices: Sequence[str], text: str) -> Decorator:
    return click.option(name, type=click.Choice(choices), default=choices[0], help=text)


def refuse_confidence(delta: float) -> float:
    """Returns `delta`, unless it is so large that a confidence must have been meant."""
    if 0.5 < delta < 1:
        raise InputError(
            f"--delta is the chance that the bound is false, as a fraction; got {delta:g}. For a "
            f"confidence of {100 * delta:g}%, pass --delta {1 - delta:.6g}."
        )
    return delta


delta = click.option(
    "--delta",
    default=0.05,
    show_default=True,
    callback=lambda _context, _parameter, value: refuse_confidence(value),
    help="The chance that the bound is false.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
groups = click.option(
    "--groups", metavar="COL", help="Rows with the same value here may depend on each other."
)
weights = together(
    click.option(
        "--weight", metavar="COL", help="Bound the mean loss with these weights on the rows."
    ),
    click.option(
        "--max-weight", type=float, metavar="CAP", help="The most that a row can weigh. [1]"
    ),
)
loss = together(
    choice("--loss", LOSSES, "What counts as an error. auto goes by the target."),
    click.option("--clip", type=float, help="Count no regression error as more than this."),
    click.option("--tolerance", type=float, help="Bound the share of errors larger than this."),
)


def label(text: Any, labels: list[Any]) -> Any:
    """Returns the label that a flag's text spells, or else the text, for the library to refuse."""
    distinct = set(labels)
    if text in distinct:
        return text
    alike = [one for one in distinct if str(one).casefold() == text.strip().casefold()]
    try:
        alike = alike or [one for one in distinct if one == float(text)]
    except ValueError:
        return text
    return alike[0] if len(alike) == 1 else text


def chosen_loss(name: str, clip: float | None, tolerance: float | None) -> str | Loss:
    """Returns what --loss, --clip and --tolerance ask for, as `pb.fit` takes it."""
    from pacbayes_jax import losses

    if tolerance is not None:
        if clip is not None or name != "auto":
            raise InputError("--tolerance is a loss of its own. Drop --clip and --loss.")
        return losses.within(tolerance)
    if clip is None:
        return name
    if name != "auto" and losses.Loss(name)._OF_CLASSES:
        raise InputError(f"--clip is for numbers, and --loss {name} for classes. Drop one.")
    return losses.Loss("absolute" if name == "auto" else name, clip)


def miss_rate(at_most: float, positive: Any, chosen: str | Loss) -> Loss:
    """Returns the loss that --max-miss-rate asks for, given what the other flags chose."""
    from pacbayes_jax import losses
    from pacbayes_jax._checks import check_fraction

    check_fraction("--max-miss-rate", at_most, example=0.05)
    if positive is None:
        raise InputError("--max-miss-rate and --positive go together. Give both, or neither.")
    if chosen != "auto":
        raise InputError(
            "--max-miss-rate is a loss of its own. Drop --loss, --clip, --tolerance and any costs."
        )
    return losses.miss_rate(positive=positive, at_most=at_most)


def declared_cap(weight: str | None, max_weight: float | None) -> float:
    from pacbayes_jax.rows import checked_cap

    if max_weight is not None and weight is None:
        raise InputError("--max-weight has no weights to cap. Name their column with --weight.")
    return 1.0 if max_weight is None else checked_cap(max_weight)
