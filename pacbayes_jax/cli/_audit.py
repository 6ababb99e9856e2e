"""`pacbayes audit`: a hold-out test of any model's predictions."""

from pathlib import Path
from typing import Any

import click

from pacbayes_jax.cli import _flags
from pacbayes_jax.cli._outputs import Outputs, output_options
from pacbayes_jax.cli._reading import reading_options
from pacbayes_jax.readers import Hints


@click.command()
@click.argument("file", type=_flags.PATH)
@click.option("--target", required=True, metavar="COL", help="The true labels or numbers.")
@click.option(
    "--prediction", default="prediction", show_default=True, metavar="COL", help="The model's."
)
@click.option("--score", metavar="COL", help="Scores to rank by, for an AUC.")
@click.option(
    "--positive", metavar="LABEL", help="The scores are higher for this. [the one that sorts last]"
)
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
    positive: str | None,
    **columns: Any,
) -> None:
    """Certify any model, from its predictions on rows that it never saw.

    \b
    Examples:
      pacbayes audit scored.csv --target outcome --prediction guess
      pacbayes audit loans.csv --target outcome --score p_default --positive default
      pacbayes audit forecasts.csv --target sales --tolerance 100 --report report.html
    """
    from pacbayes_jax import readers
    from pacbayes_jax.certificates import is_rate
    from pacbayes_jax.features import Answers
    from pacbayes_jax.fitting import Excerpt, audit_answers, checked_loss, rows_to_search
    from pacbayes_jax.tables import Schema

    outputs.check(file, hints.labels)
    chosen = checked_loss(_flags.chosen_loss(loss, clip, tolerance))
    data = readers.read_predictions(file, hints, **columns, pick=rows_to_search)
    others = data.others and Excerpt(*data.others)
    answers = Answers.of(**data.X, y=data.y)
    label = None if positive is None else _flags.label(positive, answers.y.tolist())
    result = audit_answers(
        answers,
        data.groups,
        chosen,
        Schema(),
        delta,
        seed,
        known=False,
        positive=label,
        excerpt=others,
    )
    outputs.check_scale(is_rate=is_rate(result.certificate))
    outputs.deliver(result, data.notes, columns, len(data.X["predictions"]))
