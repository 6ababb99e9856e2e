"""The charts as images. Lengths are in points.

matplotlib's packers stack the text, bars and plots, and the figure takes the size of the stack.
Constrained layout does not suit: it needs the figure's size in advance, and takes twice as long.
"""

import dataclasses
import io
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.offsetbox import DrawingArea, HPacker, OffsetBox, VPacker
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from pacbayes_jax.certificates import WARNING, Certificate, guarantee, warnings_of
from pacbayes_jax.models import Trace
from pacbayes_jax.monitoring import Monitoring
from pacbayes_jax.reports._bars import Bars, Fill, bar_charts
from pacbayes_jax.reports._lettering import drawable, families, width, wrap
from pacbayes_jax.reports._lines import Lines, line_charts

_COLUMN, _GUTTER, _MARGIN = 346, 43, 29
_PHONE = 266  # a plot on the page is about as wide as a phone, so its text is never shrunk far
_INK, _MUTED, _RULE, _BLUE, _ORANGE = "#1b2430", "#4d5866", "#d5dae1", "#1f4e8c", "#a84a00"

# Solid, striped, pale and grey stay apart without colour. page.css has the same four.
_FILLS: dict[Fill, dict[str, Any]] = {
    "measured": {"facecolor": _BLUE, "edgecolor": _BLUE},
    "learning": {"facecolor": "#fde3c4", "edgecolor": _ORANGE, "hatch": "/////"},
    "chance": {"facecolor": "#dbe8f8", "edgecolor": _BLUE},
    "other": {"facecolor": "#8a94a1", "edgecolor": "#66707d"},
}
_STROKES: list[dict[str, Any]] = [
    {"color": _BLUE, "linestyle": "-", "marker": "o"},
    {"color": _ORANGE, "linestyle": "--", "marker": "s"},
    {"color": "#1d6b4f", "linestyle": "-.", "marker": "^"},
    {"color": _MUTED, "linestyle": ":", "marker": "D"},
]
_POINT: dict[str, Any] = {"color": _INK, "ls": "", "marker": "o", "markersize": 7, "zorder": 3}
_STYLE = {
    "axes.autolimit_mode": "round_numbers",
    "axes.grid": True,
    "axes.titley": 1,  # or else the axes are measured, to place an empty title
    "grid.color": _RULE,
    "lines.linewidth": 1.8,
    "lines.markersize": 4,
    "patch.linewidth": 0.7,
    "svg.fonttype": "none",  # text stays text, which can be searched and read aloud
    "svg.hashsalt": "",  # fixes the ids, so that one certificate always gives the same file
    "text.parse_math": False,
    "xtick.bottom": False,
    "xtick.labelcolor": _MUTED,
    "ytick.labelcolor": _MUTED,
    "ytick.left": False,
}
_SAVING: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}
# A style is global while it lasts. Two at once could restore each other in place of the user's.
_STYLING = threading.Lock()


def plot(chart: Lines) -> bytes:
    """Returns one line chart as an SVG file, for the page."""
    return _image(lambda figure: _stack(_lines(figure, chart, _PHONE), 2, pad=2), "svg")


def picture(
    certificate: Certificate,
    *,
    trace: Trace | None = None,
    test_risk: float | None = None,
    monitoring: Monitoring | None = None,
    format: str = "png",
) -> bytes:
    """Returns an image file of all the charts, headed by the guarantee and its warnings."""
    columns: list[Sequence[Bars | Lines]] = [bar_charts(certificate, test_risk)]
    if lines := line_charts(certificate, trace, monitoring):
        columns.append(lines)
    room = len(columns) * (_COLUMN + _GUTTER) - _GUTTER
    # The quantity may quote a label of any length, and the bound comes after it.
    quantity = certificate.quantity
    if len(quantity) > 200:
        quantity = f"{quantity[:199]}\N{HORIZONTAL ELLIPSIS}"
    headline = guarantee(dataclasses.replace(certificate, quantity=quantity))
    caveat = "This holds under the certificate's assumptions, which the full report lists."
    warnings = [WARNING + warning for warning in warnings_of(certificate)]
    if monitoring is not None and monitoring.alarm_row is not None:
        warnings.insert(0, WARNING + monitoring._verdict)

    def layout(figure: Figure) -> OffsetBox:
        header = [_text(headline, room, 14, bold=True), _text(caveat, room, color=_MUTED)]
        header += [_text(warning, room, most_lines=6, color=_ORANGE) for warning in warnings]
        rule = _area(room, 20, Line2D([0, room], [14, 14], color=_RULE, linewidth=1))
        stacks = [_stack((_titled(figure, chart) for chart in charts), 20) for charts in columns]
        return _stack([*header, rule, _row(*stacks, gap=_GUTTER)], 4, pad=_MARGIN)

    return _image(layout, format)


