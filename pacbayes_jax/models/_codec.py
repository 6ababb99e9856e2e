"""Between a model's parts and the records of a file. cattrs does the work, from annotations.

So the names of those dataclasses' fields are the file format, together with the kinds below.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_args, get_origin

import jax
import numpy as np

from pacbayes_jax import features, losses
from pacbayes_jax._errors import InputError
from pacbayes_jax._phrases import Phrase, coded, worded
from pacbayes_jax.architectures import Architecture, Custom, Layers
from pacbayes_jax.certificates import Certificate, loss_fields
from pacbayes_jax.gaussians import Gaussian, family_named
from pacbayes_jax.losses import Loss
from pacbayes_jax.models.container import Record
from pacbayes_jax.predictors import (
    Estimator,
    External,
    FixedNetwork,
    FixedPredictor,
    LinearPredictor,
)
from pacbayes_jax.routes import (
    AuditRoute,
    GaussianRoute,
    Holdout,
    LearnerRoute,
    NetworkRoute,
    ProcessRoute,
    Route,
    Sequential,
    Threshold,
)

T = TypeVar("T")
_FUNCTION: Any = Callable  # a file holds only the fact that there was one

# For each annotation that admits several classes, the name under which a file holds each.
_KINDS: dict[Any, dict[str, type]] = {
    features.Preprocessor: {
        "table": features.TablePreprocessor,
        "sparse": features.SparsePreprocessor,
        "array": features.ArrayPreprocessor,
        "answers": features.AnswersPreprocessor,
        "raw": features.RawPreprocessor,
        "given": features.GivenPreprocessor,
    },
    features.Encoder: {
        "standardiser": features.Standardiser,
        "hasher": features.Hasher,
        "vocabulary": features.Vocabulary,
        "folder": features.Folder,
    },
    features.Map: {
        "linear": features.Linear,
        "power": features.Power,
        "stumps": features.Stumps,
        "radial": features.Radial,
    },
    features.Target: {"classes": features.Classes, "numbers": features.Numbers},
    Architecture: {"layers": Layers, "custom": Custom},
    FixedPredictor: {"linear": LinearPredictor, "network": FixedNetwork, "external": External},
    Route: {
        "sequential": Sequential,
        "hold-out": Holdout,
        "audit": AuditRoute,
        "learner": LearnerRoute,
        "threshold": Threshold,
        "gaussian": GaussianRoute,
        "process": ProcessRoute,
        "network": NetworkRoute,
    },
}
# The losses that `Loss(name)` does not build.
_UNNAMED_LOSSES: dict[str, Any] = {"custom": losses.Custom} | {
    loss.name: type(loss)
    for loss in (losses.BOUNDED, losses.SHORTFALL, losses.MISRANKING, losses.TARGET_ERROR)
}


def encoded(value: Any) -> Any:
    """Returns the record of a model's part: plain values and arrays, in lists and dicts."""
    return _converter().unstructure(value)


def decoded(record: Any, cls: type[T]) -> T:
    return _converter().structure(record, cls)


@functools.cache
def _converter() -> Any:
    import cattrs  # only saving and loading need it
    from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn

    # Arrays, and functions that `load` has put back, pass through as they are.
    c = cattrs.Converter(
        detailed_validation=False, structure_fallback_factory=lambda _: lambda value, _: value
    )

    def hooks(matches: Callable[[Any], bool], encode: Any, decode: Any) -> None:
        c.register_unstructure_hook_factory(matches, lambda t: lambda value: encode(value, t))
        c.register_structure_hook_func(matches, decode)

    hooks(
        lambda t: t in _KINDS,
        lambda value, t: {"kind": _kind(value, _KINDS[t])} | c.unstructure(value),
        lambda record, t: c.structure(record, _KINDS[t][record["kind"]]),
    )
    # As pairs, because a label need not be text, and a column may have any name.
    hooks(
        lambda t: get_origin(t) is Mapping,
        lambda value, t: [[key, c.unstructure(x, get_args(t)[1])] for key, x in value.items()],
        lambda pairs, t: {key: c.structure(x, get_args(t)[1]) for key, x in dict(pairs).items()},
    )
    c.register_unstructure_hook_func(lambda t: get_origin(t) is _FUNCTION, lambda _: True)
    c.register_unstructure_hook(Loss, _loss_record)
    c.register_structure_hook(Loss, lambda record, _: _loss(record))
    c.register_unstructure_hook(Phrase, coded)
    c.register_structure_hook(Phrase, lambda record, _: worded(record))
    c.register_unstructure_hook(Gaussian, _gaussian_record)
    c.register_structure_hook(Gaussian, _gaussian)
    c.register_unstructure_hook(
        features.Classes,
        lambda one: vars(one) | {"labels": _labels(one), "loss": c.unstructure(one.loss)},
    )
    c.register_structure_hook(
        features.Classes,
        lambda r, _: dataclasses.replace(
            features.Classes.of(r["labels"], _loss(r["loss"]), r["merged"]), folded=r["folded"]
        ),
    )

    omitted: Any = {"fitted": cattrs.override(omit=True)}
    c.register_unstructure_hook(Estimator, make_dict_unstructure_fn(Estimator, c, **omitted))

    # A file holds the loss itself, and not the words for it.
    words: Any = dict.fromkeys(("loss", "quantity", "max_loss"), cattrs.override(omit=True))
    c.register_unstructure_hook(Certificate, make_dict_unstructure_fn(Certificate, c, **words))
    plain = make_dict_structure_fn(Certificate, c)
    c.register_structure_hook(
        Certificate,
        lambda r, t: plain(
            r | loss_fields(_loss(r["_loss"]), r.get("max_weight")) | {"_loss": r["_loss"]}, t
        ),
    )
    return c


def _kind(value: Any, kinds: Mapping[str, type]) -> str:
    return next(name for name, cls in kinds.items() if type(value) is cls)


def _loss_record(loss: Loss) -> Record:
    """Returns the settings, but no function. JSON has no infinity, so that clip is text."""
    record = {name: value for name, value in vars(loss).items() if name != "function"}
    return record | {"limit": "inf" if loss.limit == math.inf else loss.limit}


def _loss(record: Record) -> Loss:
    limit = record.get("limit")  # format 1 left it out where there was none
    cls = _UNNAMED_LOSSES.get(record["name"], Loss)
    return cls(**record | {"limit": math.inf if limit == "inf" else limit})


def _labels(classes: features.Classes) -> list[Any]:
    labels = [x.item() if isinstance(x, np.generic) else x for x in classes.labels]
    for label in labels:
        if type(label) not in (str, int, float, bool):
            raise InputError(
                f"A file holds labels that are text, numbers or booleans, not {label!r:.40}. "
                "Convert the target to text, and fit again."
            )
    return labels


def _gaussian_record(gaussian: Gaussian) -> Record:
    """Returns the leaves, which define it. The mean's tree may be made of lists and dicts."""
    return {"family": gaussian._NAME} | jax.tree.map(np.asarray, vars(gaussian))


def _gaussian(record: Record, _: type) -> Gaussian:
    """Returns the Gaussian with its leaves in NumPy, because JAX would round float64 ones."""
    cls = family_named(record["family"])
    return cls._of(*(record[field.name] for field in dataclasses.fields(cls)))
