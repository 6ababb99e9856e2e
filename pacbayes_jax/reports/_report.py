"""A report as a file."""

from pathlib import Path
from typing import Any

from pacbayes_jax._choices import PICTURES
from pacbayes_jax._errors import InputError
from pacbayes_jax._files import StrPath, check_path, write_atomically
from pacbayes_jax.models import Verification
from pacbayes_jax.reports._drawing import picture
from pacbayes_jax.reports._inputs import check_certificate, check_test_risk, check_trace
from pacbayes_jax.reports._page import page


def report(subject: Any, path: StrPath, *, test_risk: float | None = None) -> None:
    """Writes a certificate for people: one self-contained page, or its plots alone.

    Args:
        subject: A model, a certificate, or what `verify` returned.
        path: The file, which ends in .html, .png, .svg or .pdf.
        test_risk: The risk measured on other rows, to show beside the bound.
    """
    path = check_path(path)
    form = Path(path).suffix.lower().lstrip(".")
    if form not in ("html", *PICTURES):
        raise InputError(f"path must end in .html, .png, .svg or .pdf; got {Path(path).name!r}.")
    verification = subject if isinstance(subject, Verification) else None
    write_atomically(path, render(subject, form, test_risk, verification))


def render(
    subject: Any, form: str, test_risk: float | None, verification: Verification | None
) -> bytes:
    """Returns the contents of a report's file, where `form` is "html" or an image format."""
    # A page never calls one certificate verified on the strength of another.
    certificate = getattr(verification or subject, "certificate", subject)
    trace = getattr(subject, "_trace", None)
    check_certificate(certificate)
    check_trace(trace)
    test_risk = check_test_risk(test_risk, certificate)
    if form == "html":
        return page(
            certificate, trace=trace, test_risk=test_risk, verification=verification
        ).encode()
    return picture(certificate, trace=trace, test_risk=test_risk, format=form)
