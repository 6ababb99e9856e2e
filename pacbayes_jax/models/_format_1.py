"""The migration of a format 1 file's record to today's layout.

Everything here describes files that exist, so nothing in it may follow a change made elsewhere.
"""

import math
import re
from typing import Any

from pacbayes_jax.features import Precision
from pacbayes_jax.models.container import Record

# How each of format 1's assumptions began, and its code.
_ASSUMPTIONS = {
    "The rows are independent draws": "independent-rows",
    "The groups are independent draws": "independent-groups",
    "Nothing was scaled, selected or filtered": "untouched-rows",
    "The model was built and chosen without": "model-saw-nothing",
    "The architecture, the settings and any scaling": "fixed-architecture",
    "The caller's feature map treats": "own-feature-map",
    "The caller's transformer treats": "own-transformer",
    "The model answers each row by itself": "own-model",
    "The model runs in JAX": "drawn-in-jax",
    "The network runs in JAX": "runs-in-jax",
    "The probability is over the rows and over": "one-draw",
    "This is the only run that counts": "one-run",
}
# Every other sentence, and the first pattern that fits it whole. A group is an argument.
_PATTERNS = {
    r"Read off the data, but taken as known in advance: (?P<what>.*)\.": "read-off",
    r"(?P<first>which .*|the kind .*), (?P<then>.*)": "list",
    r"which columns are numbers": "column-types",
    r"the kind of task": "task",
    r"the list of classes": "classes",
    r"stage (?P<number>\d+): (?P<of>.*)": "stage",
    r"Monte Carlo: (?P<draws>[\d,]+) draws, (?P<passes>[\d,]+) for each row": "monte-carlo",
    r"Monte Carlo: three frequencies, from (?P<draws>[\d,]+) pairs of draws": "monte-carlo-pairs",
    r"(?P<method>.*): kept": "kept",
    r"(?P<method>.*): tried": "tried",
    r"(?P<of>.*): (?P<part>.*)": "part",
    r"(?P<of>.*), for the prior that was kept": "kept-prior",
    r"(?P<of>.*), shared by every prior on the variance grid": "shared-by-grid",
    r"the theorem (?P<name>\w+)": "theorem",
    r"other candidate prior (?P<number>\d+) of (?P<count>\d+)": "other-prior",
    r"class (?P<number>\d+) of (?P<count>\d+)": "class",
    r"the miss rate": "miss-rate",
    r"the false alarms": "false-alarms",
    r"the mean, by its margin": "margin",
    r"one draw from the posterior": "draw",
    r"the mean, by how often two draws both err": "tandem",
    r"the mean, by how often two draws disagree": "c-bound",
}
_CLASSES_READ = "The classes were read off the data, and are taken as known in advance."
_LONGEST = 500  # characters; no sentence of format 1 came near it


def migrated(kind: str, old: Record) -> Record:
    """Returns the record that today's format would hold for the same model."""
    new = {"table": _table, "audit": _audit, "network": _network}[kind](old)
    new["options"]["format"] = 1
    certificate = old["certificate"]
    coded = {
        "_loss": new["target"]["loss"],
        "assumptions": [_phrase(text) for text in certificate["assumptions"]],
        "ledger": [line | {"purpose": _phrase(line["purpose"])} for line in certificate["ledger"]],
    }
    return new | {
        "certificate": certificate | coded,
        "trace": old.get("trace"),
        "source": old["source"],
    }


def _phrase(text: str) -> Record:
    if text == _CLASSES_READ:
        return {"code": "read-off", "what": {"code": "classes"}}
    for start, code in _ASSUMPTIONS.items():
        if text.startswith(start):
            return {"code": code}
    for pattern, code in _PATTERNS.items():
        if len(text) < _LONGEST and (found := re.fullmatch(pattern, text)):
            return {"code": code} | {k: _argument(k, v) for k, v in found.groupdict().items()}
    return {"code": "text", "text": text}


def _argument(name: str, text: str) -> Any:
    if name in ("number", "count", "draws", "passes"):
        return int(text.replace(",", ""))
    return text if name == "name" else _phrase(text)


