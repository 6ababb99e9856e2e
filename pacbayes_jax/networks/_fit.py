"""From an architecture and data to a certified network."""

import dataclasses
import sys
import warnings
from collections.abc import Callable
from importlib import metadata
from typing import Any

import jax
import numpy as np

from pacbayes_jax._checks import (
    InputError,
    check_choice,
    check_count,
    check_delta,
    check_number,
    explaining_memory,
)
from pacbayes_jax._files import StrPath
from pacbayes_jax.architectures._architecture import Architecture, check_architecture
from pacbayes_jax.certificates._wording import WARNING
from pacbayes_jax.features._precision import ALL_OF_X, Precision
from pacbayes_jax.models import _file
from pacbayes_jax.models._copies import copies_warnings
from pacbayes_jax.models._network import Network
from pacbayes_jax.models._network_proof import Plan, prove, single_draw
from pacbayes_jax.models._network_rows import as_inputs, as_labels, encode, find_classes
from pacbayes_jax.networks import _routes
from pacbayes_jax.networks._jitter import Augment
from pacbayes_jax.networks._runner import Runner
from pacbayes_jax.risks._sampled import key_of
from pacbayes_jax.rows._order import shuffle
from pacbayes_jax.rows._split import split
from pacbayes_jax.tables._types import column_types

_PRIOR_FRACTION, _STAGES = 0.7, 6
_SAMPLE_ROWS = 64
_ONLY_FOR = {
    "prior_fraction": "learned",
    "prior_epochs": "learned",
    "augment": "learned",
    "stages": "recursive",
}


@explaining_memory()
def fit(
    architecture: Architecture,
    X: Any,
    y: Any,
    *,
    prior: str = "learned",
    predictor: str = "gibbs",
    delta: float = 0.05,
    seed: int = 0,
    classes: Any = None,
    prior_fraction: float | None = None,
    prior_epochs: int | None = None,
    augment: Augment | None = None,
    stages: int | None = None,
    prior_std: float | None = None,
    epochs: int | None = None,
    passes: int | None = None,
    checkpoint: StrPath | None = None,
    progress: bool | None = None,
) -> Network:
    """Trains a classifier on its bound, and certifies its error rate.

    Args:
        architecture: From `mlp`, `cnn` or `custom`.
        X: The rows, as numbers of any one shape. Scale them by constants alone, never by their
            own statistics.
        y: Their labels.
        prior: "learned" trains an ordinary network on a share of the rows, and is the tightest.
            "data-free" centres on the initial weights. "recursive" starts there, and makes each
            stage's posterior the next one's prior.
        predictor: "gibbs" draws a network for each row. "deterministic" is one network: the
            learned one with a hold-out test, or else a single draw from the posterior.
        delta: The probability that the certificate is false.
        seed: Sets the initial weights and the batches. Hashed with the data, it also sets the split
            and the draws, so the rows may be sorted.
        classes: Every label that can occur. By default, those in y.
        prior_fraction: The share of the rows for a learned prior; 0.7 by default.
        prior_epochs: Passes over those rows; 30 by default, or more if they are few.
        augment: `augment(key, x)` distorts one of those rows, as `jitter` does.
        stages: How many a recursive prior has; up to 6 by default. Each doubles the rows seen.
        prior_std: The prior's std, fixed in advance. By default it follows a learned prior's
            weights, or else is learned for each layer, and paid for.
        epochs: Passes that train the posterior; 10 by default from a learned prior, else 40, or
            more if the rows are few.
        passes: Monte-Carlo draws for each scored row. The default takes under a minute or so.
        checkpoint: A file that keeps the training's state. The same call resumes from it.
        progress: Whether to report on standard error. By default, only on a terminal.

    >>> import pacbayes_jax as pb
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = fit(pb.networks.mlp([32]), X / 16, y, predictor="deterministic")
    >>> model.certificate.bound < 0.08
    True
    """
    check_architecture(architecture)
    check_choice("prior", prior, ("learned", "data-free", "recursive"))
    check_choice("predictor", predictor, ("gibbs", "deterministic"))
    delta, seed = check_delta(delta), check_count("seed", seed, at_least=0)
    options = _checked_options(
        prior,
        predictor,
        prior_fraction=prior_fraction,
        prior_epochs=prior_epochs,
        augment=augment,
        stages=stages,
        prior_std=prior_std,
        epochs=epochs,
        passes=passes,
    )
    X, types = as_inputs(X), column_types(np.asarray(X))
    labels = as_labels(y, len(X))
    known = find_classes(labels, classes)
    y, shape = encode(labels, known, strict=True), X.shape[1:]
    starts = _starts(len(X), prior, prior_fraction, options["stages"])
    cautions = list(copies_warnings(X, y, known))
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)
    params = _initial(architecture, seed, shape, len(known))
    plan = Plan(seed, delta, options["passes"], classes is not None, _file.VERSION)
    data = _file.digest([X, y])
    hashed = plan.seed_for(data)

    identity = None
    if checkpoint is not None:
        identity = options | {"prior": prior, "predictor": predictor, "delta": delta, "seed": seed}
        identity |= {
            "X": _file.digest(X),
            "y": _file.digest(y),
            "prior_fraction": starts[0],
            "passes": None,  # training does not depend on it
            "architecture": _code(architecture.apply, params, X[0]),
            "initial weights": _file.digest(jax.tree.leaves(params)),
            "augment": augment and _code(augment, jax.random.key(0), X[0]),
            "split": hashed,
            "release": metadata.version(_file.FORMAT),
        }
    progress = sys.stderr is not None and sys.stderr.isatty() if progress is None else progress
    job = _routes.Job(
        architecture,
        params,
        X,
        y,
        shuffle(len(X), hashed, None).rows,
        delta,
        **{name: options[name] for name in ("prior_std", "augment", "epochs", "prior_epochs")},
        runner=Runner(seed, checkpoint, identity, progress),
    )
    if prior != "learned":
        parts = _routes.recursive(job, starts)
    else:
        parts = (_routes.learned if predictor == "gibbs" else _routes.holdout)(job, starts[0])
    if predictor == "deterministic" and parts.weights is None:
        parts = dataclasses.replace(parts, weights=single_draw(parts.gaussians[-1], hashed))

    if progress:
        print("Certifying...", file=sys.stderr, flush=True)
    certificate, plan = prove(parts, plan, hashed, X, y)
    certificate = dataclasses.replace(certificate, notes=tuple(WARNING + c for c in cautions))
    # A network does not scale its columns, so they count as one.
    sample = X[job.order[:_SAMPLE_ROWS]].reshape(-1, 1).astype(np.float64)
    precision = Precision.of([ALL_OF_X], types, sample, unrounded=False)
    return Network(certificate, parts, plan, known, shape, data, precision)


