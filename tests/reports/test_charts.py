"""The numbers behind the plots."""

import math

import numpy as np
import pytest

import pacbayes_jax as pb
from pacbayes_jax.reports._bars import bar_charts
from pacbayes_jax.reports._estimates import forecast, price_of_learning
from pacbayes_jax.reports._lines import line_charts


@pytest.mark.parametrize("risk", [0.0, 0.03, 0.6])
def test_the_estimates_are_exact_for_a_kl_bound(risk, x64):
    def bound(kl, n):
        return float(pb.bounds.kl_inv_upper(risk, (kl + math.log(20)) / n))

    price = price_of_learning(risk, bound(12, 500), kl=12, n=500, delta=0.05)
    assert price == pytest.approx(bound(12, 500) - bound(0, 500))
    assert forecast(risk, bound(12, 500), 8) == pytest.approx(bound(12, 4000))


@pytest.mark.parametrize("bound", [0.11, 1.0])
def test_chance_keeps_a_share_however_large_the_kl(bound):
    assert 0 < price_of_learning(0.1, bound, kl=5000, n=1000, delta=0.05) < bound - 0.1


def lengths(chart):
    return [sum(length for *_, length in chart.spans(bar)) for bar in chart.bars]


def test_bars_fit_their_scale_and_the_longest_fills_it(certificate):
    for chart in bar_charts(certificate, 0.0):
        assert all(size >= 0 for bar in chart.bars for size in bar.pieces.values())
        ends = (start + length for bar in chart.bars for _, start, length in chart.spans(bar))
        assert max(ends) == pytest.approx(1)


def test_comparisons_are_to_scale(kinds):
    drawn = [0.4191 * length for length in lengths(bar_charts(kinds["gibbs"], 0.04)[1])]
    assert drawn == pytest.approx([0.0912, 0.04, 0.0712, 0.4191], rel=1e-3)


def test_the_weakest_class_comes_first(kinds):
    first = bar_charts(kinds["many classes"], None)[-1].bars[0]
    assert (first.name, first.figure) == ("7", "not measured, at most 100%")


def test_the_forecast_falls_from_the_certificate_towards_the_measurement(certificate):
    charts = [chart for chart in line_charts(certificate, None) if chart.key == "forecast"]
    assert len(charts) == (not certificate.vacuous)
    for chart in charts:
        floor, ahead = chart.curves
        assert "not a guarantee" in chart.title
        assert (ahead.x[0], ahead.y[0]) == (*chart.certified.x, *chart.certified.y)
        assert np.all(np.diff(ahead.y) < 0)
        assert 0 <= floor.y[0] < ahead.y[-1] < ahead.y[0] <= certificate.max_loss
