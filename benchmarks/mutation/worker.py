"""Runs the tests against each mutant inside one warm process. No file is changed."""

import __future__

import ast
import contextlib
import importlib
import resource
import signal
import sys
import time
from pathlib import Path

import pytest
from operators import mutants_of

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "pacbayes_jax"
MOST_BYTES = 8 * 2**30

_OF_CERTIFY = [
    f"certificates/test_{name}"
    for name in ("certify", "theorems", "monte_carlo", "hosts", "statements")
]
_OF_WORDING = ["certificates/test_wording", "certificates/test_audit_wording"]
# A module answers to the test file of its own name, unless it is listed here.
TESTS = {
    "proof._balls": ["bounds/test_balls", "proof/test_theorems"],
    "proof._factors": ["proof/test_divergences", "proof/test_margins"],
    "proof._divergences": ["proof/test_divergences", "proof/test_low_rank", "proof/test_process"],
    "proof._leaves": ["proof/test_scores", "proof/test_assumed_errors", "proof/test_low_rank"],
    "proof._losses": ["proof/test_losses", "proof/test_enclosures"],
    "proof._process": ["proof/test_process", "proof/test_sparse_scores"],
    "proof._scores": [
        "proof/test_scores",
        "proof/test_assumed_errors",
        "proof/test_process",
        "proof/test_sparse_scores",
    ],
    "proof._sequential": ["proof/test_sequential", "proof/test_assumed_errors"],
    "proof._theorems": ["proof/test_theorems", "proof/test_ties"],
    "proof._twins": [
        "proof/test_scores",
        "proof/test_divergences",
        "proof/test_margins",
        "proof/test_twins",
        "proof/test_low_rank",
    ],
    "certificates._certificate": _OF_WORDING,
    "certificates._figures": _OF_WORDING,
    "certificates._wording": _OF_WORDING,
    "certificates._certify": _OF_CERTIFY,
    "certificates._claim": _OF_CERTIFY,
    "certificates._own": ["certificates/test_own_parts"],
    "certificates._monte_carlo": ["certificates/test_monte_carlo", "networks/test_range"],
    "certificates._budget": [
        "certificates/test_budget",
        "certificates/test_monte_carlo",
        "proof/test_ties",
    ],
    "certificates._statement": ["certificates/test_issue", "certificates/test_holdout"],
    "certificates._terms": [
        "certificates/test_certify",
        "certificates/test_theorems",
        "certificates/test_monte_carlo",
        "certificates/test_issue",
    ],
    "certificates._reverse": ["bounds/test_reverse"],
    "certificates._text": ["certificates/test_wording"],
}
# Every survivor would wait for these. Leaving a test out can only add survivors.
TOO_SLOW = (
    "every_formula_at_its_edges",
    "near_the_prior_the_budget_holds",
    "a_shift_that_cancels",
    "an_ill_conditioned_prior",
    "well_within",
    "no_learner_beats_delta",
    "a_draw_has_the_posteriors_law",
)


def tests_of(module):
    names = TESTS.get(module, [module.replace("._", "/test_")])
    return [ROOT / "tests" / f"{name}.py" for name in names]


def tree_of(module):
    return ast.parse((PACKAGE / f"{module.replace('.', '/')}.py").read_text())


def work(jobs, pipe):
    """For each module in `jobs`, and each {mutant: likely killer}, sends back its killer."""
    sys.path.insert(0, str(ROOT))
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    files = sorted({str(path) for module in jobs for path in tests_of(module)})
    options = ["-o", "addopts=--import-mode=importlib", "--assert=plain", "-qqs", "--no-summary"]
    options += [
        f"-pno:{name}" for name in ("xdist", "cacheprovider", "logging", "hypothesispytest")
    ]
    options += ["-k", f"not ({' or '.join(TOO_SLOW)})"]
    pytest.main([*options, *files], plugins=[Trials(jobs, pipe)])


class OutOfTime(BaseException):
    """Not an Exception, so that nothing under test swallows it."""


