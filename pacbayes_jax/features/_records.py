"""Feature maps and the intake as a model file holds them: each record's fields, and its kind."""

from collections.abc import Callable, Mapping
from typing import Any

import cattrs

from pacbayes_jax._errors import InputError
from pacbayes_jax.features._encoders import Hasher, Standardiser
from pacbayes_jax.features._familiar import Familiar
from pacbayes_jax.features._intake import Intake
from pacbayes_jax.features._maps import Features, Linear, Power, Radial, Stumps
from pacbayes_jax.tables._reading import Reading
from pacbayes_jax.tables._table import Layout

_KINDS: dict[str, Any] = {
    "standardiser": Standardiser,
    "hasher": Hasher,
    "linear": Linear,
    "power": Power,
    "stumps": Stumps,
    "radial": Radial,
}
_MARKS = Mapping[str, str]
# As pairs, because a model file takes the mapping {"$array": text} for an array.
_READING = cattrs.Converter()
_READING.register_unstructure_hook_func(lambda kind: kind == _MARKS, lambda marks: [*marks.items()])
_READING.register_structure_hook_func(lambda kind: kind == _MARKS, lambda pairs, _: dict(pairs))


def features_record(features: Features) -> dict[str, Any]:
    return {"encoder": _record(features.encoder), "maps": [_record(f) for f in features.maps]}


def features_from(record: dict[str, Any]) -> Features:
    return Features(_built(record["encoder"]), tuple(map(_built, record["maps"])))


def _record(part: Any) -> dict[str, Any]:
    record = {"kind": next(kind for kind, cls in _KINDS.items() if type(part) is cls), **vars(part)}
    if isinstance(part, Radial):
        record["inner"] = _record(part.inner)
    if isinstance(part, Standardiser):
        record["vocabularies"] = [list(vocabulary) for vocabulary in part.vocabularies]
    return record


def _built(record: dict[str, Any]) -> Any:
    fields = dict(record)
    cls = _KINDS[fields.pop("kind")]
    if cls is Radial:
        fields["inner"] = _built(fields["inner"])
    if cls is Standardiser:
        fields["vocabularies"] = tuple(
            {cell: code for code, cell in enumerate(cells)} for cells in fields["vocabularies"]
        )
    return cls(**fields)


def intake_record(intake: Intake) -> dict[str, Any]:
    return vars(intake.layout) | {
        "reading": intake.layout.reading and _READING.unstructure(intake.layout.reading),
        "function": intake.function is not None,
        "inputs": intake.inputs,
        "image": intake.image,
        "familiar": intake.familiar and vars(intake.familiar),
    }


def intake_from(record: dict[str, Any], function: Callable[[Any], Any] | None) -> Intake:
    if record["function"] and not callable(function):
        raise InputError(
            "This model was fitted with a function as features=, and a file holds no code. In "
            "Python, pass that same function: pb.load(path, features=function)."
        )
    if function is not None and not record["function"]:
        raise InputError("This model was fitted without a function of its own. Drop features=.")
    inputs, image = (record[name] and tuple(record[name]) for name in ("inputs", "image"))
    lists = {name: tuple(record[name]) for name in ("names", "categorical", "dates")}
    familiar = record["familiar"] and Familiar(**record["familiar"])
    reading = _READING.structure(record["reading"], Reading) if record.get("reading") else None
    layout = Layout(**lists, named=record["named"], reading=reading)
    return Intake(function, inputs, layout, image, familiar)
