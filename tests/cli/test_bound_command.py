import json

import mpmath as mp
import pytest
from click.testing import CliRunner

import pacbayes_jax as pb
from pacbayes_jax.cli import main

COMMON = "--risk 0.1 --kl 20 --n 1000"


def run(line):
    return CliRunner().invoke(main, ["bound", *line.split()], catch_exceptions=False)


@pytest.mark.parametrize("kl", range(6))
def test_text_and_json_round_up(kl):
    line = f"mcallester --risk 0.1 --kl {kl} --n 1000 --delta 0.01"
    with mp.workdps(50):
        exact = 0.1 + mp.sqrt((kl + mp.log(2 * mp.sqrt(1000) / 0.01)) / 2000)
        assert exact <= mp.mpf(run(line).stdout.strip()) < exact + 1e-6
        assert exact <= json.loads(run(f"{line} --json").stdout)["bound"] < exact + 1e-15


def test_settings_and_lists():
    expected = pb.bounds.catoni_grid(0.1, 20, n=1000, delta=0.05, lams=[200, 800])
    result = run(f"catoni_grid {COMMON} --set lams=200,800")
    assert float(result.stdout) == pytest.approx(float(expected), abs=2e-6)


def test_a_special_theorem_says_when_it_holds():
    result = run(f"lever {COMMON} --set lam=100")
    assert float(result.stdout) == pytest.approx(0.1783, abs=1e-4)
    assert "does not use --kl" in result.stderr
    assert "only for the exact Gibbs posterior" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"seger {COMMON}", "seeger, seeger_exact_xi"),
        ("catoni --risk 0.1 --n 10", "needs --kl, --set lam=VALUE"),
        (f"thiemann {COMMON} --set lam=2", "0 < lam < 2"),
        (f"seeger {COMMON} --delta 1", "0 < delta < 1"),
        (f"seeger {COMMON} --set lam=1", "no argument 'lam'"),
        (f"seeger {COMMON} --set kl=1", "twice"),
        (f"catoni {COMMON} --set lam", "NAME=NUMBER"),
        ("seeger --risk nan --kl 1 --n 10", "finite"),
        ("clopper_pearson_upper --n 10 --set k=1.5", "whole number"),
    ],
)
def test_bad_input(line, message):
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