class Trials:
    """A plugin that takes over pytest's loop."""

    def __init__(self, jobs, pipe):
        self.jobs, self.pipe, self.failure = jobs, pipe, None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        # Formatting a traceback would take longer than most tests.
        self.failure = self.failure or call.excinfo
        outcome = "skipped" if call.excinfo else "passed"
        return pytest.TestReport(item.nodeid, item.location, {}, outcome, ("", 0, ""), call.when)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        session.config.pluginmanager.unregister(name="terminalreporter")
        signal.signal(signal.SIGPROF, _interrupt)
        for module, hints in self.jobs.items():
            files = tests_of(module)
            self.try_module(module, hints, [item for item in session.items if item.path in files])
        self.pipe.send(("finished", None))
        return True

    def try_module(self, name, hints, items):
        module, tree = importlib.import_module(f"pacbayes_jax.{name}"), tree_of(name)
        # The control: swapping in unchanged code must fail no test.
        with swapped(module, tree.body):
            seconds, lines = self.survey(module, items)
        items, recent = sorted(items, key=seconds.get), []
        for mutant in mutants_of(name, tree):
            if mutant.name not in hints:
                continue
            self.pipe.send(("trying", mutant.name))
            near = [i for i in items if mutant.lines is None or lines[i].intersection(mutant.lines)]
            near.sort(key=lambda item: (item.nodeid != hints[mutant.name], item not in recent[-3:]))
            later = tree.body[tree.body.index(mutant.top) + 1 :]
            statements = [mutant.top, *(x for x in later if _depends_on(x, mutant.top))]
            try:
                with mutant.applied(), swapped(module, statements):
                    item = next((i for i in near if self.fails(i, 1 + 10 * seconds[i])), None)
                killer = item and ("timeout" if self.failure.type is OutOfTime else item.nodeid)
            except Exception:
                item, killer = None, "import"
            if item and item not in recent[-3:]:
                recent.append(item)
            self.pipe.send(("killer", killer))
        # A mutant that left something behind would have made the later ones look caught.
        self.survey(module, items)

    def survey(self, module, items):
        """Each test's processor time, and the lines of the module that it runs."""
        seconds, lines = {}, {}

        def trace(frame, event, _):
            if frame.f_globals is vars(module):
                lines[item].add(frame.f_lineno)
                return trace

        for item in items:
            _forget(module)
            lines[item], start = set(), time.process_time()
            sys.settrace(trace)
            failed = self.fails(item, 0)
            sys.settrace(None)
            if failed:
                print(f"{item.nodeid}: {self.failure.getrepr(style='short')}", flush=True)
                pytest.exit("failed")
            seconds[item] = time.process_time() - start
        return seconds, lines

    def fails(self, item, limit):
        self.failure = None
        signal.setitimer(signal.ITIMER_PROF, limit)
        try:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        return self.failure is not None


def _depends_on(statement, top):
    """Whether a later statement must run again for a change in `top` to reach it."""
    if isinstance(statement, ast.ClassDef):
        return getattr(top, "name", None) in map(ast.unparse, statement.bases)
    return isinstance(statement, ast.Assign | ast.AnnAssign)


@contextlib.contextmanager
def swapped(module, statements):
    """Runs the statements again in their module, and passes the results to all who import them."""
    program = ast.fix_missing_locations(ast.Module(statements, []))
    code = compile(program, module.__file__, "exec", __future__.annotations.compiler_flag)
    before, after = dict(vars(module)), dict(vars(module))
    try:
        exec(code, vars(module))
        after = dict(vars(module))
        _rebind(module, before, after)
        yield
    finally:
        vars(module).update(before)
        _rebind(module, after, before)


def _rebind(module, old, new):
    changed = [name for name in old.keys() & new.keys() if old[name] is not new[name]]
    for key, user in list(sys.modules.items()):
        if key.startswith(("pacbayes_jax", "tests.")):
            for name in changed:
                if name in vars(user) and vars(user)[name] is old[name]:
                    setattr(user, name, new[name])
    _forget(module)


def _forget(module):
    for value in vars(module).values():
        if hasattr(value, "cache_info"):
            value.cache_clear()


def _interrupt(*_):
    raise OutOfTime