def _checked_options(prior: str, predictor: str, **options: Any) -> dict[str, Any]:
    for name, value in options.items():
        if value is None:
            continue
        if _ONLY_FOR.get(name, prior) != prior:
            raise InputError(
                f'{name}={value!r} has no use with prior="{prior}". Leave it out, or pass '
                f'prior="{_ONLY_FOR[name]}".'
            )
        unused = ("passes", "epochs", "prior_std") if prior == "learned" else ("passes",)
        if predictor == "deterministic" and name in unused:
            raise InputError(
                f'{name}={value!r} has no use with predictor="deterministic" and prior="{prior}". '
                "Leave it out."
            )
        if name in ("prior_epochs", "epochs", "passes", "stages"):
            options[name] = check_count(name, value, at_least=2 if name == "stages" else 1)
        elif name == "prior_std":
            options[name] = check_number(name, value)
            if not 1e-12 <= options[name] <= 1e12:
                raise InputError(f"prior_std must be from 1e-12 to 1e12, got {value}. Try 0.03.")
        elif name == "augment" and not callable(value):
            raise InputError(f"augment must be a function, got {value!r}. Try networks.jitter().")
    return options


def _starts(n: int, prior: str, fraction: float | None, stages: int | None) -> tuple[int, ...]:
    """Where, in the shuffled order, each stage's scored rows begin."""
    if prior == "learned":
        fraction = _PRIOR_FRACTION if fraction is None else fraction
        return (len(split(n, prior_fraction=fraction)[0]),)
    if prior == "data-free":
        return (0,)
    stages = stages or max(2, min(_STAGES, n.bit_length() - 6))
    if not n >> (stages - 1):
        raise InputError(f"stages={stages} leaves the first with none of the {n} rows. Use fewer.")
    return (0, *(n >> halvings for halvings in range(stages - 1, 0, -1)))


def _initial(architecture: Architecture, seed: int, shape: tuple[int, ...], classes: int) -> Any:
    key = key_of(np.random.SeedSequence(seed).generate_state(2))
    params = jax.tree.map(
        lambda leaf: np.asarray(leaf, np.float32), architecture.init(key, shape, classes)
    )
    if (outputs := architecture._classes(params, shape)) != classes:
        raise InputError(
            f"apply_fn gives {outputs} scores, but there are {classes} classes. Give it one output "
            "for each, or list them all in classes=."
        )
    return params


def _code(fn: Callable[..., Any], *arguments: Any) -> str:
    """A digest of what a function computes, with the constants that it closes over."""
    return _file.digest(jax.jit(lambda *given: fn(*given)).lower(*arguments).as_text())
