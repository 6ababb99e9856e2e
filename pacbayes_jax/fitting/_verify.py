"""`verify`: checks a certificate, and on request rebuilds what the check has to trust."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

from pacbayes_jax._errors import InputError
from pacbayes_jax.architectures import Architecture
from pacbayes_jax.fitting._rebuild import obstacle, rebuilt_differences
from pacbayes_jax.models import (
    Application,
    Face,
    Findings,
    OwnParts,
    Verification,
    check,
    failure,
    open_model,
)
from pacbayes_jax.models.container import MALFORMED

_REBUILT = (
    "Each predictor or prior, with its encoders and the constants of its theorem, was built again "
    "without the rows that score it, and came out the same."
)
_RETRAINED = "The posterior that the model was drawn from was trained again, and came out the same."
_OFFER = "To check that too, pass rebuild=True or --rebuild, which takes as long as fitting."


def verify(
    model: Any,
    X: Any,
    y: Any,
    *more: Any,
    groups: Any = None,
    sample_weight: Any = None,
    rebuild: bool = False,
    features: Callable[[Any], Any] | None = None,
    architecture: Architecture | None = None,
    augment: Callable[[Any, Any], Any] | None = None,
    risk: Any = None,
    theorem: Callable[..., Any] | None = None,
    like: Any = None,
    learner: Any = None,
) -> Verification:
    """Recomputes a certificate from its model and its rows, with no training.

    Args:
        model: A model, or the path of its file.
        X: The rows that it was fitted on, in the same order.
        y: Their targets.
        *more: For an application, any other data, in the order that its `fit` took them. So a
            policy takes `X, actions, rewards, propensities`.
        groups: Their groups, if it was fitted with any.
        sample_weight: Likewise, their weights. The model holds their cap.
        rebuild: Also build the prior again from the prior's rows alone. Without this, a file whose
            author let the prior see the scored rows would pass. An audit has no prior to build.
        features: With a path, as in `load`.
        architecture: Likewise.
        augment: For rebuilding a network, the `augment` that it was fitted with.
        risk: With a path, as in `load`.
        theorem: Likewise.
        like: Likewise.
        learner: Likewise.

    Raises:
        VerificationError: The certificate does not follow. The message says what differs.

    >>> import numpy as np, pacbayes_jax as pb
    >>> x = np.random.default_rng(0).normal(size=(100, 2))
    >>> print(str(verify(pb.fit(x, x[:, 0] > 0), x, x[:, 0] > 0))[:9])
    Verified.
    """
    changed: list[str] = []
    parts = OwnParts(risk, theorem, like)
    code = {"features": features, "architecture": architecture, "learner": learner}
    code |= parts._asdict()
    if isinstance(model, str | os.PathLike):
        model, changed = open_model(model, features, architecture, parts, learner)
    elif not isinstance(model, Face):
        raise InputError(
            f"model must come from fit or load, or be a file's path; got {type(model).__name__}."
        )
    elif name := next((name for name, value in code.items() if value is not None), None):
        raise InputError(f"{name}= goes with a file's path. Drop it: a model holds its own.")
    _check_data(model, more, groups, sample_weight)
    return verify_opened(model, changed, X, y, groups, rebuild, augment, sample_weight, more)


def _check_data(model: Face, more: Sequence[Any], groups: Any, sample_weight: Any) -> None:
    is_application = isinstance(model, Application)
    names = model._CASE.DATA if isinstance(model, Application) else ("X", "y")
    if 2 + len(more) != len(names):
        raise InputError(
            f"This model is verified on {len(names)} arrays, and got {2 + len(more)}. Call "
            f"pb.verify(model, {', '.join(names)}), and give any other argument by its name."
        )
    if is_application and not (groups is None and sample_weight is None):
        raise InputError("This model was certified without groups or weights. Leave them out.")


def verify_opened(
    model: Face,
    changed: list[str],
    X: Any,
    y: Any,
    groups: Any,
    rebuild: bool,
    augment: Any = None,
    sample_weight: Any = None,
    more: Sequence[Any] = (),
) -> Verification:
    if rebuild and (reason := obstacle(model, augment)):
        raise InputError(reason)
    differences = tuple(f"The file's {part} has changed since it was saved." for part in changed)
    try:
        findings = check(model, X, y, groups, sample_weight, more)
        if rebuild and not findings.differences:
            findings = dataclasses.replace(
                findings,
                differences=tuple(rebuilt_differences(model, X, y, groups, augment, sample_weight)),
                checked=(
                    *findings.checked,
                    _REBUILT,
                    *[_RETRAINED] * model._fitted.route.is_one_draw,
                ),
                unless_rebuilt=(),
            )
    except MALFORMED as error:
        findings = Findings((f"The proof cannot be repeated: {str(error).rstrip('.')}.",))
    if differences or findings.differences:
        raise failure(differences + findings.differences)
    offer = obstacle(model, None) or _OFFER
    trusted = (*(f"{sentence} {offer}" for sentence in findings.unless_rebuilt), *findings.trusted)
    return Verification(model.certificate, findings.checked, trusted, model)
