"""`pacbayes predict`."""

from pathlib import Path
from typing import Any

import click

from pacbayes_jax._errors import InputError
from pacbayes_jax._files import write_atomically
from pacbayes_jax.cli import _flags
from pacbayes_jax.cli._interrupts import raise_on_interrupt
from pacbayes_jax.cli._outputs import check_targets
from pacbayes_jax.cli._reading import reading_options, source_of
from pacbayes_jax.readers import Hints


@click.command()
@click.argument("model_file", metavar="MODEL", type=_flags.PATH)
@click.argument("file", type=_flags.PATH)
@click.option("--out", type=_flags.PATH, metavar="CSV", help="Write here. [standard output]")
@click.option(
    "--mean", is_flag=True, help="Use the mean predictor, which mean_predictor_bound covers."
)
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), help="Seeds a Gibbs model's draws. [random]"
)
@click.option("--scores", is_flag=True, help="Add scores to rank the rows by.")
@reading_options
def predict(
    model_file: Path,
    file: Path,
    out: Path | None,
    mean: bool,
    seed: int | None,
    scores: bool,
    hints: Hints,
) -> None:
    """Predict each row of a file, as CSV with a column `prediction`.

    Columns are matched by name, in any order, and the target may be absent.

    \b
    Examples:
      pacbayes predict patients.model new.csv --out answers.csv
      pacbayes predict patients.model - --mean --scores < new.csv
    """
    import jax

    from pacbayes_jax import models, readers

    check_targets([out], [model_file, file])
    model = models.load(model_file)
    data = readers.read_like(file, hints, source_of(model), labelled=False)
    if mean and model.certificate.mean_predictor_bound is None:
        raise InputError("No bound covers this model's mean. Drop --mean.")
    # The first note names the format. Any other is a guess, which no report will show.
    for note in data.notes[1:]:
        click.echo(f"Note: {note}", err=True)
    X, key = data.X, None if seed is None else jax.random.key(seed)
    columns = {"prediction": model.predict_mean(X) if mean else model.predict(X, key=key)}
    if scores:
        columns |= _scores(model, X)
    content = readers.csv_bytes({name: values.tolist() for name, values in columns.items()})
    if out is None:
        click.echo(content, nl=False)
    else:
        with raise_on_interrupt():
            write_atomically(out, content)


def _scores(model: Any, X: Any) -> dict[str, Any]:
    if not hasattr(model, "decision_function") or model.classes is None:
        raise InputError("This model has no scores to rank by. Drop --scores.")
    scores = model.decision_function(X)
    if scores.ndim == 1:
        return {"score": scores}
    return {f"score {label}": s for label, s in zip(model.classes.tolist(), scores.T, strict=True)}
