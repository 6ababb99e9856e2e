"""`pacbayes bound`: a theorem as a calculator."""

import inspect
import json
from collections.abc import Collection
from typing import Any

import click
from click.core import ParameterSource

from pacbayes_jax._errors import InputError
from pacbayes_jax.cli import _flags


@click.command()
@click.argument("theorem")
@click.option("--risk", type=float, help="The empirical risk.")
@click.option("--kl", type=float, help="KL(posterior || prior), in nats.")
@click.option(
    "--n", type=click.IntRange(1, 10**15), help="The number of rows that the prior never saw."
)
@_flags.delta
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="Any other argument; lists take commas.",
)
@_flags.as_json
def bound(theorem: str, settings: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Evaluate a theorem in exact arithmetic, rounded up.

    \b
    Examples:
      pacbayes bound seeger --risk 0.1 --kl 20 --n 1000
      pacbayes bound catoni_grid --risk 0.1 --kl 20 --n 1000 --set lams=200,800
    """
    from pacbayes_jax._checks import check_number
    from pacbayes_jax.bounds.internal import FORMULAS, LISTS, REFUSED, THEOREMS
    from pacbayes_jax.certificates import rounded_up
    from pacbayes_jax.proof import evaluate

    if theorem not in THEOREMS and theorem not in REFUSED:
        names = ", ".join(sorted([*THEOREMS, *REFUSED]))
        raise InputError(f"There is no theorem {theorem!r}. Choose from: {names}.")
    formula = FORMULAS[theorem]
    parameters = formula.signature.parameters
    source = click.get_current_context().get_parameter_source
    given = {
        name: value for name, value in flags.items() if source(name) != ParameterSource.DEFAULT
    }
    for name, value in (_parse(setting, LISTS) for setting in settings):
        if name not in parameters:
            raise InputError(
                f"{theorem} has no argument {name!r}; it takes {', '.join(parameters)}."
            )
        if name in given:
            raise InputError(f"{name} is given twice. Give it once.")
        given[name] = value
    known = {"delta": flags["delta"]} | given
    arguments = {name: known.get(name, parameter.default) for name, parameter in parameters.items()}
    if missing := [name for name, value in arguments.items() if value is inspect.Parameter.empty]:
        wanted = (f"--{name}" if name in flags else f"--set {name}=VALUE" for name in missing)
        raise InputError(f"{theorem} also needs {', '.join(wanted)}.")
    for name, value in arguments.items():
        for entry in value if name in LISTS else [value]:
            check_number(name, entry)
    _flags.refuse_confidence(arguments.get("delta", 0))
    result = evaluate(formula, arguments)
    if result == float("inf"):
        raise InputError("The bound overflows at these values, so it says nothing.")

    for name in sorted(given.keys() - arguments):
        click.echo(f"Warning: {theorem} does not use --{name}.", err=True)
    if theorem in REFUSED:
        click.echo(f"Note: {theorem} {REFUSED[theorem]}.", err=True)
    record = {"theorem": theorem, **arguments, "bound": result}
    click.echo(json.dumps(record, indent=2) if as_json else f"{rounded_up(result, 6):g}")


def _parse(setting: str, lists: Collection[str]) -> tuple[str, Any]:
    name, _, text = (part.strip() for part in setting.partition("="))
    try:
        values = [float(entry) for entry in text.strip("[]").split(",")]
    except ValueError:
        values = []
    if not values or (len(values) > 1 and name not in lists):
        raise InputError(f"--set takes NAME=NUMBER, such as lam=500; got {setting!r}.")
    return name, values if name in lists else values[0]
