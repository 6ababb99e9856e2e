"""Every small change to a module's syntax tree, each under a name that outlives line numbers."""

import ast
import collections
import contextlib
import copy
import dataclasses
import re


def both_ways(*pairs):
    return {a: b for pair in pairs for a, b in (pair, pair[::-1])}


OPERATORS = both_ways(
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Div),
    (ast.BitAnd, ast.BitOr),
    (ast.LShift, ast.RShift),
    (ast.And, ast.Or),
) | {ast.FloorDiv: ast.Mult, ast.Mod: ast.FloorDiv, ast.Pow: ast.Mult}
NEGATIONS = both_ways(
    (ast.Lt, ast.GtE),
    (ast.Gt, ast.LtE),
    (ast.Eq, ast.NotEq),
    (ast.In, ast.NotIn),
    (ast.Is, ast.IsNot),
)
BOUNDARIES = both_ways((ast.Lt, ast.LtE), (ast.Gt, ast.GtE))
FUNCTIONS = both_ways(
    ("min", "max"),
    ("minimum", "maximum"),
    ("argmin", "argmax"),
    ("ceil", "floor"),
    ("upper", "lower"),
    ("any", "all"),
) | {"expm1": "exp", "log1p": "log", "abs_upper": "abs_lower", "round_up": "float"}
WORDS = both_ways(("ROUND_CEILING", "ROUND_FLOOR"), ("left", "right"))
# One replaces the other only where the function has already named it.
VARIABLES = (
    ("low", "high"),
    ("left", "right"),
    ("near", "far"),
    ("ours", "theirs"),
    ("posterior", "prior"),
    ("std", "std_error"),
    ("delta", "left"),
    ("delta", "share"),
    ("delta", "delta_mc"),
    ("budget", "left"),
    ("budget", "drawing"),
    ("bound", "risk"),
    ("upper", "mean"),
)
# A call of one of these is replaced by its first operand; for a choice, by the second too.
CHOICES = {"min", "max", "minimum", "maximum", "union", "hypot"}
WRAPPERS = CHOICES | {
    *("abs", "sqrt", "exp", "log", "clip", "ceil", "floor", "tril", "sort", "transpose"),
    *("nextafter", "upper", "lower", "_unit", "rounded_up", "_rounded", "fresh_key"),
    *("fold_in", "_part", "grid_share", "shared_by", "for_theorem"),
    *("check_delta", "check_hosts", "printable"),
}
CHECKS = {"check_count", "check_number", "check_fraction", "as_numbers"}  # of (name, value)
UNMUTATED_FIELDS = {"annotation", "returns", "decorator_list", "format_spec"}
UNMUTATED_KEYWORDS = {"strict", "copy", "example"}
_TOKEN = r"\d[\d.]*(?:e[+-]\d+)?|\w+|[<>=!*/]+|."


@dataclasses.dataclass
class Mutant:
    """`new` in the place of `old`, within the top-level statement `top`."""

    top: ast.stmt
    parent: ast.AST
    old: ast.AST
    new: ast.AST
    lines: range | None  # a test must run one of these to notice. None: it acts on import
    name: str = ""

    @contextlib.contextmanager
    def applied(self):
        _replace(self.parent, self.old, self.new)
        try:
            yield
        finally:
            _replace(self.parent, self.new, self.old)


def mutants_of(module, tree):
    found, names, programs = [], collections.Counter(), set()
    for top in tree.body:
        for *above, node in _paths([top]):
            function = next((x for x in above if isinstance(x, ast.FunctionDef)), None)
            for new in _changes(node, above[-1], function) if above else ():
                shown = _shown([*above, node])
                runs_later = function and not any(isinstance(x, ast.arguments) for x in above)
                lines = range(shown.lineno, shown.end_lineno + 1) if runs_later else None
                mutant = Mutant(top, above[-1], node, ast.copy_location(new, node), lines)
                with mutant.applied():
                    after = ast.unparse(new if shown is node else shown)
                if (id(shown), after) in programs:
                    continue
                programs.add((id(shown), after))
                name = f"{module}.{_scope(above)}: {_description(mutant, shown, after)}"
                names[name] += 1
                mutant.name = name + f" #{names[name]}" * (names[name] > 1)
                found.append(mutant)
    return found


def _paths(path):
    """The path to each node, but for messages and annotations."""
    node = path[-1]
    if isinstance(node, ast.Raise) or getattr(node, "arg", None) in UNMUTATED_KEYWORDS:
        return
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    yield path
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and field not in UNMUTATED_FIELDS:
                yield from _paths([*path, child])


