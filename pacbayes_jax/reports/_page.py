"""The report as one HTML file. Bars are markup, so that their labels reflow and stay text."""

import base64
import dataclasses
import hashlib
from importlib import resources

import jinja2
from markupsafe import Markup

from pacbayes_jax.certificates import _wording
from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._text import _printable
from pacbayes_jax.models._trace import Trace
from pacbayes_jax.models._verify import Verification
from pacbayes_jax.reports import _advice
from pacbayes_jax.reports._bars import bar_charts
from pacbayes_jax.reports._canvas import Canvas
from pacbayes_jax.reports._drawing import draw_lines
from pacbayes_jax.reports._lines import Lines, line_charts

_PLOT_WIDTH = 3.7  # inches: about a phone's width, so the lettering is never shrunk far


def page(
    certificate: Certificate,
    *,
    trace: Trace | None = None,
    test_risk: float | None = None,
    verification: Verification | None = None,
) -> str:
    """A self-contained HTML page for a reader who has never heard of PAC-Bayes."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["image"] = _image
    style = _read("page.css")
    # The warnings have a place of their own, under the guarantee.
    notes = tuple(note for note in certificate.notes if not note.startswith(_wording.WARNING))
    sections = _wording.sections(dataclasses.replace(certificate, notes=notes), test_risk)
    return environment.from_string(_read("page.html.jinja")).render(
        certificate=certificate,
        verification=verification,
        guarantee=_wording.guarantee(certificate),
        bound=_wording.at_most(certificate, certificate.bound),
        alarms=_wording.at_most(certificate, certificate.false_alarm_bound),
        confidence=_wording.confidence(certificate),
        sections={part.key: part for part in sections},
        cautions=_wording.warnings_of(certificate),
        charts={chart.key: chart for chart in bar_charts(certificate, test_risk)},
        line_charts=line_charts(certificate, trace),
        warning=_advice.warning(certificate),
        meaning=_advice.meaning(certificate),
        limits=_advice.limits(certificate),
        actions=_advice.actions(certificate, test_risk),
        voids=_advice.voids(certificate),
        style=Markup(style),
        style_hash=_base64(hashlib.sha256(style.encode()).digest()),
    )


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _visible(value: object) -> object:
    """Spells out what could hide or reorder the text around it, or has no UTF-8 form."""
    return value if isinstance(value, Markup) else _printable(str(value))


def _image(chart: Lines) -> str:
    canvas = Canvas(_PLOT_WIDTH)
    svg = canvas.finish(draw_lines(canvas, chart, 0.02, 0.02, _PLOT_WIDTH - 0.04), "svg")
    return f"data:image/svg+xml;base64,{_base64(svg)}"


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode("ascii")
