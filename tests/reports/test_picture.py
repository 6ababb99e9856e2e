import dataclasses
import io
import logging
import math
from xml.etree import ElementTree

import matplotlib
import pytest
from matplotlib.image import imread

from pacbayes_jax.certificates._wording import at_most
from pacbayes_jax.models._trace import Trace
from pacbayes_jax.reports._lettering import drawable, width, wrap
from pacbayes_jax.reports._picture import picture

pytestmark = pytest.mark.filterwarnings("error")


def lettering(svg):
    """matplotlib draws letters as outlines, and notes each line in a comment."""
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    root = ElementTree.fromstring(svg, parser)
    return [node.text.strip() for node in root.iter(ElementTree.Comment)]


def test_every_kind_stays_inside_the_margins(certificate):
    pixels = imread(io.BytesIO(picture(certificate, test_risk=certificate.empirical_risk)))
    assert pixels.min() < 0.2
    edges = pixels[:30], pixels[-30:], pixels[:, :30], pixels[:, -30:]
    assert [edge.min() for edge in edges] == [1] * 4


@pytest.mark.parametrize(
    ("format", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_hostile_text_raises_no_warning(kinds, hostile_trace, caplog, format, start):
    with caplog.at_level(logging.WARNING, "matplotlib"):
        assert picture(kinds["hostile"], trace=hostile_trace, format=format).startswith(start)
    assert caplog.messages == []


def test_labels_are_drawn_as_they_are_spelt(kinds, hostile_trace):
    svg = picture(kinds["hostile"], trace=hostile_trace, format="svg")
    assert b"<script" not in svg
    assert {"=1+1", "$x^$ \\frac{ {{ 7 * 7 }}", "lone \\ud800"} <= set(lettering(svg))


def test_a_bound_is_never_cut_short(kinds):
    certificate = dataclasses.replace(kinds["huge"], quantity="label " * 5000)
    drawn = "".join(lettering(picture(certificate, format="svg")))
    assert "With probability at least 95%" in drawn
    assert f"{at_most(certificate, certificate.bound)}.This holds" in drawn


def test_a_letter_comes_from_another_font_or_is_escaped():
    script_a = "\N{MATHEMATICAL SCRIPT CAPITAL A}"  # in matplotlib's STIX, and not in DejaVu Sans
    assert drawable(f"ж{script_a}\x07\U000e0041") == f"ж{script_a}\\x07\\U000e0041"
    assert width(script_a, 10) > 0


def test_wrapping_keeps_to_its_room():
    lines = wrap("some words " + "W" * 200, 2, 10, bold=False, most=3)
    assert (lines[0], len(lines), lines[-1][-1]) == ("some words", 3, "…")
    assert max(width(line, 10) for line in lines) <= 2.02


@pytest.mark.parametrize(
    ("x", "y"), [([5], [0.1]), ([0, 0], [0, 0]), ([1, 2, 3], [math.inf, 0.2, math.nan])]
)
def test_odd_traces_are_drawn(kinds, x, y):
    svg = picture(kinds["vacuous"], trace=Trace("Fitting", "x", x, {"y": y}), format="svg")
    assert "Fitting" in lettering(svg)


@pytest.mark.parametrize("format", ["svg", "pdf"])
def test_the_users_style_is_neither_obeyed_nor_changed(kinds, trace, format):
    expected = picture(kinds["gibbs"], trace=trace, format=format)
    style = {
        "text.usetex": True,
        "text.color": "white",
        "font.family": "serif",
        "font.size": 30,
        "axes.facecolor": "black",
        "xtick.color": "white",
        "savefig.facecolor": "black",
        "savefig.bbox": "tight",
        "figure.constrained_layout.use": True,
    }
    with matplotlib.rc_context(style):
        before = matplotlib.rcParams.copy()
        same = picture(kinds["gibbs"], trace=trace, format=format) == expected
        assert dict.__eq__(matplotlib.rcParams, before)
    assert same
