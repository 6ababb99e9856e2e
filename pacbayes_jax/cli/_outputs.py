"""Where a certificate goes: the terminal, the files that were asked for, and the exit status."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import math
import os
import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pacbayes_jax._choices import PICTURES
from pacbayes_jax._errors import InputError
from pacbayes_jax._files import check_writable, write_atomically
from pacbayes_jax.cli import _flags
from pacbayes_jax.cli._interrupts import exit_on_interrupt, raise_on_interrupt

if TYPE_CHECKING:
    from pacbayes_jax.certificates import Certificate
    from pacbayes_jax.models import Face, Filing
    from pacbayes_jax.readers import Dataset

    Read = tuple[Path, Dataset]

ARGUMENTS = "pacbayes.arguments"  # where the context keeps the command as it was typed

# HTML would not open under one of these suffixes. Any other suffix is allowed.
_NOT_PAGES = {
    *PICTURES,
    *("jpg", "jpeg", "gif", "csv", "json", "md", "tex", "txt"),
    *("doc", "docx", "odt", "rtf", "ppt", "pptx", "xls", "xlsx"),
}


@dataclasses.dataclass(frozen=True)
class Outputs:
    """The values of the flags that `output_options` adds."""

    as_json: bool = False
    out: Path | None = None
    report: Path | None = None
    plot: Path | None = None
    require_bound: float | None = None

    def check(self, *inputs: Path | None) -> None:
        """Raises for a bad path or value before the fit, so that no work is lost."""
        check_targets([self.out, self.report, self.plot], inputs)
        if self.report is not None and _suffix(self.report) in _NOT_PAGES:
            raise InputError(
                f"--report writes HTML, so its name should end in .html; got {self.report.name!r}. "
                "For a .png, .svg or .pdf of the plots, use --plot."
            )
        if self.plot is not None and self._picture_format not in PICTURES:
            raise InputError(f"--plot must end in .png, .svg or .pdf; got {self.plot.name!r}.")
        if self.require_bound is not None and not 0 <= self.require_bound < math.inf:
            raise InputError(
                f"--require-bound must be a number from 0 up, got {self.require_bound}."
            )

    def check_scale(self, *, is_rate: bool) -> None:
        """Refuses a percentage for --require-bound, which every model would meet."""
        if is_rate and self.require_bound is not None and self.require_bound > 1:
            raise InputError(
                f"--require-bound is a fraction here, from 0 to 1; got {self.require_bound:g}, "
                f"which any model meets. For {self.require_bound:g}%, pass "
                f"{self.require_bound / 100:g}."
            )

    def check_gate(self, certificate: Certificate) -> None:
        """Refuses a --require-bound that cannot be meant for this certificate."""
        from pacbayes_jax.certificates import is_rate
        from pacbayes_jax.models import refuse_an_auc

        self.check_scale(is_rate=is_rate(certificate))
        refuse_an_auc(certificate, self.require_bound)

    def deliver(
        self,
        model: Face,
        notes: Sequence[str],
        source: dict[str, Any] | None,
        rows: int,
        read: Read | None,
        test_risk: float | None = None,
        failure: str | None = None,
    ) -> None:
        """Publishes a new model with the notes on its file, and then applies --require-bound.

        `failure` says what went wrong after the fit. It is raised once the files are written.
        """
        from pacbayes_jax.certificates import report

        certificate = model.certificate
        certificate = dataclasses.replace(certificate, notes=(*notes, *certificate.notes))
        model = dataclasses.replace(model, certificate=certificate, _source=source)
        fields = certificate.to_dict() | {"rows": rows}
        fields |= {} if test_risk is None else {"test_risk": test_risk}
        self.publish(model, report(certificate, test_risk), fields, read, test_risk, failure)
        self.apply_gate(certificate)

    def publish(
        self,
        result: Any,
        text: str,
        fields: dict[str, Any],
        read: Read | None,
        test_risk: float | None = None,
        failure: str | None = None,
    ) -> None:
        """Saves the model, prints the text or the fields, and then writes the report and the plot.

        `result` is a model, or what `verify` or `monitor` returned.
        """
        files = _Files([path for path in (self.out, self.report, self.plot) if path is not None])
        with files.reporting_progress():
            if self.out is not None:
                files.write(self.out, result.save)
            filing = functools.cache(lambda: self._filing(result, read))
            if self.as_json:
                fields |= {"filing": filing().to_dict(result.certificate)}
                text = json.dumps(fields, indent=2, allow_nan=False)
            try:
                click.echo(text)
            finally:  # the report is written even if standard output is a closed pipe
                for path, form in ((self.report, "html"), (self.plot, self._picture_format)):
                    if path is not None:
                        from pacbayes_jax.reports import render

                        content = render(result, form, test_risk, filing())
                        files.write(path, functools.partial(write_atomically, content=content))
            if failure is not None:
                raise InputError(failure)

    def _filing(self, result: Any, read: Read | None) -> Filing:
        from pacbayes_jax.models import File, Filing, model_of

        data = None
        if read is not None:
            data = File("standard input" if str(read[0]) == "-" else read[0].name, read[1].digest)
        command = shlex.join(["pacbayes", *click.get_current_context().meta[ARGUMENTS]])
        return Filing.of(
            model_of(result), data=data, command=command, required_bound=self.require_bound
        )

    def apply_gate(self, certificate: Certificate) -> None:
        """Ends the command with status 1 if the bound is above --require-bound."""
        from pacbayes_jax.models import gated

        if self.require_bound is None:
            return
        if self.require_bound >= certificate.max_loss:
            warnings.warn(
                f"Any model meets --require-bound {self.require_bound:g}: this loss is never above "
                f"{certificate.max_loss:g}. Give it on that scale.",
                stacklevel=2,
            )
        name, bound = gated(certificate)
        if bound > self.require_bound:
            raise click.ClickException(
                f"The {name} is {float(bound)!r}, above the required {self.require_bound!r}."
            )

    @property
    def _picture_format(self) -> str:
        return "" if self.plot is None else _suffix(self.plot)


def _suffix(path: Path) -> str:
    return path.suffix.lower().lstrip(".")


@dataclasses.dataclass
class _Files:
    """Tracks which files are written, so that the user is told if a failure or Ctrl-C comes."""

    pending: list[Path]
    written: list[Path] = dataclasses.field(default_factory=list)

    def write(self, path: Path, writer: Callable[[Path], None]) -> None:
        with raise_on_interrupt():
            writer(path)
        self.pending.remove(path)
        self.written.append(path)

    @contextlib.contextmanager
    def reporting_progress(self) -> Iterator[None]:
        try:
            with exit_on_interrupt(self._print_progress):
                yield
        except InputError as error:
            raise InputError(" ".join([str(error), *self._progress()])) from None
        except BaseException:
            if self.pending:
                self._print_progress()
            raise

    def _print_progress(self) -> None:
        if progress := " ".join(self._progress()):
            click.echo(progress, err=True)

    def _progress(self) -> Iterator[str]:
        if self.written:
            yield f"Written: {', '.join(repr(str(path)) for path in self.written)}."
        for path in self.pending:
            older = ", where an older file remains" * os.path.isfile(path)
            yield f"Not written: {str(path)!r}{older}."


def check_targets(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Raises if an output cannot be written, or would overwrite an input or another output."""
    taken = {os.path.realpath(path) for path in inputs if path is not None}
    for path in filter(None, outputs):
        check_writable(path)
        if os.path.realpath(path) in taken:
            raise InputError(
                f"Writing {str(path)!r} would overwrite another file of this command. Choose "
                "another name."
            )
        taken.add(os.path.realpath(path))


def output_options(*, out: bool = True, gate: bool = True) -> _flags.Decorator:
    """Returns a decorator that adds the flags, and passes them on as one keyword, `outputs`."""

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
        path("--report", metavar="HTML", help="Write a report, as one HTML page."),
        path("--plot", metavar="PNG", help="Write the report's plots, as PNG, SVG or PDF."),
        *[
            click.option(
                "--require-bound",
                type=float,
                metavar="B",
                help="Exit with status 1 if the bound is above B, such as 0.05.",
            )
        ]
        * gate,
        gathering,
    )