def _changes(node, parent, function):
    match node:
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            yield _with(node, op=OPERATORS[type(op)]())
            yield left
            if isinstance(op, ast.Add | ast.Mult | ast.BitAnd | ast.BitOr):
                yield right
        case ast.BoolOp(op, values):
            yield _with(node, op=OPERATORS[type(op)]())
            for value in values:
                rest = [other for other in values if other is not value]
                yield _with(node, values=rest) if rest[1:] else rest[0]
        case ast.UnaryOp(_, operand):
            yield operand
        case ast.Compare(_, ops):
            for table in (NEGATIONS, BOUNDARIES):
                for i, op in enumerate(ops):
                    if type(op) in table:
                        yield _with(node, ops=[*ops[:i], table[type(op)](), *ops[i + 1 :]])
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value)):
            yield from map(ast.Constant, (value - 1, value + 1) if value else (1,))
        case ast.Constant(float(value)):
            yield from map(ast.Constant, (value / 2, value * 2) if value else (1.0,))
        case ast.Constant(str(word)) if word in WORDS:
            yield ast.Constant(WORDS[word])
        case ast.Name(name, ast.Load()):
            earlier = (
                x for x in ast.walk(function or node) if getattr(x, "lineno", 0) < node.lineno
            )
            used = {getattr(x, "id", None) or getattr(x, "arg", None) for x in earlier}
            others = [b for pair in VARIABLES for a, b in (pair, pair[::-1]) if a == name]
            yield from (_with(node, id=other) for other in others if other in used)
            if name in WORDS and name.isupper():
                yield ast.Constant(WORDS[name])
        case ast.Tuple(items, ast.Load()) | ast.List(items, ast.Load()) if not _unpacked(parent):
            for item in items:
                yield _with(node, elts=[other for other in items if other is not item])
        case ast.Call():
            yield from _call_changes(node)
        case ast.IfExp(_, body, orelse):
            yield from (body, orelse)
        case ast.If():
            yield from (_with(node, test=ast.Constant(value)) for value in (False, True))
        case ast.AugAssign(target, op, value):
            yield _with(node, op=OPERATORS[type(op)]())
            yield ast.Assign([target], value)
            yield ast.Pass()
        case ast.Expr(ast.Call() | ast.Yield() | ast.YieldFrom()) | ast.Assign([ast.Subscript()]):
            yield ast.Pass()


def _call_changes(call):
    field = "attr" if isinstance(call.func, ast.Attribute) else "id"
    name, owner = getattr(call.func, field, None), getattr(call.func, "value", None)
    is_method = owner and ast.unparse(owner) not in ("np", "math", "jax.random")
    operands = [owner] * bool(is_method) + call.args
    if name in FUNCTIONS:
        yield _with(call, func=_with(call.func, **{field: FUNCTIONS[name]}))
    if name == "fsum":
        yield _with(call, func=ast.Name("sum", ast.Load()))
    if name in WRAPPERS and (name not in CHOICES or len(operands) == 2):
        yield from operands[: 1 + (name in CHOICES)]
    if name in CHECKS:
        yield call.args[1]
    if name == "where":
        yield from call.args[1:]


def _unpacked(parent):
    """Whether a shorter tuple here could only raise, and so would tell nothing about the tests."""
    match parent:
        case ast.Assign([ast.Tuple()]) | ast.Return() | ast.Yield() | ast.Subscript() | ast.IfExp():
            return True
    return False


def _with(node, **fields):
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _replace(parent, old, new):
    for field, value in ast.iter_fields(parent):
        if value is old:
            setattr(parent, field, new)
        elif isinstance(value, list):
            value[:] = [new if item is old else item for item in value]


def _shown(path):
    """The simple statement around a node, or else the outermost expression."""
    for node in path:
        if isinstance(node, ast.expr) or (
            isinstance(node, ast.stmt) and "body" not in node._fields
        ):
            return node
    return path[-1]


def _scope(above):
    names = [x.name for x in above if isinstance(x, ast.FunctionDef | ast.ClassDef)]
    return ".".join(names) or ast.unparse(above[0]).split()[0].strip(":,")


def _description(mutant, shown, after):
    """As in `values.size + «2 → 1») * U`."""
    old, new = (re.findall(_TOKEN, x.partition("\n")[0]) for x in (ast.unparse(shown), after))
    changed = [i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b]
    if len(old) == len(new) and len(changed) == 1:
        (i,) = changed
        left, was, now, right = "".join(old[:i]), old[i], new[i], "".join(old[i + 1 :])
    else:
        with dataclasses.replace(mutant, new=ast.Name("§")).applied():
            left, _, right = ("§" if shown is mutant.old else ast.unparse(shown)).partition("§")
        was, now = (ast.unparse(x).partition("\n")[0] for x in (mutant.old, mutant.new))
    was, now = (x if len(x) < 44 else f"{x[:21]}…{x[-21:]}" for x in (was, now))
    return f"{left[-20:]}«{was} → {now}»{right[:12]}".strip()
