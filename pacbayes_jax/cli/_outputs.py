"""Where a certificate goes: the terminal, the files that were asked for, and the exit status."""

from __future__ import annotations

import dataclasses
import functools
import json
import math
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pacbayes_jax._choices import PICTURES
from pacbayes_jax._errors import InputError
from pacbayes_jax._files import check_writable, write_atomically
from pacbayes_jax.cli import _flags
from pacbayes_jax.cli._interrupts import unwinding

if TYPE_CHECKING:
    from pacbayes_jax.certificates import Certificate
    from pacbayes_jax.models import Verification
    from pacbayes_jax.models._saved import Saved


@dataclasses.dataclass(frozen=True)
class Outputs:
    as_json: bool = False
    out: Path | None = None
    report: Path | None = None
    plot: Path | None = None
    require_bound: float | None = None

    def check(self, *inputs: Path | None) -> None:
        """Refuses now what would fail after the long work."""
        check_targets([self.out, self.report, self.plot], inputs)
        if self.plot is not None and self._picture_format not in PICTURES:
            raise InputError(f"--plot must end in .png, .svg or .pdf; got {self.plot.name!r}.")
        if self.require_bound is not None and not 0 <= self.require_bound < math.inf:
            raise InputError(
                f"--require-bound must be a number from 0 up, got {self.require_bound}."
            )

    def deliver(
        self,
        model: Saved,
        notes: Sequence[str],
        source: dict[str, Any] | None,
        rows: int,
        test_risk: float | None = None,
    ) -> None:
        from pacbayes_jax.certificates._text import report

        certificate = model.certificate
        certificate = dataclasses.replace(certificate, notes=(*notes, *certificate.notes))
        model = dataclasses.replace(model, certificate=certificate, _source=source)
        if self.out is not None:
            with unwinding():
                model.save(self.out)
        self.draw(model, test_risk=test_risk)
        extra = {"rows": rows} | ({} if test_risk is None else {"test_risk": test_risk})
        self.conclude(certificate, report(certificate, test_risk), extra)

    def draw(
        self, model: Saved, test_risk: float | None = None, verification: Verification | None = None
    ) -> None:
        for path, form in ((self.report, "html"), (self.plot, self._picture_format)):
            if path is not None:
                from pacbayes_jax.reports._report import render

                content = render(model, form, test_risk, verification)
                with unwinding():
                    write_atomically(path, content)

    def conclude(self, certificate: Certificate, text: str, extra: dict[str, Any]) -> None:
        record = certificate.to_dict() | extra
        click.echo(json.dumps(record, indent=2, allow_nan=False) if self.as_json else text)
        # A miss rate is met by construction. What the rows decide is the false alarms.
        name = "bound" if certificate.false_alarm_bound is None else "false_alarm_bound"
        if self.require_bound is not None and record[name] > self.require_bound:
            raise click.ClickException(
                f"The {name} is {record[name]!r}, above the required {self.require_bound!r}."
            )

    @property
    def _picture_format(self) -> str:
        return "" if self.plot is None else self.plot.suffix.lower().lstrip(".")


def check_targets(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    taken = {os.path.realpath(path) for path in inputs if path is not None}
    for path in filter(None, outputs):
        check_writable(path)
        if os.path.realpath(path) in taken:
            raise InputError(
                f"Writing {str(path)!r} would overwrite another file of this command. Choose "
                "another name."
            )
        taken.add(os.path.realpath(path))


def output_options(*, out: bool = True) -> _flags.Decorator:
    """Adds the flags, and passes them to the command as one keyword, `outputs`."""

    def gathering(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def with_outputs(*args: Any, **options: Any) -> Any:
            flags = {name: options.pop(name) for name in vars(Outputs()) if name in options}
            return command(*args, outputs=Outputs(**flags), **options)

        return with_outputs

    path = functools.partial(click.option, type=_flags.PATH)
    return _flags.together(
        *[path("--out", metavar="MODEL", help="Save the model. It may hold rows of the data.")]
        * out,
        _flags.as_json,
        path("--report", metavar="HTML", help="Write a page to hand over."),
        path("--plot", metavar="PNG", help="Write its plots alone, as PNG, SVG or PDF."),
        click.option(
            "--require-bound",
            type=float,
            metavar="B",
            help="Exit with status 1 if the bound is above B, such as 0.05.",
        ),
        gathering,
    )
