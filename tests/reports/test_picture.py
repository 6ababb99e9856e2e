import dataclasses
import io
import logging
import math
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import pytest
from matplotlib.font_manager import FontProperties
from matplotlib.image import imread
from matplotlib.textpath import text_to_path

from pacbayes_jax.certificates._wording import at_most
from pacbayes_jax.models._trace import Trace
from pacbayes_jax.reports._drawing import picture
from pacbayes_jax.reports._lettering import drawable, width, wrap

pytestmark = pytest.mark.filterwarnings("error")


def lettering(svg):
    return [node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text") if node.text]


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


def test_a_headline_whose_letters_widen_most_in_bold_stays_inside_the_margins(kinds):
    certificate = dataclasses.replace(kinds["holdout"], quantity="f" * 200)
    assert imread(io.BytesIO(picture(certificate)))[:, -50:].min() == 1


def test_a_letter_comes_from_another_font_or_is_escaped():
    script_a = "\N{MATHEMATICAL SCRIPT CAPITAL A}"  # in matplotlib's STIX, and not in DejaVu Sans
    assert drawable(f"ж{script_a}\x07\U000e0041") == f"ж{script_a}\\x07\\U000e0041"
    assert width(script_a) > 0


def test_wrapping_keeps_to_its_room():
    lines = wrap("some words " + "W" * 200, 14.4, most_lines=3)
    assert (lines[0][:10], len(lines), lines[-1][-1]) == ("some words", 3, "…")
    font = FontProperties(family="DejaVu Sans", size=10)
    drawn = [text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines]
    assert 130 < max(drawn) <= 145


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


def test_reports_in_two_threads_leave_the_users_style(kinds):
    with matplotlib.rc_context({"font.size": 30}), ThreadPoolExecutor(2) as pool:
        files = set(pool.map(lambda c: picture(c, format="svg"), [kinds["holdout"]] * 4))
        assert (len(files), matplotlib.rcParams["font.size"]) == (1, 30)


def test_the_axes_start_at_zero_and_are_in_the_certificates_units(kinds, trace):
    drawn = set(lettering(picture(kinds["gibbs"], trace=trace, format="svg")))
    assert {
        "0%",
        "50%",
        "0",
        "30",
        "1\N{MULTIPLICATION SIGN}",
        "16\N{MULTIPLICATION SIGN}",
    } <= drawn
    assert {"0", "20", "80"} <= set(lettering(picture(kinds["absolute"], format="svg")))
