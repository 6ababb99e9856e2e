"""Any text as letters that matplotlib can draw: never as mathtext, and never a missing glyph."""

import functools
from collections.abc import Iterator

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.textpath import text_to_path

from pacbayes_jax.certificates._text import _printable

_FAMILY = "DejaVu Sans"  # ships with matplotlib


def shorten(text: str, letters: int) -> str:
    return text if len(text) <= letters else f"{text[: letters - 1]}\N{HORIZONTAL ELLIPSIS}"


def drawable(text: str) -> str:
    """The text, with an escape for each letter that is invisible or that no font here has."""
    return "".join(
        letter if _family_with(letter) else ascii(letter)[1:-1] for letter in _printable(text)
    )


def font(text: str, size: float, *, bold: bool = False) -> FontProperties:
    others = sorted({_family_with(letter) or _FAMILY for letter in text} - {_FAMILY})
    return _font([_FAMILY, *others], size, "bold" if bold else "normal")


def width(text: str, size: float, *, bold: bool = False) -> float:
    """In inches."""
    properties = font(text, size, bold=bold)
    return text_to_path.get_text_width_height_descent(text, properties, ismath=False)[0] / 72


def wrap(text: str, room: float, size: float, *, bold: bool, most: int | None) -> list[str]:
    """Drawable lines of at most `room` inches. An ellipsis marks what does not fit in `most`."""
    rest = drawable(text if most is None else text[: 200 * most])
    lines: list[str] = []
    while rest:
        if len(lines) == most:
            lines[-1] = f"{lines[-1][:-2]}\N{HORIZONTAL ELLIPSIS}"
            break
        count, used = 0, 0.0
        for letter in rest:
            used += _advance(letter, bold) * size
            if count and used > room:
                break
            count += 1
        if count < len(rest) and len(lines) + 1 != most and " " in rest[1 : count + 1]:
            count = rest.rindex(" ", 1, count + 1)
        lines.append(rest[:count])
        rest = rest[count:].lstrip()
    return lines


@functools.cache
def _advance(letter: str, bold: bool) -> float:
    """Inches for each point of size. Between two bars, even a space has its width."""
    return (width(f"|{letter}|", 100, bold=bold) - width("||", 100, bold=bold)) / 100


def _font(families: list[str], size: float = 10, weight: str = "normal") -> FontProperties:
    return FontProperties(family=families, style="normal", weight=weight, size=size)


@functools.cache
def _family_with(letter: str) -> str | None:
    return next((family for family in _families() if ord(letter) in _letters(family)), None)


def _families() -> Iterator[str]:
    yield _FAMILY
    upright = {f.name for f in fontManager.ttflist if (f.style, f.weight) == ("normal", 400)}
    # Last Resort claims every letter, and draws a box for it. TeX's fonts have their own codes.
    yield from sorted(name for name in upright if not name.startswith(("Last Resort", "cm")))


@functools.cache
def _letters(family: str) -> frozenset[int]:
    try:
        return frozenset(get_font(findfont(_font([family]))).get_charmap())
    except (OSError, RuntimeError):  # a broken font among the user's
        return frozenset()
