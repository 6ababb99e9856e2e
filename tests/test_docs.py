"""The manual's examples run, and print what it says they print. No code block is passed over.

A page's blocks run in order, in one namespace and one empty folder.

- `python` is run. If an expression's value is a number, a comment with numbers must give it.
- `sh`, or an indented block, is commands. `pacbayes` is run. What installs, tests or benchmarks is
  only checked, for its paths and flags. Any other program is an error, and so is a failure
  that no comment announces.
- `console` is commands after `$`, each followed by all that it prints. A line `...` skips any,
  and at the end of a line it skips the rest.
- `text` is an extract of what the block before it printed.
"""

import ast
import contextlib
import functools
import inspect
import io
import itertools
import re
import shlex
import tomllib
from pathlib import Path
from urllib.parse import unquote

import click
import jax
import numpy as np
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

import pacbayes_jax as pb
from pacbayes_jax.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FOLDERS = ("benchmarks/", "docs/", "examples/", "notebooks/", "tests/", ".ci/")
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
MARKDOWN = MarkdownIt().enable("table")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(text):
    tokens = MARKDOWN.parse(text)
    return [
        (token.info if token.type == "fence" else "sh", token.content)
        for token in tokens
        if token.type in ("fence", "code_block")
    ]


def spans(text):
    return [span for token in MARKDOWN.parse(text) for span in token.children or ()]


def resolve(name):
    first, *rest = name.split(".")
    return functools.reduce(getattr, rest, {"pb": pb, "jax": jax}[first])


def check_calls(code):
    for call in ast.walk(ast.parse(code)):
        if isinstance(call, ast.Call) and re.match(r"(pb|jax)\.", name := ast.unparse(call.func)):
            keywords = {keyword.arg: None for keyword in call.keywords}
            inspect.signature(resolve(name)).bind(*call.args, **keywords)


def check_extract(code):
    source = "".join(path.read_text("utf-8") for path in Path(pb.__file__).parent.rglob("*.py"))
    assert [line for line in code.splitlines() if line not in source] == []


# The Python that cannot run here, by a mark that it holds, with what is done instead.
NOT_RUN = {"jax.distributed.initialize(": check_calls, "@formula(": check_extract}


def run_python(code, names):
    for mark, check in NOT_RUN.items():
        if mark in code:
            check(code)
            return ""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        for node in ast.parse(code).body:
            if not isinstance(node, ast.Expr):
                exec(compile(ast.Module([node], []), "example", "exec"), names)
                continue
            value = eval(compile(ast.Expression(node.value), "example", "eval"), names)
            comment = code.splitlines()[node.end_lineno - 1].partition("  # ")[2]
            numbers = re.findall(r"\d+(?:\.\d+)?", comment)
            if numbers and isinstance(value, int | float | jax.Array) and np.ndim(value) == 0:
                assert any(f"{value:.{len(x.partition('.')[2])}f}" == x for x in numbers), value
    return printed.getvalue()


def words_of(line):
    words = shlex.split(line, comments=True)
    words = words[words[:1] == ["./run"] :]
    return ["pacbayes", *words[3:]] if words[:3] == ["python", "-m", "pacbayes_jax"] else words


def flags_of(command):
    parameters = command.get_params(click.Context(command))
    return {flag for parameter in parameters for flag in parameter.opts + parameter.secondary_opts}


def check_paths(words):
    paths = [word.partition("::")[0] for word in words if word.startswith(FOLDERS)]
    assert [path for path in paths if not any(ROOT.glob(path.rstrip("/")))] == []


def check_pacbayes(words):
    if words and words[0].islower() and not words[0].startswith("-"):
        known = flags_of(main.commands[words[0]])
        assert {word for word in words if word.startswith("--")} <= known


def check_script(words):
    scripts = [ROOT / word for word in words[:1] if word.startswith(FOLDERS)]
    for script in scripts:
        files = script.glob("*.py") if script.is_dir() else [script]
        source = "".join(path.read_text("utf-8") for path in files)
        assert [word for word in words if word.startswith("--") and f'"{word}"' not in source] == []


def check_pip(words):
    assert "pacbayes-jax" not in [word.replace("_", "-").partition("[")[0] for word in words], (
        "That name on an index is not this project. Install from a path."
    )
    for extras in re.findall(r"\.\[(.*?)\]", " ".join(words)):
        assert set(extras.split(",")) <= EXTRAS.keys()


CHECKS = {"pacbayes": check_pacbayes, "python": check_script, "pip": check_pip}
TOOLS = (".ci/run", ".ci/sanitize", "cd", "git", "mkdocs", "pytest")


