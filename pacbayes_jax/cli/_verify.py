"""`pacbayes verify`."""

from pathlib import Path
from typing import Any

import click

from pacbayes_jax._errors import InputError
from pacbayes_jax.cli import _flags
from pacbayes_jax.cli._outputs import Outputs, output_options
from pacbayes_jax.cli._reading import reader_for, reading_options, remembered_options
from pacbayes_jax.readers import Hints


@click.command()
@click.argument("model_file", metavar="MODEL", type=_flags.PATH)
@click.argument("file", type=_flags.PATH)
@click.option("--rebuild", is_flag=True, help="Also build the prior again from its own rows.")
@remembered_options(
    "target", "groups", "weight", "prediction", "score", "confidence", "against", "by"
)
@output_options(out=False)
@reading_options
def verify(
    model_file: Path,
    file: Path,
    rebuild: bool,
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
    from pacbayes_jax.fitting import verify_opened
    from pacbayes_jax.models import failure, open_model

    outputs.check(model_file, file, hints.labels)
    model, changed = open_model(model_file)
    outputs.check_gate(model.certificate)
    read = reader_for(model, columns, "verify")
    try:
        data = read(file, hints)
    except InputError as error:
        if str(file) != "-" and not file.exists():
            raise
        # The file that was fitted could be read, so this is another.
        raise failure((str(error),)) from None
    verification = verify_opened(
        model, changed, data.X, data.y, data.groups, rebuild, None, data.weights, data.amounts
    )
    fields = model.certificate.to_dict() | {"rows": model._fitted.digests.rows}
    fields |= {"checked": verification.checked, "trusted": verification.trusted}
    outputs.publish(verification, str(verification), fields, (file, data))
    outputs.apply_gate(model.certificate)