def _image(layout: Callable[[Figure], OffsetBox], format: str) -> bytes:
    """Returns the file of a figure that is just large enough for what `layout` puts in it."""
    with _STYLING, style.context(["default", _STYLE]), io.BytesIO() as file:
        figure = Figure(dpi=150 if format == "png" else 72)
        content = layout(figure)
        figure.add_artist(content)
        box = content.get_bbox(RendererAgg(1, 1, figure.dpi))
        content.set_offset((-box.x0, -box.y0))
        figure.set_size_inches(box.width / figure.dpi, box.height / figure.dpi)
        figure.savefig(file, format=format, **_SAVING[format])
        return file.getvalue()


def _titled(figure: Figure, chart: Bars | Lines) -> OffsetBox:
    body = _bars(chart) if isinstance(chart, Bars) else _lines(figure, chart, _COLUMN)
    title = _text(chart.title, _COLUMN, 11, most_lines=3, bold=True)
    return _stack([title, *body, _text(chart.caption, _COLUMN, 9, color=_MUTED)], 3)


def _bars(chart: Bars) -> Iterator[OffsetBox]:
    """Yields the rows of a bar chart: for each bar, its name and figure, itself, and its legend."""
    for bar in chart.bars:
        yield _row(*_pair(bar.name, bar.figure, _COLUMN, _INK))
        height = 19 if bar.legend else 10
        pieces = (
            Rectangle((start * _COLUMN, 2), length * _COLUMN, height, **_FILLS[fill])
            for fill, start, length in chart.spans(bar)
        )
        yield _area(_COLUMN, height + 2, *pieces)
        for fill, name, figure in bar.legend:
            key = _area(22, 14, Rectangle((0, 2), 14, 9, **_FILLS[fill]))
            yield _row(key, *_pair(name, figure, _COLUMN - 22, _MUTED))
        yield _area(0, 3 if bar.legend else 0)


def _lines(figure: Figure, chart: Lines, room: float) -> Iterator[OffsetBox]:
    """Yields the rows of a line chart: the place of its axes, their label, and the legend."""
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xmargin=0, ymargin=0)
    legend = [
        (curve, stroke if len(curve.x) <= 25 else stroke | {"marker": ""})
        for curve, stroke in zip(chart.curves, itertools.cycle(_STROKES))
    ]
    if chart.certified:
        legend = [(chart.certified, _POINT), *reversed(legend)]
    for (_, x, y), stroke in legend:
        axes.plot(x, y, clip_on=False, **stroke)
    axes.update_datalim([(0, 0)])
    axes.locator_params(nbins=5, steps=[1, 2, 5])
    axes.locator_params("x", integer=True)
    axes.xaxis.set_major_formatter(lambda x, _: chart.x_tick(x))
    axes.yaxis.set_major_formatter(lambda y, _: f"{100 * y:g}%" if chart.percent else f"{y:,g}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_label_coords(0, 0)  # or else the ticks are measured, to place an empty label

    left = 10 * max(width(label.get_text()) for label in axes.get_yticklabels()) + 8
    area, frame = _area(room, 156), Bbox([[left, 18], [room - 14, 148]])
    axes.set_axes_locator(lambda *_: frame.transformed(area.get_transform() - figure.transFigure))
    yield area
    label = _text(chart.x_label, frame.width, most_lines=2, align="center", color=_MUTED)
    yield _row(_area(left, 0), label)
    for curve, stroke in legend:
        key = _area(32, 14, Line2D([0, 12, 24], [7, 7, 7], markevery=[1], **stroke))
        yield _row(key, _text(curve.name, room - 32, most_lines=None if chart.certified else 2))


def _pair(name: str, figure: str, room: float, colour: str) -> tuple[OffsetBox, OffsetBox]:
    """Returns a name, and a figure to go at the right of it."""
    taken = min(10 * width(drawable(figure)) + 14, 0.7 * room)
    left = _text(name, room - taken, most_lines=2, color=colour)
    return left, _text(figure, taken, align="right", color=colour)


def _text(
    text: str,
    room: float,
    size: float = 10,
    *,
    most_lines: int | None = None,
    bold: bool = False,
    align: str = "left",
    color: str = _INK,
) -> OffsetBox:
    """Returns a box of wrapped text. A `TextArea` would be measured again by every packer."""
    weight = "bold" if bold and text.isascii() else "normal"  # not every font has a bold form
    lines = wrap(text, room / size, most_lines, weight)
    x, height = room * {"left": 0, "center": 0.5, "right": 1}[align], 1.4 * size * len(lines)
    font = FontProperties(family=families(lines), size=size, weight=weight)
    drawn = Text(x, size / 3, "\n".join(lines), color=color, font=font, ha=align, linespacing=1.4)
    return _area(room, height, drawn)


def _area(across: float, down: float, *artists: Artist) -> DrawingArea:
    area = DrawingArea(across, down)
    for artist in artists:
        area.add_artist(artist)
    return area


def _row(*boxes: OffsetBox, gap: float = 0) -> OffsetBox:
    return HPacker(children=list(boxes), sep=gap, align="top")


def _stack(boxes: Iterable[OffsetBox], gap: float, pad: float = 0) -> OffsetBox:
    return VPacker(children=list(boxes), sep=gap, pad=pad, align="left")
