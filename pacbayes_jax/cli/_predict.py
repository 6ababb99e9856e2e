"""`pacbayes predict`."""

from pathlib import Path
from typing import Any

import click

from pacbayes_jax._errors import InputError
from pacbayes_jax._files import write_atomically
from pacbayes_jax.cli import _flags
from pacbayes_jax.cli._interrupts import raise_on_interrupt
from pacbayes_jax.cli._outputs import check_targets
from pacbayes_jax.cli._reading import reader_for, reading_options, remembered_options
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
@click.option("--keep", multiple=True, metavar="COL", help="Copy this column, such as an id.")
@remembered_options("prediction", "score", "confidence")
@reading_options
def predict(
    model_file: Path,
    file: Path,
    out: Path | None,
    mean: bool,
    seed: int | None,
    scores: bool,
    keep: tuple[str, ...],
    hints: Hints,
    **named: Any,
) -> None:
    """Predict each row of a file, as CSV with a column `prediction`.

    Columns are matched by name, in any order, and the target may be absent. An audit with a
    threshold turns scores into predictions, and one with referrals adds a column `referred`.

    \b
    Examples:
      pacbayes predict patients.model new.csv --keep id --out answers.csv
      pacbayes predict patients.model - --mean --scores < new.csv
    """
    import jax

    from pacbayes_jax import models, readers

    check_targets([out], [model_file, file])
    model = models.load(model_file)
    is_audit, referral = isinstance(model, models.Audit), model.certificate.referral
    if is_audit and model.certificate.threshold is None and referral is None:
        raise InputError("An audit holds no predictor. Predict with the model that was audited.")
    data = reader_for(model, named, "predict", keep)(file, hints)
    if mean and model.certificate.mean_predictor_bound is None:
        raise InputError("No bound covers this model's mean. Drop --mean.")
    # The first note names the format. Any other is a guess, which no report will show.
    for note in data.notes[1:]:
        click.echo(f"Note: {note}", err=True)
    X, key = data.X, None if seed is None else jax.random.key(seed)
    draws = {} if is_audit else {"key": key}
    columns = {"prediction": model.predict_mean(X) if mean else model.predict(X, **draws)}
    if referral is not None:
        columns["referred"] = model.refers(X)
    if scores:
        columns |= _scores(model, X)
    for name in data.kept.keys() & columns.keys():
        raise InputError(f"The output has its own column {name!r}. Rename the one to --keep.")
    if guarded := [name for name, cells in data.kept.items() if readers.is_guarded(cells)]:
        click.echo(
            f"Note: In {guarded[0]!r}, a cell that a spreadsheet would run as a formula now starts "
            "with an apostrophe.",
            err=True,
        )
    content = readers.csv_bytes({**data.kept, **{x: v.tolist() for x, v in columns.items()}})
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
