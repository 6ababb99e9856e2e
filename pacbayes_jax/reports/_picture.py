"""The plots alone, in one figure, headed by the guarantee."""

from collections.abc import Sequence
from dataclasses import replace

from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._wording import WARNING, guarantee, warnings_of
from pacbayes_jax.models._trace import Trace
from pacbayes_jax.reports._bars import Bars, bar_charts
from pacbayes_jax.reports._canvas import MUTED, ORANGE, RULE, Canvas
from pacbayes_jax.reports._drawing import draw_bars, draw_lines
from pacbayes_jax.reports._lettering import shorten
from pacbayes_jax.reports._lines import Lines, line_charts

_MARGIN, _COLUMN, _GUTTER = 0.4, 4.8, 0.6  # inches


def picture(
    certificate: Certificate,
    *,
    trace: Trace | None = None,
    test_risk: float | None = None,
    format: str = "png",
) -> bytes:
    """The report's plots as the contents of one image file."""
    columns: list[Sequence[Bars | Lines]] = [bar_charts(certificate, test_risk)]
    if lines := line_charts(certificate, trace):
        columns.append(lines)

    room = len(columns) * (_COLUMN + _GUTTER) - _GUTTER
    canvas = Canvas(room + 2 * _MARGIN)
    # The quantity may quote a label of any length, and the bound comes after it.
    headline = guarantee(replace(certificate, quantity=shorten(certificate.quantity, 200)))
    top = canvas.write(headline, _MARGIN, _MARGIN, room, size=14, bold=True) + 0.05
    caveat = "This holds under the certificate's assumptions, which the full report lists."
    top = canvas.write(caveat, _MARGIN, top, room, colour=MUTED)
    for caution in warnings_of(certificate):
        top = canvas.write(WARNING + caution, _MARGIN, top + 0.08, room, colour=ORANGE, most=6)
    top += 0.15
    canvas.line([_MARGIN, _MARGIN + room], top, color=RULE, linewidth=1, linestyle="-")
    bottom = top
    for i, column in enumerate(columns):
        x, y = _MARGIN + i * (_COLUMN + _GUTTER), top
        for chart in column:
            y = canvas.write(chart.title, x, y + 0.28, _COLUMN, size=11, bold=True, most=3) + 0.08
            if isinstance(chart, Bars):
                y = draw_bars(canvas, chart, x, y, _COLUMN)
            else:
                y = draw_lines(canvas, chart, x, y, _COLUMN)
            y = canvas.write(chart.caption, x, y, _COLUMN, size=9, colour=MUTED)
        bottom = max(bottom, y)
    return canvas.finish(bottom + _MARGIN, format)
