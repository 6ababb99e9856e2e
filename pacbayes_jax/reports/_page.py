"""The report as one HTML file, whose words and layout are in page.html.jinja.

Bars are markup and not images, so that their labels reflow, can be read aloud, and show any letter
that the reader's fonts have.
"""

import base64
import dataclasses
import functools
import hashlib
from decimal import Decimal
from importlib import resources

import jinja2
from markupsafe import Markup

from pacbayes_jax import certificates
from pacbayes_jax.models import Filing, Trace, Verification
from pacbayes_jax.monitoring import Monitoring
from pacbayes_jax.reports._bars import bar_charts
from pacbayes_jax.reports._drawing import plot
from pacbayes_jax.reports._lines import line_charts
from pacbayes_jax.reports._summary import summary


def page(
    certificate: certificates.Certificate,
    *,
    trace: Trace | None = None,
    test_risk: float | None = None,
    verification: Verification | None = None,
    monitoring: Monitoring | None = None,
    filing: Filing | None = None,
) -> str:
    """Returns a self-contained HTML page for a reader who has never heard of PAC-Bayes."""
    # The warnings have a place of their own, under the guarantee.
    notes = tuple(note for note in certificate.notes if not note.startswith(certificates.WARNING))
    parts = certificates.sections(dataclasses.replace(certificate, notes=notes), test_risk)
    filing = filing or Filing.of(None)
    return _template().render(
        summary=summary(certificate, filing, monitoring),
        filing=filing.section(certificate, is_later=monitoring is not None),
        is_met=filing.is_met(certificate),
        monitoring=monitoring,
        certificate=certificate,
        verification=verification,
        test_risk=test_risk,
        at_most=functools.partial(certificates.at_most, certificate),
        measured=functools.partial(certificates.measured, certificate),
        guarantee=certificates.guarantee(certificate),
        confidence=certificates.confidence(certificate),
        delta=f"{Decimal(repr(certificate.delta)):%}",
        meaning=certificates.meaning(certificate),
        capped=certificates.is_capped(certificate),
        cautions=certificates.warnings_of(certificate),
        useless=_why_useless(certificate),
        sections={part.key: part for part in parts},
        charts={chart.key: chart for chart in bar_charts(certificate, test_risk)},
        line_charts={chart.key: chart for chart in line_charts(certificate, trace, monitoring)},
    )


def _why_useless(certificate: certificates.Certificate) -> str:
    """Returns why the guarantee, though true, is of no use; or "" if it is of use."""
    if certificate.vacuous:
        return "Says nothing"
    if certificate.false_alarm_bound is not None:
        return "Says nothing about false alarms" if certificate.false_alarm_bound >= 1 else ""
    if certificate.improvement_bound is not None and certificate.improvement_bound <= 0:
        return "Not shown to beat the logging policy"
    if certificate.baseline_bound is not None and certificate.bound >= certificate.baseline_bound:
        return "No better than a constant answer"
    return ""


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["image"] = lambda chart: _base64(plot(chart))
    style = _read("page.css")
    environment.globals["style"] = Markup(style)
    environment.globals["style_hash"] = _base64(hashlib.sha256(style.encode()).digest())
    return environment.from_string(_read("page.html.jinja"))


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _visible(value: object) -> object:
    """Returns text with escapes for what could hide or reorder its neighbours, or is not UTF-8."""
    return value if isinstance(value, Markup) else certificates.printable(str(value))


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode("ascii")
