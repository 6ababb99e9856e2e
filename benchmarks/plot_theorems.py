"""Draws docs/images/theorems.png: the theorems side by side, for the zero-one loss.

./run python benchmarks/plot_theorems.py
"""

from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from pacbayes_jax.bounds._arithmetic import JAX
from pacbayes_jax.bounds._theorems import DEFAULT_THEOREM, THEOREMS

PATH = Path(__file__).parents[1] / "docs/images/theorems.png"
KL, DELTA, RISK, N = 20.0, 0.05, 0.05, 10_000
LAMS = 100.0 * 2 ** np.arange(12)

# The name, its parameters, how the legend describes them, and the line's style.
CURVES = [
    (DEFAULT_THEOREM, {}, " (default)", {"color": "black", "linewidth": 2.2}),
    ("catoni", {"lam": 3000}, ", lam = 3000", {"color": "#0072B2"}),
    ("catoni_grid", {"lams": LAMS}, ", 12 lams", {"color": "#56B4E9", "linestyle": "--"}),
    ("quadratic", {}, "", {"color": "#009E73"}),
    ("mcallester", {}, "", {"color": "#D55E00"}),
    ("hoeffding_linear", {"lam": 1400}, ", lam = 1400", {"color": "#E69F00", "linestyle": "--"}),
    ("empirical_bernstein", {}, "", {"color": "#CC79A7"}),
    ("unexpected_bernstein", {}, "", {"color": "#777777", "linestyle": ":"}),
]


def gap(name, parameters, risk, n):
    theorem = THEOREMS[name]
    known = theorem.bind(parameters) | {"risk": risk, "kl": KL, "n": n, "delta": DELTA}
    return np.asarray(theorem.formula.evaluate(theorem.arguments(JAX, known))) - risk


def main():
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    by_n, by_risk = figure.subplots(1, 2)
    sizes, risks = np.geomspace(100, 1e6, 300).round(), np.geomspace(1e-4, 0.5, 300)
    default = gap(DEFAULT_THEOREM, {}, risks, N)
    for name, parameters, note, style in CURVES:
        by_n.loglog(sizes, gap(name, parameters, RISK, sizes), label=name + note, **style)
        by_risk.loglog(risks, gap(name, parameters, risks, N) / default, **style)

    by_n.set(xlabel="rows, n", ylabel="bound - risk", title=f"Empirical risk {RISK}")
    by_risk.set(xlabel="empirical risk", title=f"{N:,} rows", ylim=(0.85, 6))
    by_risk.set_ylabel("bound - risk, as a multiple of the default's")
    ticks = [1, 1.5, 2, 3, 4, 6]
    by_risk.set_yticks(ticks, map(str, ticks))
    by_risk.yaxis.set_minor_formatter(NullFormatter())
    for axes in (by_n, by_risk):
        axes.grid(alpha=0.25)
        axes.margins(x=0)
    figure.suptitle(f"Zero-one loss, KL = {KL:g}, delta = {DELTA}. Lower is tighter.")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(PATH, dpi=100)
    print(f"Wrote {PATH}")


if __name__ == "__main__":
    with jax.enable_x64(True):
        main()
