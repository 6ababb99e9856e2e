"""Any text as lines that matplotlib can draw, with no missing glyph and no line too wide."""

import functools
import textwrap
from collections.abc import Iterator

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

from pacbayes_jax.certificates import printable

_FAMILY = "DejaVu Sans"  # ships with matplotlib, and is its default "sans-serif"


def wrap(
    text: str, room: float, most_lines: int | None = None, weight: str = "normal"
) -> list[str]:
    """Returns the text as drawable lines that are at most `room` ems wide.

    An ellipsis marks what does not fit in `most_lines`. Only a name may be cut in that way: a
    bound without its last digits would be false.
    """
    text = drawable(text[: most_lines and 200 * most_lines])
    letters = max(int(len(text) * room / (width(text, weight) or 1)), 1)
    while True:  # textwrap counts letters, and some lines hold wider ones than the average
        lines = textwrap.wrap(text, letters, break_on_hyphens=False)
        if letters == 1 or all(width(line, weight) <= room for line in lines):
            break
        letters -= 1
    if most_lines and len(lines) > most_lines:
        lines[most_lines - 1 :] = [f"{lines[most_lines - 1][:-2]}\N{HORIZONTAL ELLIPSIS}"]
    return lines or [""]


def families(lines: list[str]) -> list[str]:
    """Returns the font families that between them have every letter of drawable lines."""
    others = {_glyph(letter)[0] for letter in "".join(lines)} - {_FAMILY}
    return ["sans-serif", *sorted(others)]


def drawable(text: str) -> str:
    """Returns the text, with an escape for each letter that is invisible or in no font here."""
    return "".join(c if _glyph(c)[0] else ascii(c)[1:-1] for c in printable(text))


def width(text: str, weight: str = "normal") -> float:
    """Returns the width of drawable text, in ems."""
    return sum(_glyph(letter, weight)[1] for letter in text)


@functools.cache
def _glyph(letter: str, weight: str = "normal") -> tuple[str, float]:
    """Returns the first font family that has the letter, or "", and the letter's width in ems."""
    for family in _installed():
        try:
            font = get_font(findfont(FontProperties(family=[family], weight=weight)))
            if font.get_char_index(ord(letter)):
                font.set_size(100, 72)
                return family, font.load_char(ord(letter)).linearHoriAdvance / (100 << 16)
        except (OSError, RuntimeError):  # a broken font among the user's
            continue
    return "", 0.0


def _installed() -> Iterator[str]:
    yield _FAMILY
    upright = {f.name for f in fontManager.ttflist if (f.style, f.weight) == ("normal", 400)}
    # Last Resort claims every letter, and draws a box for it. TeX's fonts have their own codes.
    yield from sorted(name for name in upright if not name.startswith(("Last Resort", "cm")))
