"""Opening a model file of any kind."""

import copy
import hashlib
import itertools
import os
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np

from pacbayes_jax._errors import InputError, VerificationError
from pacbayes_jax._files import StrPath
from pacbayes_jax.architectures import Architecture, Custom
from pacbayes_jax.certificates import Certificate
from pacbayes_jax.models import container
from pacbayes_jax.models._audit import Audit
from pacbayes_jax.models._codec import decoded
from pacbayes_jax.models._face import Face
from pacbayes_jax.models._fingerprint import fingerprint
from pacbayes_jax.models._fitted import Fitted
from pacbayes_jax.models._format_1 import migrated
from pacbayes_jax.models._model import Model
from pacbayes_jax.models._network import Network
from pacbayes_jax.models._own import OwnModel
from pacbayes_jax.models._own_codec import NO_PARTS, OwnParts, certified_from
from pacbayes_jax.models._trace import Trace
from pacbayes_jax.models.container import Record

_FACES: dict[str, type[Face]] = {face._KIND: face for face in (Model, Audit, Network, OwnModel)}
# Each of these is imported only to open a file of its kind.
_APPLICATIONS = {
    "vote": "pacbayes_jax.votes:Vote",
    "policy": "pacbayes_jax.policies:Policy",
    "learned-prior": "pacbayes_jax.tasks:LearnedPrior",
    "ranker": "pacbayes_jax.ranking:Ranker",
    "adapted": "pacbayes_jax.domains:Adapted",
}


def load(
    path: StrPath,
    *,
    features: Callable[[Any], Any] | None = None,
    architecture: Architecture | None = None,
    risk: Any = None,
    theorem: Callable[..., Any] | None = None,
    like: Any = None,
    learner: Any = None,
) -> Any:
    """Opens a file from `save` or `--out`. No code in it is run.

    A file holds no code, so a function of your own must be given again. The bound covers only that
    very function, which `verify` can check and this cannot.

    Args:
        path: The file. One that has changed since it was saved is refused.
        features: The function that was given to `fit` as `features`, if any.
        architecture: For a custom network, `pb.networks.custom(apply_fn, params)` again. Only the
            structure and the shapes of `params` matter, since the file holds the weights.
        risk: For a model from `certify_model`, its risk, unless that is linear with one of the
            library's losses.
        theorem: Likewise, your own theorem.
        like: Likewise, a posterior of your own family, or over your own kind of pytree. Only its
            structure matters. If the prior's is different, pass a list of both.
        learner: For a model that was fitted with `learner=`, the fitted one that `model.learner`
            gave. Without it the model verifies, but cannot predict. For a vote of a scikit-learn
            ensemble's members, that fitted ensemble.
    """
    parts = OwnParts(risk, theorem, like)
    model, changed = open_model(path, features, architecture, parts, learner)
    if changed:
        raise VerificationError(
            f"In {os.fspath(path)!r}, these parts have changed since it was saved, so its "
            f"certificate is void: {', '.join(changed)}. Copy the file again."
        )
    return model


def open_model(
    path: StrPath,
    features: Any = None,
    architecture: Any = None,
    parts: OwnParts = NO_PARTS,
    learner: Any = None,
) -> tuple[Face, list[str]]:
    """Returns the model even if its file has changed, with the parts that have."""
    contents = container.read(path)
    model = _opened(path, contents, features, architecture, parts, learner)
    with open(path, "rb") as file:
        model._remember(path, hashlib.file_digest(file, "sha256").hexdigest())
    return model, contents.changed


def _opened(
    path: StrPath,
    contents: container.Contents,
    features: Any,
    architecture: Any,
    parts: OwnParts,
    learner: Any,
) -> Face:
    kind, version, record, _ = contents
    if kind not in _FACES and kind not in _APPLICATIONS:
        raise InputError(
            f"{os.fspath(path)!r} holds a {kind!r:.40}, which this release cannot open as a "
            f"model. Pass a file from model.save, or upgrade {container.FORMAT}."
        )
    is_own = kind == OwnModel._KIND
    of_fit = {"features": features, "architecture": architecture}
    unused = of_fit if is_own else parts._asdict()
    for name in (name for name, value in unused.items() if value is not None):
        source = "from" if is_own else "not from"
        raise InputError(f"This model is {source} pb.certify_model, and takes no {name}=. Drop it.")
    unused = of_fit if kind in _APPLICATIONS else {"learner": learner} if is_own else {}
    for name in (name for name, value in unused.items() if value is not None):
        raise InputError(f"This model takes no {name}=. Drop it.")
    try:
        if kind in _APPLICATIONS:
            return pkgutil.resolve_name(_APPLICATIONS[kind])._from_record(record, learner)
        if is_own:
            certificate = decoded(record["certificate"], Certificate)
            return OwnModel(certificate, certified_from(record, parts))
        record = migrated(kind, record) if version == 1 else record
        _restore_features(record["preprocessor"], features)
        _restore_architecture(record["route"], architecture)
        _restore_learner(record["route"], learner)
        certificate, fitted = decoded(record["certificate"], Certificate), decoded(record, Fitted)
        trace = record["trace"] and decoded(record["trace"], Trace)
        return _FACES[kind](certificate, fitted, trace, record["source"])
    except InputError:
        raise
    except container.MALFORMED as error:
        raise container.damaged(path, error) from None


def _restore_features(preprocessor: Record, features: Any) -> None:
    if preprocessor.get("function") and not callable(features):
        raise InputError(
            "This model was fitted with a function as features=, and a file holds no code. In "
            "Python, pass that same function: pb.load(path, features=function)."
        )
    if features is not None and not preprocessor.get("function"):
        raise InputError(
            "This model was fitted without a feature function. Drop features=; a custom network "
            "takes architecture=."
        )
    preprocessor["function"] = features


def _restore_learner(route: Record, learner: Any) -> None:
    if route["kind"] != "learner":
        if learner is not None:
            raise InputError("This model takes no learner=. Drop it.")
        return
    # The model must not change if the caller fits theirs again.
    fitted = route["estimator"]["fitted"] = copy.deepcopy(learner)
    if learner is not None and fingerprint(fitted) != route["estimator"]["fingerprint"]:
        raise InputError(
            "This is not the fitted learner that was certified: its settings or weights differ. "
            "Pass the one that model.learner gave, as pickle or joblib kept it, with the same "
            "versions of its libraries. One that was fitted again has no bound."
        )


def _restore_architecture(route: Record, architecture: Any) -> None:
    holder = route["tested"] if route["kind"] == "hold-out" else route
    stored = holder.get("body", {}).get("architecture", {})
    if stored.get("kind") != "custom":
        if architecture is not None:
            raise InputError("This file holds no custom network. Drop architecture=.")
        return
    if not isinstance(architecture, Custom):
        raise InputError(
            "This is a custom network, and a file holds no code. In Python, pass its function "
            "again: pb.load(path, architecture=pb.networks.custom(apply_fn, params))."
        )
    flat = architecture._flat
    ours, theirs = (
        [f"params{path} {np.shape(leaf)}" for path, leaf in zip(paths, leaves, strict=True)]
        for paths, leaves in ((flat.paths, flat.params), (stored["paths"], stored["params"]))
    )
    for given, saved in itertools.zip_longest(ours, theirs, fillvalue="nothing"):
        if given != saved:
            raise InputError(
                f"The architecture's weights differ in their order or shapes: it has {given:.200} "
                f"where the saved network has {saved:.200}. Build it as it was built for fitting."
            )
    stored["apply_fn"] = flat.apply_fn
