"""`pacbayes bench`."""

import json

import click


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def bench(as_json: bool) -> None:
    """Measure how near training comes to this machine's limits.

    It makes its own rows, on the device that JAX finds, and takes under a minute.
    """
    from pacbayes_jax import kernel
    from pacbayes_jax.cli._timings import measure

    found = measure()
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    click.echo(f"Device        {found['device']}, with JAX {found['jax']}")
    click.echo(f"Trains on     {kernel.describe()}")
    click.echo(f"Bandwidth     {found['bandwidth_gb_per_s']:.1f} GB/s, in a matrix-vector product")
    click.echo(
        f"Product rate  {found['product_rate_gflop_per_s']:.0f} GFLOP/s, in a matrix product"
    )
    click.echo(f"\n{'A step of training':<24}{'rows':>16}{'time':>11}  bandwidth  product rate")
    for name, step in found["steps"].items():
        click.echo(
            f"  {name:<22}{step['rows']:>10,} x {step['columns']}{1e3 * step['seconds']:8.1f} ms"
            f"{step['share_of_bandwidth']:11.0%}{step['share_of_product_rate']:14.0%}"
        )
