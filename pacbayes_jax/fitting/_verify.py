"""`verify`: checks a certificate, and on request rebuilds what the check has to trust."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from pacbayes_jax._errors import InputError
from pacbayes_jax.fitting._fit import make_job
from pacbayes_jax.fitting._gaussian import learned_prior, standard_prior
from pacbayes_jax.fitting._intake import settle
from pacbayes_jax.fitting._plan import builder_for
from pacbayes_jax.fitting._task import read_task
from pacbayes_jax.fitting._threads import threads_for
from pacbayes_jax.models import Model, Verification
from pacbayes_jax.models._file import MALFORMED
from pacbayes_jax.models._load import open_model
from pacbayes_jax.models._records import target_record
from pacbayes_jax.models._saved import Saved
from pacbayes_jax.models._targets import as_groups, as_target
from pacbayes_jax.models._verify import Findings, failure
from pacbayes_jax.models.routes._gaussian import Posterior

_REBUILT = (
    "Each predictor or prior, with its encoders and the constants of its theorem, was built again "
    "without the rows that score it, and came out the same."
)
_RETRAINED = "The posterior that the model was drawn from was trained again, and came out the same."
_OFFER = "To check that too, pass rebuild=True or --rebuild, which takes as long as fitting."
_TOLERANCE = 1e-5  # relative, because another BLAS solves to other digits
# These are plain sums, and 1e-5 of a timestamp's mean would be hours.
_SUMMED, _NEVER_SOLVED = 1e-10, ("centre", "scale", "limit")


def verify(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    rebuild: bool = False,
    features: Callable[[Any], Any] | None = None,
) -> Verification:
    """Recomputes a certificate from its model and its rows, with no training.

    Args:
        model: A model, or the path of its file.
        X: The rows that it was fitted on, in the same order.
        y: Their targets.
        groups: Their groups, if it was fitted with any.
        rebuild: Also build the prior again from the prior's rows alone. Without this, a file whose
            author let the prior see the scored rows would pass. A network or an audit is refused.
        features: With a path, as in `load`.

    Raises:
        VerificationError: The certificate does not follow. The message says what differs.

    >>> import pacbayes_jax as pb
    >>> x = np.random.default_rng(0).normal(size=(100, 2))
    >>> print(str(verify(pb.fit(x, x[:, 0] > 0), x, x[:, 0] > 0))[:9])
    Verified.
    """
    if isinstance(model, str | os.PathLike):
        return verify_opened(*open_model(model, features), X, y, groups, rebuild)
    if not isinstance(model, Saved):
        raise InputError(
            f"model must come from fit or load, or be a file's path; got {type(model).__name__}."
        )
    if features is not None:
        raise InputError("features= goes with a file's path. Drop it: a model holds its own.")
    return verify_opened(model, [], X, y, groups, rebuild)


def verify_opened(
    model: Saved, changed: list[str], X: Any, y: Any, groups: Any, rebuild: bool
) -> Verification:
    if rebuild and not isinstance(model, Model):
        raise InputError(
            "Rebuilding covers only a model from pb.fit, and not a network or an audit. Verify "
            "this one without it; what that takes on trust is then listed."
        )
    differences = tuple(f"The file's {part} has changed since it was saved." for part in changed)
    try:
        findings = model._check(X, y, groups)
        if rebuild and isinstance(model, Model) and not findings.differences:
            findings = dataclasses.replace(
                findings,
                differences=tuple(_rebuilt_differences(model, X, y, groups)),
                checked=(*findings.checked, _REBUILT, *[_RETRAINED] * model._fitted.is_one_draw),
                unless_rebuilt=(),
            )
    except MALFORMED as error:
        findings = Findings((f"The proof cannot be repeated: {str(error).rstrip('.')}.",))
    if differences or findings.differences:
        raise failure(differences + findings.differences)
    offer = f" {_OFFER}" if isinstance(model, Model) else ""
    trusted = (*(sentence + offer for sentence in findings.unless_rebuilt), *findings.trusted)
    return Verification(model.certificate, findings.checked, trusted)


def _rebuilt_differences(model: Model, X: Any, y: Any, groups: Any) -> Iterator[str]:
    fitted = model._fitted
    table = fitted.intake.read(X)
    codes = as_groups(model._groups(X, groups), len(table), fitted.options.format)
    options = fitted.options
    task = read_task(as_target(y, len(table)), options.loss, options.schema, options.format)
    # The same amounts may come as text or as numbers.
    task = dataclasses.replace(task, decimal=getattr(fitted.target, "decimal", None))
    job = make_job(fitted.options, table, task, fitted.digests, codes, None)
    intake, job = settle(fitted.intake, X, job)
    if intake.kept != fitted.intake.kept:
        yield "Settled again from the unscored rows alone, the columns are rounded differently."
    with threads_for(job.table):
        if isinstance(fitted.route, Posterior) and not fitted.is_one_draw:
            # The posterior may have seen anything, so it is not trained again.
            exponent = fitted.route.exponent
            prior, _ = learned_prior(job) if job.unscored else standard_prior(job, exponent)
            route: Any = dataclasses.replace(fitted.route, prior=prior)
        else:
            route = builder_for(fitted.options).build(job).route
    stored = fitted.route.record() | {"target": target_record(fitted.target)}
    rebuilt = route.record() | {"target": target_record(job.target)}
    for part in stored:
        if part == "posterior":
            if fitted.is_one_draw and not _same(stored[part], rebuilt.get(part)):
                yield (
                    "Trained again, the posterior that the model was drawn from comes out "
                    "differently. Rebuild with the release and the kind of machine that fitted it, "
                    "and with the CPU kernel on or off as it was then."
                )
        elif not _same(stored[part], rebuilt.get(part)):
            yield (
                f"Built again from its own rows alone, the {part} comes out differently. If "
                "another release fitted this model, rebuild with that one."
            )


def _same(ours: Any, theirs: Any, tolerance: float = _TOLERANCE) -> bool:
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        return ours.keys() == theirs.keys() and all(
            _same(ours[key], theirs[key], _SUMMED if key in _NEVER_SOLVED else tolerance)
            for key in ours
        )
    if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        return len(ours) == len(theirs) and all(
            _same(a, b, tolerance) for a, b in zip(ours, theirs, strict=True)
        )
    if isinstance(theirs, np.ndarray | float) and np.shape(ours) == np.shape(theirs):
        tolerance = tolerance if np.asarray(theirs).dtype.kind == "f" else 0
        sizes = np.abs(theirs)[np.isfinite(theirs)]
        typical = np.median(sizes) if sizes.size else 0
        return np.allclose(ours, theirs, tolerance, tolerance * max(typical, 1e-6))
    return type(ours) is type(theirs) and ours == theirs
