import dataclasses
import math
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest

from pacbayes_jax._errors import InputError
from pacbayes_jax.certificates._text import printable
from pacbayes_jax.certificates._wording import guarantee, sections
from pacbayes_jax.models._trace import Trace
from pacbayes_jax.models._verify import Verification
from pacbayes_jax.reports._page import page
from pacbayes_jax.reports._report import report

pytestmark = pytest.mark.filterwarnings("error")


class Parsed(HTMLParser):
    def __init__(self, certificate, **options):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(page(certificate, **options).encode().decode())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def ids(self, tag):
        return [attrs.get("id") for name, attrs in self.elements if name == tag]


def test_the_page_says_all_that_the_text_says(certificate):
    test_risk = certificate.empirical_risk
    text = Parsed(certificate, test_risk=test_risk).text
    said = [guarantee(certificate)]
    for section in sections(certificate, test_risk):
        said += [*section.bullets, *section.remarks, *(c for row in section.rows for c in row)]
    assert [words for words in said if printable(words) not in text] == []
    assert text.index(printable(said[0])) < text.index("What it means")
    assert "pacbayes verify MODEL FILE" in text


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("gibbs", "Of every 1,000 new rows, the model is wrong on at most 92,"),
        ("gibbs", "much higher: 19.01%"),
        ("gibbs", "the price of learning"),
        ("flawless", "Of every 1,000,000 new rows, the model is wrong on at most 30,"),
        ("groups", "rows, each from a new group"),
        ("balanced", "If every class were equally common"),
        ("absent class", "a mean over the classes 'a', 'b' and 'c', and no others."),
        ("absent class", "measured on the scored rows 2.50%"),
        ("absent class", "the allowance for classes with no scored row 32.50%"),
        ("sampled", "(400 rows scored)3.12%"),
        ("sampled", "measured on the scored rows 3.12%"),
        ("sampled", "the allowance for the Monte-Carlo draws 0.38%"),
        ("sampled", "Allowing for their noise, it is at most 3.501%"),
        ("within", "off by more than the tolerance on at most 413,"),
        ("absolute", "a prediction is off by at most 61.86,"),
        ("absolute", "of what is predicted, if each error counts only up to the cap"),
        ("own loss", "the loss is at most 0.7116, where 0 is perfect and 1 is the worst"),
        ("miss-rate", "it misses at most 50 on average"),
        ("miss-rate", "it flags at most 161 on average"),
        ("miss-rate", "the bound on false alarms might be"),
        ("many classes", "The weakest 10 of 1,000 classes"),
    ],
)
def test_each_kind_is_explained_and_rounded_up(kinds, kind, words):
    assert words in Parsed(kinds[kind]).text


@pytest.mark.parametrize("kind", ["vacuous", "all wrong", "useless", "miss-rate"])
def test_a_useless_bound_is_no_ground_for_approval(kinds, kind):
    alarms = 1.0 if kind == "miss-rate" else None
    text = Parsed(dataclasses.replace(kinds[kind], false_alarm_bound=alarms)).text
    assert "Do not approve" in text
    assert "supports using" not in text


@pytest.mark.parametrize(("test_risk", "warned"), [(0.05, False), (0.06, True)])
def test_a_test_above_the_bound_is_pointed_out(kinds, test_risk, warned):
    assert ("is above the bound" in Parsed(kinds["holdout"], test_risk=test_risk).text) == warned


def test_a_warning_comes_straight_after_the_guarantee(kinds):
    text = Parsed(kinds["absent class"]).text
    assert text.count("Warning: No scored row") == 1
    assert text.index("1 warning") < text.index("Warning: No") < text.index("What it means")
    assert "warnings" not in Parsed(kinds["gibbs"]).ids("section")


def test_a_monte_carlo_bound_is_never_called_the_measurement(kinds):
    text = Parsed(dataclasses.replace(kinds["sampled"], parameters={"passes": 8})).text
    assert "scored)3.50%" not in text
    assert "with an allowance for the Monte-Carlo draws 3.50%" in text


def test_plots_appear_only_with_something_to_show(kinds, trace):
    every = [f"plot-{key}" for key in ("parts", "comparisons", "classes", "training", "forecast")]
    assert Parsed(kinds["gibbs"], trace=trace).ids("figure") == every
    assert Parsed(kinds["holdout"]).ids("figure") == ["plot-parts", "plot-forecast"]
    empty = Trace("Training", "steps", [1], {"bound": [math.nan]})
    assert Parsed(kinds["vacuous"], trace=empty).ids("figure") == ["plot-parts"]


def test_hostile_text_adds_no_markup(kinds, hostile_trace, hostile_labels):
    check = Verification(kinds["hostile"], hostile_labels, hostile_labels)
    parsed = Parsed(kinds["hostile"], trace=hostile_trace, verification=check)
    assert parsed.ids("script") == []
    for tag, attrs in parsed.elements:
        assert not any(name.startswith("on") for name in attrs)
        assert attrs.get("src", attrs.get("href", "#")).startswith(("data:", "#"))
        assert tag != "img" or attrs["alt"]
    assert parsed.text.replace("\n", "").isprintable()
    assert "良性 доброкачественная" in parsed.text


def test_only_a_verified_certificate_is_called_verified(kinds):
    check = Verification(kinds["gibbs"], ("The rows match.",), ("The seed was fair.",))
    text = Parsed(kinds["gibbs"], verification=check).text
    assert all(words in text for words in ("Verified", "The rows match.", "The seed was fair."))
    assert "Verified" not in Parsed(kinds["gibbs"]).text


def test_the_same_certificate_gives_the_same_page(kinds, trace):
    assert page(kinds["gibbs"], trace=trace) == page(kinds["gibbs"], trace=trace)


@pytest.mark.parametrize("name", ["r.html", "r.png"])
def test_bad_input_is_named(kinds, tmp_path, name):
    good, uneven = kinds["holdout"], Trace("", "", [1, 2], {"bound": [0.1]})
    for subject, test_risk, words in [
        (good.to_dict(), None, "subject must be a model.*got a dict"),
        (dataclasses.replace(good, bound=math.nan), None, "bound is nan"),
        (good, math.nan, "test_risk is nan"),
        (good, 4.1, "test_risk must lie from 0 to 1"),
        (SimpleNamespace(certificate=good, _trace=uneven), None, "one value for each x"),
    ]:
        with pytest.raises(InputError, match=words):
            report(subject, tmp_path / name, test_risk=test_risk)
