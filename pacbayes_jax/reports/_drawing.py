"""Charts on a canvas. Each function returns the y below what it drew."""

import itertools
from typing import Any

from pacbayes_jax.reports._bars import Bars, Fill
from pacbayes_jax.reports._canvas import INK, MUTED, ORANGE, RULE, Canvas, plain
from pacbayes_jax.reports._lettering import width
from pacbayes_jax.reports._lines import Lines

_BLUE = "#1f4e8c"

# Solid, striped, pale and grey stay apart without colour. page.css has the same four.
_FILLS: dict[Fill, dict[str, Any]] = {
    "measured": {"facecolor": _BLUE, "edgecolor": _BLUE},
    "learning": {"facecolor": "#fde3c4", "edgecolor": ORANGE, "hatch": "/////"},
    "chance": {"facecolor": "#dbe8f8", "edgecolor": _BLUE},
    "other": {"facecolor": "#8a94a1", "edgecolor": "#66707d"},
}
_STROKES = ((_BLUE, "-", "o"), (ORANGE, "--", "s"), ("#1d6b4f", "-.", "^"), (MUTED, ":", "D"))
_POINT: dict[str, Any] = {"color": INK, "marker": "o", "markersize": 7, "linestyle": "none"}


def draw_bars(canvas: Canvas, chart: Bars, x: float, y: float, room: float) -> float:
    def pair(name: str, figure: str, indent: float, colour: str) -> float:
        taken = min(width(figure, 10) + 0.2, 0.7 * room)
        return max(
            canvas.write(name, x + indent, y, room - indent - taken, colour=colour, most=2),
            canvas.write(figure, x + room - taken, y, taken, colour=colour, align="right"),
        )

    for bar in chart.bars:
        y = pair(bar.name, bar.figure, 0, INK) + 0.02
        height = 0.26 if bar.legend else 0.14
        for fill, start, length in bar.spans():
            canvas.box(x + start * room, y, length * room, height, **_FILLS[fill])
        y += height + 0.09
        for fill, name, figure in bar.legend:
            canvas.box(x, y + 0.025, 0.2, 0.13, **_FILLS[fill])
            y = pair(name, figure, 0.3, MUTED) + 0.02
        y += 0.08 * bool(bar.legend)
    return y


def draw_lines(canvas: Canvas, chart: Lines, x: float, y: float, room: float) -> float:
    left = max(width(text, 10) for _, text in chart.y_ticks) + 0.12
    across = room - left - width(chart.x_ticks[-1][1], 10) / 2 - 0.03
    axes = canvas.axes(x + left, y + 0.1, across, 1.8)
    axes.set_xticks(*zip(*chart.x_ticks, strict=True), **plain("", 10, MUTED))
    axes.set_yticks(*zip(*chart.y_ticks, strict=True), **plain("", 10, MUTED))
    axes.set(xlim=(-0.03, 1), ylim=(0, 1), frame_on=False, axisbelow=True)
    axes.minorticks_off()
    axes.tick_params(length=0, pad=5)
    axes.grid(True, color=RULE, linewidth=0.7, linestyle="-", alpha=1, clip_on=False)
    y = canvas.write(
        chart.x_label, x + left, y + 2.18, across, colour=MUTED, align="center", most=2
    )

    legend = []
    for curve, (colour, dashes, marker) in zip(chart.curves, itertools.cycle(_STROKES)):
        style: dict[str, Any] = {"color": colour, "linestyle": dashes, "linewidth": 1.8}
        style |= {"marker": marker if len(curve.x) <= 25 else "none", "markersize": 4}
        axes.plot(curve.x, curve.y, clip_on=False, **style)
        legend.append((curve.name, [x, x + 0.17, x + 0.34], style | {"markevery": [1]}))
    if chart.certified:
        *point, name = chart.certified
        axes.plot(*point, clip_on=False, **_POINT)
        legend = [(name, [x + 0.17], _POINT), *reversed(legend)]
    y += 0.08
    for name, sample, style in legend:
        canvas.line(sample, y + 0.095, **style)
        y = canvas.write(name, x + 0.45, y, room - 0.45, most=None if style is _POINT else 2)
    return y + 0.05
