"""A matplotlib figure that is filled from the top down, in inches, and then cut to length.

Every style is given outright, so the user's rcParams are neither obeyed nor changed.
"""

import io
import re
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import Affine2D

from pacbayes_jax.reports._lettering import font, wrap

INK, MUTED, RULE, ORANGE = "#1b2430", "#4d5866", "#d5dae1", "#a84a00"

_UNDATED: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


def plain(text: str, size: float, colour: str, *, bold: bool = False) -> dict[str, Any]:
    """The properties of text that is drawn as it is spelt."""
    properties = font(text, size, bold=bold)
    return {"fontproperties": properties, "color": colour, "parse_math": False, "usetex": False}


class Canvas:
    def __init__(self, width: float) -> None:
        self._width = width
        self._figure = Figure(facecolor="white", frameon=True)
        self._figure.set_layout_engine("none")
        self._flip = Affine2D()  # set once the height is known
        self._inches = self._flip + self._figure.dpi_scale_trans
        self._axes: list[tuple[Axes, float, float, float, float]] = []

    def write(
        self,
        text: str,
        x: float,
        y: float,
        room: float,
        *,
        size: float = 10,
        colour: str = INK,
        bold: bool = False,
        align: str = "left",
        most: int | None = None,
    ) -> float:
        """Wraps text into the room to the right of x, and returns the y below it.

        Only a name may be cut to `most` lines: a bound without its last digits is a false one.
        """
        bold = bold and text.isascii()  # not every letter has a bold form
        x += room * {"left": 0, "center": 0.5, "right": 1}[align]
        for line in wrap(text, room, size, bold=bold, most=most) or [""]:
            style = plain(line, size, colour, bold=bold)
            self._figure.text(x, y + size / 72, line, ha=align, transform=self._inches, **style)
            y += 1.4 * size / 72
        return y

    def box(self, x: float, y: float, width: float, height: float, **style: Any) -> None:
        box = Rectangle((x, y), width, height, transform=self._inches, linewidth=0.7, **style)
        self._figure.add_artist(box)

    def line(self, x: list[float], y: float, **style: Any) -> None:
        self._figure.add_artist(Line2D(x, [y] * len(x), transform=self._inches, **style))

    def axes(self, x: float, y: float, width: float, height: float) -> Axes:
        axes = self._figure.add_axes((0, 0, 1, 1), facecolor="white")
        self._axes.append((axes, x, y, width, height))
        return axes

    def finish(self, height: float, format: str) -> bytes:
        figure, file = self._figure, io.BytesIO()
        figure.set_size_inches(self._width, height)
        self._flip.clear().scale(1, -1).translate(0, height)
        for axes, x, y, across, down in self._axes:
            bottom = 1 - (y + down) / height
            axes.set_position((x / self._width, bottom, across / self._width, down / height))
        figure.savefig(
            file,
            format=format,
            dpi=150,
            facecolor="white",
            transparent=False,
            bbox_inches=figure.bbox_inches.frozen(),
            metadata=_UNDATED[format],
        )
        return _numbered(file.getvalue()) if format == "svg" else file.getvalue()


def _numbered(svg: bytes) -> bytes:
    """Replaces matplotlib's random ids, so that one certificate always gives the same file."""
    ids: dict[bytes, int] = {}
    return re.sub(
        rb'(id="|url\(#|href="#)([hmp][0-9a-f]{10})\b',
        lambda found: b"%sn%d" % (found[1], ids.setdefault(found[2], len(ids))),
        svg,
    )
