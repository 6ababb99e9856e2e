"""`pacbayes audit`: a hold-out test of any model's predictions."""

from pathlib import Path
from typing import Any

import click

from pacbayes_jax.cli import _flags
from pacbayes_jax.cli._outputs import Outputs, output_options
from pacbayes_jax.cli._reading import reading_options
from pacbayes_jax.readers._hints import Hints


@click.command()
@click.argument("file", type=_flags.PATH)
@click.option("--target", required=True, metavar="COL", help="The true labels or numbers.")
@click.option(
    "--prediction", default="prediction", show_default=True, metavar="COL", help="The model's."
)
@click.option("--score", metavar="COL", help="For an AUC: higher for the label that sorts last.")
@_flags.groups
@output_options()
@_flags.delta
@click.option("--seed", default=0, show_default=True, help="Picks a row of each group.")
@_flags.loss
@reading_options
def audit(
    file: Path,
    outputs: Outputs,
    hints: Hints,
    delta: float,
    seed: int,
    loss: str,
    clip: float | None,
    tolerance: float | None,
    **columns: Any,
) -> None:
    """Certify any model, from its predictions on rows that it never saw.

    \b
    Examples:
      pacbayes audit scored.csv --target outcome --prediction guess --score probability
      pacbayes audit forecasts.csv --target sales --tolerance 100 --report report.html
    """
    from pacbayes_jax import fitting, readers

    outputs.check(file)
    chosen = _flags.chosen_loss(loss, clip, tolerance)
    data = readers.read_predictions(file, hints, **columns)
    result = fitting.audit_predictions(
        **data.X, y=data.y, delta=delta, loss=chosen, groups=data.groups, seed=seed
    )
    outputs.deliver(result, data.notes, columns, len(data.X["predictions"]))
