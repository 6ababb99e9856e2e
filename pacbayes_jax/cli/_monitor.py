"""`pacbayes monitor`."""

from pathlib import Path
from typing import Any

import click

from pacbayes_jax.cli import _flags
from pacbayes_jax.cli._outputs import Outputs, output_options
from pacbayes_jax.cli._reading import reader_for, reading_options, remembered_options
from pacbayes_jax.readers import Hints


@click.command()
@click.argument("model_file", metavar="MODEL", type=_flags.PATH)
@click.argument("file", type=_flags.PATH)
@click.option(
    "--alpha", default=0.01, show_default=True, help="The chance of ever getting a false alarm."
)
@remembered_options("target", "groups", "weight", "prediction", "score", "confidence")
@output_options(out=False, gate=False)
@reading_options
def monitor(
    model_file: Path,
    file: Path,
    alpha: float,
    outputs: Outputs,
    hints: Hints,
    **columns: Any,
) -> None:
    """Test a certificate against later labelled rows, in the order that they arrived.

    It exits with status 1, and names the row, once they contradict the certificate. Run it as often
    as you like on a file that grows at its end: that adds no false alarms.

    \b
    Examples:
      pacbayes monitor loans.model outcomes.csv
      pacbayes monitor patients.model followed-up.csv --report monitor.html
    """
    from pacbayes_jax import models, monitoring

    outputs.check(model_file, file, hints.labels)
    model = models.load(model_file)
    data = reader_for(model, columns, "monitor")(file, hints)
    found = monitoring.monitor(
        model, data.X, data.y, alpha=alpha, groups=data.groups, sample_weight=data.weights
    )
    outputs.publish(found, str(found), found.to_dict(), (file, data))
    if found.alarm_row is not None:
        click.echo(f"Alarm: the certificate is contradicted at row {found.alarm_row}.", err=True)
        click.get_current_context().exit(1)
