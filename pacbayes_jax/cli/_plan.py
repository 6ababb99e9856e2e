"""`pacbayes plan`: how many rows an audit needs."""

import json

import click

from pacbayes_jax.cli import _flags


@click.command()
@click.option("--risk", required=True, type=float, help="The error rate that you expect.")
@click.option("--target", required=True, type=float, help="The bound that you need to prove.")
@_flags.delta
@click.option(
    "--power", default=0.8, show_default=True, help="The chance of success that you want."
)
@_flags.as_json
def plan(risk: float, target: float, delta: float, power: float, as_json: bool) -> None:
    """Say how many labelled rows an audit needs, to prove a bound on an error rate.

    \b
    Examples:
      pacbayes plan --risk 0.136 --target 0.15
      pacbayes plan --risk 0.01 --target 0.02 --delta 0.01 --power 0.9
    """
    from pacbayes_jax.certificates import percent, rows_needed

    rows, safer = (rows_needed(risk, target=target, delta=delta, power=x) for x in (None, power))
    if as_json:
        given = {"risk": risk, "target": target, "delta": delta, "power": power}
        click.echo(json.dumps(given | {"rows": rows, "rows_for_power": safer}, indent=2))
        return
    click.echo(
        f"{rows:,} rows prove a bound of {percent(target)}, if the error rate measured on them is "
        f"at most {percent(risk)}.\n{safer:,} rows prove it with a chance of {percent(power)}, if "
        f"the true error rate is {percent(risk)}."
    )
