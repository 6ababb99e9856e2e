"""`fit`: checks the options, picks the route, and writes the certificate."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from pacbayes_jax._checks import InputError, check_choice, check_count, check_delta
from pacbayes_jax.certificates._certificate import INDEPENDENT_ROWS, ONE_RUN, Certificate
from pacbayes_jax.certificates._ledger import ledger
from pacbayes_jax.certificates._units import product_up
from pacbayes_jax.features._intake import take_in
from pacbayes_jax.fitting import _gaussian, _remarks
from pacbayes_jax.fitting._comparisons import baseline_bound, holdout_bound
from pacbayes_jax.fitting._holdout import holdout
from pacbayes_jax.fitting._learner import KINDS
from pacbayes_jax.fitting._route import Job, Outcome
from pacbayes_jax.fitting._search import FAMILIES
from pacbayes_jax.fitting._sequential import sequential
from pacbayes_jax.fitting._task import read_task
from pacbayes_jax.losses import Loss
from pacbayes_jax.models import Model
from pacbayes_jax.models._targets import as_target
from pacbayes_jax.tables import Schema

PRIORS = ("auto", "data-free", "learned")
FEATURES = ("auto", "linear", "stumps", "rbf", "image")
PREDICTORS = ("gibbs", "deterministic")
LEAST_ROWS = 10
_ONE_THREAD_UP_TO = 2000  # rows and columns


def fit(
    X: Any,
    y: Any,
    *,
    delta: float = 0.05,
    seed: int = 0,
    prior: str = "auto",
    posterior: str = "auto",
    features: str | Callable[[Any], Any] = "auto",
    predictor: str = "gibbs",
    loss: str | Loss = "auto",
    schema: Schema | None = None,
    progress: bool | None = None,
) -> Model:
    """Fits a model, and proves a bound on its risk on new rows.

    Pass all the rows, unscaled. Anything fitted to them beforehand, such as a scaler or a choice
    of columns, voids the guarantee; so does keeping the best of several seeds or settings.

    Args:
        X: An array, a pandas or polars frame, or a stack of grey images (rows, height, width).
            Cells may be numbers, booleans, dates or text, and may be missing.
        y: The target: any labels, or numbers.
        delta: The probability that the certificate is false.
        seed: Seeds the order of the rows.
        prior: "learned" from some of the rows, or "data-free". With this and `posterior` at
            "auto", the model is a sequence of predictors, which is usually tighter than either.
        posterior: The covariance of a Gaussian posterior: "isotropic", "diagonal" or "full".
        features: "linear", "stumps", "rbf", "image", or a function from rows of X to a matrix.
            The function must treat each row by itself, and must not have been fitted on these.
        predictor: "gibbs" draws afresh for each row. "deterministic" is one fixed predictor with
            a hold-out test, which for classes is often a little tighter.
        loss: "zero-one", "absolute", "squared", or a record from `pb.losses`. By default, text,
            two values or up to 30 distinct integers are classes, and other numbers get "absolute".
        schema: What is known of the table in advance.
        progress: Whether to show a progress bar. By default, only for long work at a terminal.

    >>> x = np.random.default_rng(0).normal(size=(300, 2))
    >>> model = fit(x, np.where(x[:, 0] > 0, "right", "left"))
    >>> model.certificate.bound < 0.1, model.predict_mean([[2.0, 0.0]]).tolist()
    (True, ['right'])
    """
    delta, seed = check_delta(delta), check_count("seed", seed, at_least=0)
    route = _route(prior, posterior, features, predictor)
    declared = _checked_schema(schema)
    intake, table = take_in(X, features, declared.categorical or ())
    task = read_task(as_target(y, len(table)), loss, declared)
    if len(table) < LEAST_ROWS:
        raise InputError(
            f"{len(table)} rows are too few to say anything about new ones. Bring at least "
            f"{LEAST_ROWS}; a useful bound takes a hundred or more."
        )
    cautions = list(_remarks.cautions(intake, table, task))
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)

    order = np.random.default_rng(seed).permutation(len(table))
    named = features if isinstance(features, str) and prior != "data-free" else "linear"
    kinds = KINDS.get(named, KINDS["linear"])
    job = Job(table, task, order, delta, kinds, posterior, progress)
    # On small matrices, BLAS's threads spend more time waiting on each other than they save.
    small = max(len(table), len(table.layout.names)) <= _ONE_THREAD_UP_TO
    with threadpool_limits(1 if small else None, user_api="blas"):
        outcome = route(job)

    guessed = loss == "auto" and declared.classes is None and declared.target_range is None
    read = _remarks.what_was_read(intake, table, task, outcome.target, guessed=guessed)
    method = f"The rows were shuffled with the seed {seed}. {outcome.note}"
    notes = (*read, method, *(f"Warning: {caution}" for caution in cautions))
    assumptions = tuple(_assumptions(job, declared, guessed, features))
    certificate = _certificate(job, outcome, notes, assumptions)
    return Model(certificate, intake, outcome.target, outcome.stages, outcome.shares)


def _route(prior: str, posterior: str, features: Any, predictor: str) -> Callable[[Job], Outcome]:
    """Chosen from the options alone, so the choice costs nothing."""
    check_choice("prior", prior, PRIORS)
    check_choice("posterior", posterior, FAMILIES)
    if not callable(features):
        check_choice("features", features, FEATURES)
    check_choice("predictor", predictor, PREDICTORS)
    if predictor == "deterministic":
        if not prior == posterior == "auto":
            raise InputError(
                "A deterministic predictor has no prior and no posterior. Leave both at "
                '"auto", or use predictor="gibbs".'
            )
        return holdout
    if prior != "data-free":
        return sequential if prior == posterior == "auto" else _gaussian.learned
    if features in ("stumps", "rbf"):
        raise InputError(
            f"{features} features are placed by looking at rows, which a data-free prior may not "
            'do. Use prior="learned", or linear features.'
        )
    return _gaussian.data_free


def _checked_schema(schema: Any) -> Schema:
    if schema is None:
        return Schema()
    if not isinstance(schema, Schema):
        raise InputError(f"schema must be a pb.Schema, got {type(schema).__name__}.")
    lists = {}
    for name in ("classes", "categorical"):
        value = getattr(schema, name)
        if value is not None and (isinstance(value, str) or not np.iterable(value)):
            raise InputError(f"The schema's {name} must be a list, got {value!r}.")
        lists[name] = (
            value if value is None else [getattr(x, "item", lambda x=x: x)() for x in value]
        )
    return Schema(**lists, target_range=schema.target_range)


def _assumptions(job: Job, schema: Schema, guessed: bool, features: Any) -> Iterator[str]:
    yield INDEPENDENT_ROWS
    yield "Nothing was scaled, selected or filtered by looking at these rows before they came here."
    declared = {str(name) for name in schema.categorical or ()}
    typed = schema.categorical is not None and declared >= set(job.table.layout.categorical)
    read_off = [
        *["which columns are numbers"] * (not typed),
        *["the kind of task"] * guessed,
        *["the list of classes"] * (job.task.classes is not None and schema.classes is None),
    ]
    if read_off:
        yield f"Read off the data, but taken as known in advance: {', '.join(read_off)}."
    if callable(features):
        yield "The caller's feature map treats each row by itself, and never saw these rows."
    yield ONE_RUN


def _certificate(
    job: Job, outcome: Outcome, notes: tuple[str, ...], assumptions: tuple[str, ...]
) -> Certificate:
    units = outcome.target.units
    return Certificate(
        bound=units.scale_up(outcome.bound),
        delta=job.delta,
        predictor=outcome.predictor,
        theorem=outcome.theorem,
        parameters=outcome.parameters,
        loss=units.loss,
        quantity=units.quantity,
        max_loss=units.largest,
        n=outcome.n,
        empirical_risk=units.scale_up(outcome.empirical_risk),
        kl=outcome.kl,
        ledger=ledger(job.delta, outcome.theorem, [""], outcome.candidates),
        assumptions=assumptions,
        mean_predictor_bound=units.scale_up(product_up(outcome.mean_factor, outcome.bound)),
        notes=notes,
        holdout_bound=units.scale_up(
            holdout_bound(outcome.target, outcome.holdout_losses, job.delta)
        ),
        baseline_bound=units.scale_up(
            baseline_bound(job, outcome.target, len(job.order) - outcome.n)
        ),
    )