def check_command(words):
    assert words[0] in (*CHECKS, *TOOLS), f"Nothing checks {words[0]!r}."
    check_paths(words)
    if words[0] in CHECKS:
        CHECKS[words[0]](words[1:])


def supply_tables(words):
    """A page may speak of the reader's own CSV. One stands in, with the columns that are named."""
    named = dict(itertools.pairwise(words))
    a, b = np.random.default_rng(0).normal(size=(2, 60))
    y = a if named.keys() & {"--clip", "--tolerance"} else np.where(a > 0, "yes", "no")
    others = {"--ignore": b, "--categorical": b > 0, "--groups": np.arange(60) // 2, "--score": a}
    others["--by"] = b > 0
    columns = {"a": a, "b": b} | {named[flag]: others[flag] for flag in others if flag in named}
    if words[1] == "audit":
        columns[named.get("--prediction", "prediction")] = y
    columns[named.get("--target", "y")] = y
    for word in words:
        if word.endswith(".csv") and word != named.get("--out") and not Path(word).exists():
            rows = [columns, *zip(*columns.values(), strict=True)]
            Path(word).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def run_command(line):
    """Returns what it printed, or None if it was only checked."""
    words = words_of(line)
    check_command(words)
    if words[0] != "pacbayes" or words[1] == "bench":
        return None
    supply_tables(words)
    done = CliRunner().invoke(main, words[1:], catch_exceptions=False)
    assert done.exit_code == line.endswith("# exits with status 1"), done.output
    return done.stdout


def check_shown(shown, printed):
    def pattern(line):
        if line.strip() == "...":
            return "(?:.*\n)*"
        return re.escape(line.removesuffix("...")) + (".*\n" if line.endswith("...") else "\n")

    lines = map(pattern, shown.splitlines())
    assert re.fullmatch("".join(lines), printed), f"Shown:\n{shown}\nPrinted:\n{printed}"


def run_page(text):
    names, printed = {}, ""
    for language, code in blocks(text):
        code = code.replace("\\\n", "")
        if language in ("python", "py"):
            printed = run_python(code, names)
        elif language == "sh":
            printed = "".join(run_command(x) or "" for x in code.splitlines() if words_of(x))
        elif language == "console":
            before, *steps = re.split(r"^\$ ", code, flags=re.M)
            assert not before, "A console block starts with a command."
            for step in steps:
                line, _, shown = step.partition("\n")
                printed = run_command(line) or ""
                check_shown(shown, printed)
        else:
            assert language == "text", f"Nothing checks a block of {language!r}."
            check_shown(f"...\n{code}...", printed)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@each_page
def test_examples(page, empty_folder):
    run_page(page.read_text("utf-8"))


@pytest.mark.parametrize(
    "text",
    [
        "```python\n1 / 8  # 0.14\n```",
        "```python\nprint(12)\n```\n```text\n1\n```",
        "```python\njax.distributed.initialize(hosts=8)\n```",
        "- In a list:\n\n  ```python\n  assert False\n  ```",
        "```console\n$ pacbayes bound seeger --risk 0.1 --kl 20 --n 1000\n0.18\n```",
        "```sh\npacbayes bound seeger\n```",
        "```sh\npip install '.[everything]'\n```",
        "```sh\nmake\n```",
        "    ./run python benchmarks/absent.py",
        "    ./run python tests/test_notebooks.py --absent",
        "```\nno language\n```",
    ],
)
def test_a_wrong_example_is_caught(text, empty_folder):
    with pytest.raises((AssertionError, TypeError)):
        run_page(text)


@each_page
def test_what_the_prose_names_exists(page):
    flags = set().union(*map(flags_of, [main, *main.commands.values()]))
    text = page.read_text("utf-8")
    for code in (span.content for span in spans(text) if span.type == "code_inline"):
        for name in re.findall(r"\bpb(?:\.\w+)+", code):
            resolve(name)
        if code.startswith(("./run ", *(f"{program} " for program in CHECKS))):
            check_command(words_of(code))
        elif code.startswith("--") and "benchmarks/" not in text:
            assert set(re.findall(r"--[\w-]+", code)) <= flags
        else:
            check_paths(code.split())


def anchors(page):
    tokens = MARKDOWN.parse(page.read_text("utf-8"))
    titles = [tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@each_page
def test_links_lead_somewhere(page):
    links = [s.attrs.get("href") or s.attrs.get("src") for s in spans(page.read_text("utf-8"))]
    for link in filter(None, links):
        if not link.startswith("http"):
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            assert target.exists()
            assert not anchor or anchor in anchors(target)
