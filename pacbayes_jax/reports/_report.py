"""A report as a file."""

import dataclasses
from pathlib import Path
from typing import Any

from pacbayes_jax._choices import PICTURES
from pacbayes_jax._errors import InputError
from pacbayes_jax._files import StrPath, check_path, write_atomically
from pacbayes_jax.models import Filing, Verification, model_of
from pacbayes_jax.monitoring import Monitoring
from pacbayes_jax.reports._drawing import picture
from pacbayes_jax.reports._inputs import (
    check_certificate,
    check_required,
    check_test_risk,
    check_trace,
)
from pacbayes_jax.reports._page import page


def report(
    subject: Any,
    path: StrPath,
    *,
    test_risk: float | None = None,
    require_bound: float | None = None,
) -> None:
    """Writes a certificate for people: one self-contained page, or its plots alone.

    Args:
        subject: A model, a certificate, or what `verify` or `monitor` returned.
        path: The file, which ends in .html, .png, .svg or .pdf.
        test_risk: The risk measured on other rows, to show beside the bound.
        require_bound: The most that the bound may be. The page says whether that is met.
    """
    path = check_path(path)
    form = Path(path).suffix.lower().lstrip(".")
    if form not in ("html", *PICTURES):
        raise InputError(f"path must end in .html, .png, .svg or .pdf; got {Path(path).name!r}.")
    if require_bound is not None:
        require_bound = check_required(require_bound, getattr(subject, "certificate", subject))
    filing = Filing.of(model_of(subject), required_bound=require_bound)
    if isinstance(subject, Monitoring):  # the model's digests are not those of the later rows
        filing = dataclasses.replace(filing, data=None)
    write_atomically(path, render(subject, form, test_risk, filing))


def render(subject: Any, form: str, test_risk: float | None, filing: Filing) -> bytes:
    """Returns the contents of a report's file, where `form` is "html" or an image format."""
    certificate = getattr(subject, "certificate", subject)
    trace = getattr(model_of(subject), "_trace", None)
    check_certificate(certificate)
    check_trace(trace)
    shown: dict[str, Any] = {
        "trace": trace,
        "test_risk": check_test_risk(test_risk, certificate),
        "monitoring": subject if isinstance(subject, Monitoring) else None,
    }
    if form != "html":
        return picture(certificate, **shown, format=form)
    verification = subject if isinstance(subject, Verification) else None
    return page(certificate, **shown, verification=verification, filing=filing).encode()
