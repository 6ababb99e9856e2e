"""`pacbayes fit`."""

import dataclasses
from pathlib import Path
from typing import Any

import click

from pacbayes_jax._choices import FEATURES, POSTERIORS, PREDICTORS, PRIORS
from pacbayes_jax._errors import InputError
from pacbayes_jax.cli import _flags
from pacbayes_jax.cli._cache import use_compilation_cache
from pacbayes_jax.cli._outputs import Outputs, output_options
from pacbayes_jax.cli._reading import reading_options
from pacbayes_jax.readers import Hints


@click.command()
@click.argument("file", type=_flags.PATH)
@click.option("--target", metavar="COL", help="The column to predict. [the last]")
@click.option("--ignore", multiple=True, metavar="COL", help="Leave this column out.")
@click.option("--categorical", multiple=True, metavar="COL", help="Read this column as categories.")
@_flags.groups
@_flags.weights
@click.option("--test", type=_flags.PATH, metavar="FILE", help="Also measure on these rows.")
@click.option("--test-labels", type=_flags.PATH, metavar="FILE", help="--labels, for --test.")
@output_options()
@_flags.delta
@click.option("--seed", default=0, show_default=True, help="Seeds the order of the rows.")
@_flags.choice("--predictor", PREDICTORS, "gibbs, the usual one, draws afresh for each row.")
@click.option("--splits", type=int, metavar="K", help="Keep the best of K splits. [by the size]")
@_flags.loss
@click.option("--max-miss-rate", type=float, metavar="A", help="Miss at most this share of...")
@click.option("--positive", metavar="LABEL", help="...the rows with this label.")
@_flags.choice("--features", FEATURES, "What the linear model sees.")
@_flags.choice("--prior", PRIORS, "Naming one trains a Gaussian posterior on the bound.")
@_flags.choice("--posterior", POSTERIORS, "That posterior's covariance.")
@reading_options
def fit(
    file: Path,
    target: str | None,
    ignore: tuple[str, ...],
    categorical: tuple[str, ...],
    groups: str | None,
    weight: str | None,
    max_weight: float | None,
    test: Path | None,
    test_labels: Path | None,
    outputs: Outputs,
    hints: Hints,
    loss: str,
    clip: float | None,
    tolerance: float | None,
    max_miss_rate: float | None,
    positive: str | None,
    **options: Any,
) -> None:
    """Fit a model to a table, and print its certificate.

    FILE is CSV, TSV, Parquet, xlsx, ARFF, LIBSVM, NumPy or IDX, perhaps gzipped; or - for standard
    input. COL is a column's name, or its position from 1.

    \b
    Examples:
      pacbayes fit patients.csv --target diagnosis --ignore id --out patients.model
      pacbayes fit visits.xlsx --groups patient --predictor deterministic --report report.html
      pacbayes fit survey.csv --weight design_weight --max-weight 4
      pacbayes fit scans.csv --positive malignant --max-miss-rate 0.05
      pacbayes fit houses.parquet --target price --clip 50000 --require-bound 20000
    """
    from pacbayes_jax import fitting, readers
    from pacbayes_jax._checks import check_delta
    from pacbayes_jax.cli._test_rows import check_test_labels, measure
    from pacbayes_jax.features import as_target
    from pacbayes_jax.fitting import checked_loss, read_task
    from pacbayes_jax.tables import Schema

    check_delta(options["delta"])
    if options["splits"] is None:
        del options["splits"]
    outputs.check(file, test, hints.labels, test_labels)
    chosen = _flags.chosen_loss(loss, clip, tolerance)
    if max_miss_rate is not None:
        _flags.miss_rate(max_miss_rate, positive, chosen)  # it may refuse, before the file is read
    elif positive is not None:
        raise InputError("--max-miss-rate and --positive go together. Give both, or neither.")
    if test_labels is not None and test is None:
        raise InputError("--test-labels has no rows to label. Add --test.")
    options["max_weight"] = _flags.declared_cap(weight, max_weight)

    data = readers.read_first(
        file,
        hints,
        target=target,
        ignore=ignore,
        categorical=categorical,
        groups=groups,
        weight=weight,
    )
    assert data.y is not None
    assert data.source is not None
    held = None
    if test is not None:
        test_hints = dataclasses.replace(hints, labels=test_labels)
        held = readers.read_like(test, test_hints, data.source, labelled=True)
    if max_miss_rate is not None:
        chosen = _flags.miss_rate(max_miss_rate, _flags.label(positive, data.y.tolist()), chosen)
    if held is not None or outputs.require_bound is not None:
        task = read_task(as_target(data.y, len(data.y)), checked_loss(chosen), Schema())
        outputs.check_scale(is_rate=task.loss._IS_RATE)
        check_test_labels(task, held)

    if not options["prior"] == options["posterior"] == "auto":  # nothing else is compiled
        use_compilation_cache()
    model = fitting.fit(
        data.X, data.y, loss=chosen, groups=data.groups, sample_weight=data.weights, **options
    )
    test_risk, notes, failure = measure(model, held)
    outputs.deliver(
        model,
        data.notes + notes,
        data.source.to_dict(),
        len(data.y),
        (file, data),
        test_risk,
        failure,
    )
