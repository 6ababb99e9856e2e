"""The built manual has every public name, and loads nothing from elsewhere."""

import re
from importlib import metadata
from pathlib import Path

import yaml
from mkdocs.commands.build import build
from mkdocs.config import load_config

import pacbayes_jax as pb

ROOT = Path(__file__).parents[1]
MODULES = (pb, pb.bounds, pb.gibbs, pb.losses, pb.networks, pb.risks, pb.sklearn, pb.training)
MODULES += (pb.domains, pb.policies, pb.ranking, pb.tasks, pb.votes)
REMOTE = r"""(?:\bsrc=|<link\b[^>]*\bhref=|\burl\(|@import )["']?(?:https?:)?//[^"')]*"""


def test_the_site(tmp_path):
    """One test, so that it is built once."""
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path), strict=True))
    api = "".join(path.read_text("utf-8") for path in tmp_path.glob("api/*.html"))
    headings = re.findall(r'<h\d id="(pacbayes_jax[\w.]+)"', api)
    public = [f"{module.__name__}.{name}" for module in MODULES for name in module.__all__]
    assert [name for name in public if name not in headings] == []
    assert "Arithmetic" not in api  # the theorems' first argument, which callers never pass
    for path in [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]:
        assert re.findall(REMOTE, path.read_text("utf-8")) == []


def test_the_citation_and_the_changelog_are_of_this_release():
    version = metadata.version("pacbayes-jax")
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == version
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")
