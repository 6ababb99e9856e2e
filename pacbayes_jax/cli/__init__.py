"""The `pacbayes` command."""

import warnings
from typing import Any

import click

from pacbayes_jax._checks import InputError
from pacbayes_jax.cli._bound import bound
from pacbayes_jax.cli._fit import demo, fit

__all__ = ["main"]


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    """Turns bad input into one message and exit status 2, and each warning into one line."""

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: click.echo(f"Warning: {text}", err=True)
            try:
                return super().invoke(ctx)
            except InputError as error:
                raise _BadInput(str(error)) from None


@click.group(cls=_Commands, commands=[demo, fit, bound])
@click.version_option(package_name="pacbayes-jax")
def main() -> None:
    """Fit a model, and prove how often it will be wrong on new rows."""
