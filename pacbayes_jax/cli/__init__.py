"""The `pacbayes` command. Each command imports what it needs when it runs, so --help is quick."""

import io
import os
import sys
import warnings
from typing import Any

import click

from pacbayes_jax._errors import InputError, VerificationError
from pacbayes_jax.cli._audit import audit
from pacbayes_jax.cli._bench import bench
from pacbayes_jax.cli._bound import bound
from pacbayes_jax.cli._demo import demo
from pacbayes_jax.cli._fit import fit
from pacbayes_jax.cli._interrupts import INTERRUPTED, exit_on_interrupt
from pacbayes_jax.cli._monitor import monitor
from pacbayes_jax.cli._outputs import ARGUMENTS
from pacbayes_jax.cli._plan import plan
from pacbayes_jax.cli._policy import policy
from pacbayes_jax.cli._predict import predict
from pacbayes_jax.cli._verify import verify

__all__ = ["main"]

_CLOSED_PIPE = 141  # as shells report SIGPIPE


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    """Turns each failure into one message and its exit status, and each warning into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[ARGUMENTS] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        with warnings.catch_warnings(), exit_on_interrupt():
            warnings.showwarning = lambda text, *_, **__: click.echo(f"Warning: {text}", err=True)
            try:
                return super().invoke(ctx)
            except VerificationError as error:
                is_verdict = ctx.invoked_subcommand == "verify"
                raise (click.ClickException if is_verdict else _BadInput)(str(error)) from None
            except InputError as error:
                raise _BadInput(str(error)) from None
            except MemoryError:  # the host's, or a device's
                raise _BadInput("There is not enough memory. Use fewer rows or columns.") from None
            except KeyboardInterrupt:
                ctx.exit(INTERRUPTED)
            except BrokenPipeError:
                _drop_output()
                ctx.exit(_CLOSED_PIPE)
            except OSError as error:
                _drop_output()
                raise _BadInput(f"The operating system reported an error: {error}.") from None


def _drop_output() -> None:
    """Discards standard output, which Python would otherwise flush at exit and fail on again."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


@click.group(
    cls=_Commands,
    commands=[demo, fit, predict, verify, audit, monitor, plan, policy, bound, bench],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="pacbayes-jax")
def main() -> None:
    """Fit a model, and prove how often it will be wrong on new rows.

    \b
    Examples:
      pacbayes demo
      pacbayes fit patients.csv --target diagnosis --out patients.model --report report.html
      pacbayes predict patients.model new.csv
      pacbayes verify patients.model patients.csv

    The exit status is 1 if verify or --require-bound fails or monitor gives an alarm, and 2 for
    bad input.
    """
