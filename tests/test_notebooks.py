from pathlib import Path

import jupytext
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def run(name):
    """Runs the code cells in order, and returns the names that they defined."""
    matplotlib.use("agg")
    names = {}
    for cell in jupytext.read(NOTEBOOKS / name).cells:
        if cell.cell_type == "code":
            exec(compile(cell.source, name, "exec"), names)
    plt.close("all")
    return names


def test_train_on_a_bound_shows_what_its_text_says(capsys):
    names = run("train_on_a_bound.py")
    certificate, bounds = names["certificate"], np.asarray(names["bounds"])
    assert certificate.n == len(names["bound_rows"]) < len(names["y"])
    assert certificate.bound < 0.12
    assert np.all(np.diff(names["risks"]) < 0)
    assert 0 < bounds.argmin() < len(bounds) - 1
    assert certificate.bound == pytest.approx(bounds.min(), rel=0.02)
    assert "With probability at least 95%" in capsys.readouterr().out
