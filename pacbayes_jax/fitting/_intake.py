"""What a fit settles about the types of later rows: before the learner runs, and after it."""

import dataclasses
from typing import Any

import numpy as np

from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.features._intake import Intake
from pacbayes_jax.features._rounding import COARSE
from pacbayes_jax.features._serving import with_precision
from pacbayes_jax.fitting._job import Job
from pacbayes_jax.losses import MissRate
from pacbayes_jax.routes._route import Route
from pacbayes_jax.tables._types import rounded_to

_TRIED_ROWS = 5000
_SPARE = 0.1  # of the bound's margin over the measured risk


def settle(intake: Intake, X: Any, job: Job) -> tuple[Intake, Job]:
    """The intake with its rounding, and the job on the table as that intake finishes it."""
    if job.options.format > 1:
        seen, gain = job.order.span(0, job.unscored), 1.0
        if job.task.classes is None and len(seen):
            # A prediction must be as much finer than the target's spread as the clip is.
            gain = max(gain, float(np.subtract(*np.quantile(job.sample.y[seen], [0.75, 0.25]))))
        has_ties = isinstance(job.task.loss, MissRate)
        intake = with_precision(
            intake, X, job.table, job.order.ones(0), job.unscored, gain, has_ties
        )
    return intake, dataclasses.replace(job, table=intake.finish(job.table))


def lenient(intake: Intake, job: Job, route: Route, certificate: Certificate) -> Intake:
    """Turns the refusal of float32 into a warning if the model hardly uses the digits at stake."""
    precision = intake.precision
    if not (intake.kept and precision) or precision.has_ties or intake.image:
        return intake
    if not (columns := np.isinf(precision.shares["float32"])).any():
        return intake
    rows = job.order.span(job.unscored)[-_TRIED_ROWS:]
    table, y, places = job.table.take(rows), job.sample.y[rows], np.arange(len(rows))
    numbers = np.where(columns, rounded_to("float32", table.numbers), table.numbers)
    before, after = (
        route.point_predictor.losses(job.target, one, y, places)
        for one in (table, dataclasses.replace(table, numbers=numbers))
    )
    margin = (certificate.bound - certificate.empirical_risk) / certificate.max_loss
    if job.target.balanced or np.abs(after - before).mean() > _SPARE * margin:
        return intake
    shares = {**precision.shares, "float32": np.minimum(precision.shares["float32"], COARSE)}
    return dataclasses.replace(intake, precision=dataclasses.replace(precision, shares=shares))