def _target(old: Record) -> Record:
    if "labels" in old:
        loss = {"name": "balanced" if old["balanced"] else "zero-one"}
        return {
            "kind": "classes",
            "labels": old["labels"],
            "loss": loss,
            "merged": False,
            "folded": False,
        }
    loss = {"name": old["loss"], "limit": old["limit"]}
    return {"kind": "numbers", "loss": loss, "offset": old["offset"]}


def _declared(target: Record, is_declared: bool) -> Record:
    """Returns the options that say how much of an audit's or a network's task was read off."""
    return {
        "loss": target["loss"],
        "schema": {"classes": target.get("labels") if is_declared else None},
    }


def _table(old: Record) -> Record:
    columns, target, constants = old["columns"], _target(old["target"]), old["constants"]
    route = {"kind": old["route"], **constants}
    if old["route"] == "sequential":
        route["stages"] = old["predictor"]
    elif old["route"] == "hold-out":
        route["tested"] = {"kind": "linear", **old["predictor"]}
    elif old["route"] == "threshold":
        positive = constants["positive"]
        route["classifier"] = {"linear": old["predictor"], "positive": positive, **old["posterior"]}
        label = target["labels"][positive]
        target["loss"] = {"name": "miss-rate", "limit": constants["miss_rate"], "positive": label}
    else:
        posterior = old["posterior"]
        compared = {
            "holdout_predictor": old["rival"],
            "holdout_unscored": constants["rival_unscored"],
        }
        route["prior"] = old["prior"] | constants | compared
        route |= {"posterior": posterior, "method": posterior["way"]}
        route |= {"chosen": posterior["chosen"], "drawn": posterior["drawn"]}

    # Its columns were not rounded, and their types were not recorded.
    precision, drift = None, columns["familiar"]
    if drift and not columns["function"]:
        categorical = set(columns["categorical"])
        numeric = [name for name in columns["names"] if name not in categorical]
        has_ties = old["route"] == "threshold"
        precision = vars(Precision.guessed(numeric, drift["centre"], drift["scale"], has_ties))
    return {
        "options": dict(old["options"]),
        "preprocessor": {
            "kind": "table",
            **columns,
            "layout": columns,
            "drift": drift,
            "precision": precision,
        },
        "target": target,
        "route": route,
        "digests": old["data"],
    }


def _audit(old: Record) -> Record:
    options, target = old["options"], _target(old["target"])
    return {
        "options": options | _declared(target, options["declared"]),
        "preprocessor": {"kind": "answers"},
        "target": target,
        "route": {"kind": "hold-out", "tested": {"kind": "external"}, "unscored": 0},
        "digests": old["data"],
    }


def _network(old: Record) -> Record:
    plan, shape, starts = old["plan"], old["rows"]["shape"], old["route"]["starts"]
    target = _target({"labels": old["rows"]["labels"], "balanced": False})
    body = {"architecture": {"kind": "layers", **old["architecture"]}, "fixed": old["fixed"]}
    if gaussians := old["gaussians"]:
        route = {"kind": "network", **old["route"], "body": body, "gaussians": gaussians}
        route |= {"drawn": old["weights"], "passes": plan["passes"]}
        head = gaussians[0]["mean"]
        route["schedule"] = _schedule(head, head[0]["w"].shape[:1] if old["fixed"] else shape)
    else:
        tested = {"kind": "network", "body": body, "weights": old["weights"]}
        route = {"kind": "hold-out", "tested": tested, "unscored": starts[0]}
    rows = starts[-1] + old["certificate"]["n"]
    return {
        "options": plan | _declared(target, plan["declared"]),
        "preprocessor": {"kind": "array", "shape": shape},
        "target": target | {"merged": True},
        "route": route,
        # One digest covered the rows and their labels together.
        "digests": {
            "rows": rows,
            "columns": {"X and y": old["data"]},
            "target": "",
            "groups": None,
        },
    }


def _schedule(layers: list[Record], shape: list[int]) -> Record:
    """Returns the schedule of draws, which format 1 worked out from the network's size."""
    numbers = math.prod(shape) // 8
    for i, layer in enumerate(layers):
        w, b = layer["w"], layer["b"]
        pixels = math.prod(shape[:2]) // 4**i
        numbers += w.size + pixels * (w[..., 0].size + b.size) if w.ndim == 4 else b.size
    return {"rows": min(max(2**22 // numbers, 1), 1024), "passes": 32}
