"""The manual's examples run, and print what it says they print."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from pacbayes_jax.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(page, "python"))
    exec(code, {})
    assert ("With probability at least 95%" in capsys.readouterr().out) == ("print(" in code)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console")], ids=lambda p: p.name)
def test_console_examples(page):
    sessions = re.findall(r"^\$ .*?pacbayes (.*)\n([^$]*)", "".join(blocks(page, "console")), re.M)
    assert sessions
    for command, shown in sessions:
        printed = CliRunner().invoke(main, shlex.split(command)).stdout
        for part in shown.split("...\n"):
            assert part in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
