"""From an architecture and data to a certified network."""

import dataclasses
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax import features, models
from pacbayes_jax._arrays import array_of
from pacbayes_jax._checks import (
    InputError,
    check_choice,
    check_count,
    check_delta,
    check_fraction,
    check_number,
    explaining_memory,
)
from pacbayes_jax._files import StrPath
from pacbayes_jax.architectures import Architecture, check_architecture
from pacbayes_jax.certificates import warned
from pacbayes_jax.losses import ZERO_ONE
from pacbayes_jax.networks import _train
from pacbayes_jax.networks._jitter import Augment
from pacbayes_jax.networks._runner import Runner
from pacbayes_jax.predictors import FixedNetwork
from pacbayes_jax.risks.internal import key_of
from pacbayes_jax.routes import NetworkRoute, Route, Sample
from pacbayes_jax.rows import shuffle, split
from pacbayes_jax.tables import Schema, column_types, distinct_labels

_MOST_CLASSES = 10_000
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
) -> models.Network:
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
    given = _checked_options(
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
    X, types = features.as_inputs(X), column_types(np.asarray(X))
    target, y = _encoded_labels(y, len(X), classes)
    labels, passes, augment = target.labels.tolist(), given.pop("passes"), given.pop("augment")
    options = models.Options(
        delta=delta,
        seed=seed,
        loss=ZERO_ONE,
        schema=Schema(classes=None if classes is None else labels),
        prior=prior,
        predictor=predictor,
        training=models.Training(
            **given, augmented=augment is not None, backend=jax.default_backend()
        ),
    )
    preprocessor = features.ArrayPreprocessor(X.shape[1:])
    digests = models.Digests.of(preprocessor.digests(X, X), y, None)
    hashed = digests.seed(options)
    sample = Sample(X, target, y, shuffle(len(X), hashed, None), hashed)
    notes = warned(models.copies_warnings(X, y, labels), stacklevel=3)

    progress = sys.stderr is not None and sys.stderr.isatty() if progress is None else progress
    route = _trained(architecture._flat, sample, options, augment, checkpoint, progress)
    if isinstance(route, NetworkRoute) and not route.is_one_draw:
        route = route.with_passes(X, passes)
    if progress:
        print("Certifying...", file=sys.stderr, flush=True)
    # A network does not scale its columns, so they count as one.
    numbers = X[sample.order.rows[:_SAMPLE_ROWS]].reshape(-1, 1).astype(np.float64)
    precision = features.Precision.of([features.ALL_OF_X], types, numbers, unrounded=False)
    fitted = models.Fitted(
        options, features.ArrayPreprocessor(X.shape[1:], precision), target, route, digests
    )
    return models.Network(dataclasses.replace(fitted.certify(sample), notes=tuple(notes)), fitted)


def rebuilt_network(
    fitted: models.Fitted, X: Any, y: Any, augment: Augment | None
) -> models.Fitted:
    """Returns the model with its priors, and any network that is tested or drawn, trained again."""
    X, stored = fitted.preprocessor.read(X), fitted.route
    sample = fitted.sample(X, features.as_target(y, len(X), strict=False), None)
    assert isinstance(stored.point_predictor, FixedNetwork)
    architecture = stored.point_predictor.body.architecture
    # A Gibbs posterior may have seen every row, so the stored one is kept.
    kept = stored if isinstance(stored, NetworkRoute) and not stored.is_one_draw else None
    route = _trained(architecture, sample, fitted.options, augment, None, False, kept)
    if kept is not None and isinstance(route, NetworkRoute):
        route = dataclasses.replace(route, passes=kept.passes, schedule=kept.schedule)
    return dataclasses.replace(fitted, route=route)


def _trained(
    architecture: Architecture,
    sample: Sample,
    options: models.Options,
    augment: Augment | None,
    checkpoint: StrPath | None,
    progress: bool,
    kept: NetworkRoute | None = None,
) -> Route:
    X, y, training = sample.rows, sample.y, options.training
    assert training is not None
    starts = _starts(len(X), options.prior, training.prior_fraction, training.stages)
    params = _initial(architecture, options.seed, X.shape[1:], sample.class_count)
    identity = None
    if checkpoint is not None:
        settings = ("prior", "predictor", "delta", "seed")
        identity = {name: getattr(options, name) for name in settings} | {
            **{
                name: getattr(training, name)
                for name in ("prior_epochs", "stages", "prior_std", "epochs")
            },
            "X": models.container.digest(X),
            "y": models.container.digest(y),
            "prior_fraction": starts[0],
            "architecture": _code(architecture.apply, params, X[0]),
            "initial weights": models.container.digest(jax.tree.leaves(params)),
            "augment": augment and _code(augment, jax.random.key(0), X[0]),
            "split": sample.seed,
            "release": metadata.version(models.container.FORMAT),
        }
    runner = Runner(options.seed, checkpoint, identity, progress)
    context = _train.FitContext(
        architecture, params, sample, options.delta, training, augment, runner, kept
    )
    if options.prior == "learned":
        return (_train.learned if options.predictor == "gibbs" else _train.holdout)(
            context, starts[0]
        )
    route = _train.recursive(context, starts)
    return route if options.predictor == "gibbs" else route.with_one_draw(sample.seed)


def _encoded_labels(y: Any, rows: int, declared: Any) -> tuple[features.Classes, NDArray[Any]]:
    """Returns the classes in the order of the network's outputs, and each row's place among them.

    They are sorted, unless they are declared.
    """
    if (labels := array_of(y)).shape != (rows,):
        raise InputError(
            f"y must hold one label for each of the {rows} rows, got the shape {labels.shape}. "
            "For one-hot rows, pass y.argmax(axis=1)."
        )
    name, values = ("y", labels) if declared is None else ("classes", np.asarray(declared))
    found = distinct_labels(dict.fromkeys(values.ravel().tolist()))
    for label in found:
        fraction = isinstance(label, float) and not label.is_integer()
        if fraction or not isinstance(label, str | int | float):
            raise InputError(
                f"{name} holds {label!r:.40}, but a class is text or a whole number. Fill in "
                "missing labels; for regression, use pb.risks.sampled."
            )
    if not 2 <= len(found) <= _MOST_CLASSES:
        raise InputError(
            f"{name} holds {len(found):,} distinct labels, but a classifier needs from 2 to "
            f"{_MOST_CLASSES:,}. Check that it is the target, or list the labels in classes=."
        )
    if declared is None:
        found.sort(key=lambda label: (isinstance(label, str), label))
    target = features.Classes.of(found, merged=True)
    for row in np.flatnonzero((codes := target.encode(labels)) < 0)[:1]:
        raise InputError(
            f"y[{row}] is {labels.tolist()[row]!r:.40}, which is not among the classes "
            f"{found!r:.200}. Use the same labels throughout."
        )
    return target, codes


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
        elif name == "prior_fraction":
            options[name] = check_fraction(name, value, example=_PRIOR_FRACTION)
        elif name == "prior_std":
            options[name] = check_number(name, value)
            if not 1e-12 <= options[name] <= 1e12:
                raise InputError(f"prior_std must be from 1e-12 to 1e12, got {value}. Try 0.03.")
        elif name == "augment" and not callable(value):
            raise InputError(f"augment must be a function, got {value!r}. Try networks.jitter().")
    return options


def _starts(n: int, prior: str, fraction: float | None, stages: int | None) -> tuple[int, ...]:
    """Returns where, in the shuffled order, each stage's scored rows begin."""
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
    """Returns a digest of what a function computes, with the constants that it closes over."""
    return models.container.digest(jax.jit(lambda *given: fn(*given)).lower(*arguments).as_text())
