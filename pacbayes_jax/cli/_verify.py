"""`pacbayes verify`."""

from pathlib import Path
from typing import Any

import click

from pacbayes_jax._errors import InputError
from pacbayes_jax.cli import _flags
from pacbayes_jax.cli._outputs import Outputs, output_options
from pacbayes_jax.cli._reading import reading_options, source_of
from pacbayes_jax.readers import Hints

_REMEMBERED = "[as the model remembers]"


@click.command()
@click.argument("model_file", metavar="MODEL", type=_flags.PATH)
@click.argument("file", type=_flags.PATH)
@click.option("--rebuild", is_flag=True, help="Also build the prior again from its own rows.")
@click.option("--target", metavar="COL", help=f"The targets. {_REMEMBERED}")
@click.option("--groups", metavar="COL", help=f"The groups. {_REMEMBERED}")
@click.option("--weight", metavar="COL", help=f"The rows' weights. {_REMEMBERED}")
@click.option("--prediction", metavar="COL", help=f"An audit's predictions. {_REMEMBERED}")
@click.option("--score", metavar="COL", help=f"An audit's scores. {_REMEMBERED}")
@output_options(out=False)
@reading_options
def verify(
    model_file: Path,
    file: Path,
    rebuild: bool,
    weight: str | None,
    outputs: Outputs,
    hints: Hints,
    **columns: Any,
) -> None:
    """Recompute a model's certificate from the file that it was fitted on.

    It says what was checked, and what is taken on trust. If anything differs, it says what, and
    exits with status 1.

    \b
    Examples:
      pacbayes verify patients.model patients.csv
      pacbayes verify patients.model patients.csv --rebuild --report verified.html
    """
    from pacbayes_jax import readers
    from pacbayes_jax.certificates import is_rate
    from pacbayes_jax.fitting import verify_opened
    from pacbayes_jax.models import LEARNER, Application, Audit, failure, open_model

    outputs.check(model_file, file, hints.labels)
    model, changed = open_model(model_file)
    outputs.check_scale(is_rate=is_rate(model.certificate))
    named = {flag: column for flag, column in columns.items() if column is not None}
    if weight is not None and model.certificate.max_weight is None:
        raise InputError("This model was certified without weights. Drop --weight.")
    if isinstance(model, Audit):
        stored = model._source if isinstance(model._source, dict) else {"prediction": "prediction"}
        named = {flag: stored.get(flag) for flag in columns} | named
        if not (named["target"] and named["prediction"]):
            raise InputError("This audit does not name its columns. Add --target and --prediction.")
    elif named.keys() & {"prediction", "score"}:
        raise InputError("--prediction and --score are for an audit's file. Drop them.")
    if isinstance(model, Application) or model._fitted.options.features == LEARNER:
        source_of(model)  # a model that only Python can verify is bad input, and no verdict
    if isinstance(model, Application) and "groups" in named:
        raise InputError("This model was certified without groups. Drop --groups.")
    try:
        if isinstance(model, Audit):
            format_1 = model._fitted.options.format == 1
            data = readers.read_predictions(file, hints, **named, format_1=format_1)
        else:
            source = source_of(model)
            if model.certificate.max_weight is not None:
                weight = weight or model._fitted.options.weights_name
            data = readers.read_like(file, hints, source, labelled=True, weight=weight, **named)
    except InputError as error:
        if str(file) != "-" and not file.exists():
            raise
        # The file that was fitted could be read, so this is another.
        raise failure((str(error),)) from None
    assert data.y is not None
    verification = verify_opened(
        model, changed, data.X, data.y, data.groups, rebuild, None, data.weights, data.amounts
    )
    extra = {"rows": len(data.y), "checked": verification.checked, "trusted": verification.trusted}
    outputs.publish(model, str(verification), extra, verification=verification)
    outputs.apply_gate(model.certificate)
