"""All that a table's certificate follows from: it is proved here, stored, and checked."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from pacbayes_jax._checks import Indices
from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._units import miss_rate_units
from pacbayes_jax.features._intake import Intake
from pacbayes_jax.features._precision import Precision
from pacbayes_jax.features._records import intake_from, intake_record
from pacbayes_jax.features._rounding import kept_types
from pacbayes_jax.models._digests import Digests, column_digests
from pacbayes_jax.models._file import Record
from pacbayes_jax.models._format_1 import SAME_TYPES, UNSORTED
from pacbayes_jax.models._issue import issue
from pacbayes_jax.models._options import FUNCTION, TRANSFORMER, Options
from pacbayes_jax.models._records import target_from, target_record
from pacbayes_jax.models._targets import Classes, Numbers, Target, as_groups, as_target
from pacbayes_jax.models._verify import Findings, certificate_differences
from pacbayes_jax.models.routes._gaussian import Posterior
from pacbayes_jax.models.routes._holdout import Holdout
from pacbayes_jax.models.routes._route import Route, Sample, require
from pacbayes_jax.models.routes._sequential import Sequential
from pacbayes_jax.models.routes._threshold import Threshold
from pacbayes_jax.rows._order import Order, shuffle
from pacbayes_jax.rows._seeds import digest
from pacbayes_jax.tables._table import Table, as_array, select

_ROUTES = {route.NAME: route for route in (Sequential, Holdout, Posterior, Threshold)}


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    options: Options
    intake: Intake
    target: Target
    order: Order
    route: Route
    digests: Digests

    def __post_init__(self) -> None:
        classes = len(self.target.labels) if isinstance(self.target, Classes) else 0
        outputs = {stage.outputs for stage in self.route.mixture[0]}
        require(outputs == {classes if classes > 2 else 1}, "the number of scores")

    @property
    def is_one_draw(self) -> bool:
        """Then the theorem covers a learning rule, and not every posterior.

        The seed gives the draw's noise away, so a posterior can be aimed at any weights for free.
        """
        return isinstance(self.route, Posterior) and self.route.way == "draw"

    def certify(self, table: Table, sample: Sample) -> Certificate:
        route, target = self.route, self.target
        require(isinstance(target, Numbers) or sample.y.min() >= 0, "a label")
        units = target.units
        if isinstance(route, Threshold):
            units = miss_rate_units(target.decode(np.array([route.positive])).tolist()[0])
        grouped = self.order.grouped
        assumptions = self.options.assumptions(self.intake.layout, target, grouped=grouped)
        return issue(route.prove(table, sample), sample, units, assumptions)

    def check(self, certificate: Certificate, X: Any, y: Any, groups: Any) -> Findings:
        raw = self.intake.read(X)
        y, codes = as_target(y, len(raw)), as_groups(groups, len(raw), self.options.format)
        found = Digests.of(input_digests(self.intake, X, raw), self.target.plain(y), codes)
        differences = tuple(self.digests.differences(found))
        differences = differences or tuple(self._contradictions(found, codes, raw))
        if differences:
            return Findings(differences)
        table = self.intake.finish(raw)
        checked = [
            f"The data is the {len(y):,} rows that were fitted, by a digest of each column.",
            f"The split is the shuffle that the seed {self.options.seed} gives for this data.",
            "The risk, the KL, every bound, the ledger and the assumptions were recomputed from "
            "the stored model and the data, and agree.",
        ]
        trusted = (
            "These are all the rows that were collected, in the order that they had, and the "
            "options and the seed were chosen before any result was seen.",
            *[UNSORTED, SAME_TYPES] * (self.options.format == 1),
        )
        built = (
            "Each stored predictor or prior, with its encoders and the constants of its theorem, "
            "was built without the rows that score it."
        )
        if self._is_data_free(table):
            checked.append("The prior is the standard one, which uses no data.")
            built = (
                "The predictor of the hold-out comparison was built without the rows that score it."
            )
        options = self.options
        sample = Sample(
            self.target, self.target.encode(y), self.order, options.delta, options.format
        )
        differences = tuple(certificate_differences(certificate, self.certify(table, sample)))
        drawn = "The posterior was settled without knowing the noise of the one draw from it."
        unless_rebuilt = (built, *[drawn] * self.is_one_draw)
        return Findings(differences, tuple(checked), trusted, unless_rebuilt)

    def _is_data_free(self, table: Table) -> bool:
        """The rounding of the columns is part of the prior too."""
        intake, route = self.intake, self.route
        if intake.kept:
            types = np.array(intake.precision and intake.precision.types)
            if intake.kept != tuple(kept_types(intake.layout, types, np.empty(0), 1)):
                return False
        return isinstance(route, Posterior) and route.is_data_free(table, self.target)

    def _contradictions(self, found: Digests, groups: Indices | None, raw: Table) -> Iterator[str]:
        """Where the file says one thing twice, the report reads one and the proof the other."""
        seed = found.seed(self.options.seed, self.options.format)
        shuffled = shuffle(found.rows, seed, groups)
        if not all(map(np.array_equal, vars(self.order).values(), vars(shuffled).values())):
            yield "The stored split is not the shuffle that the seed gives."
        # Rounding a chosen column to a coarse type would select features for free.
        if not self.intake.fits_its_types(raw):
            yield "The file gives a column a type that is too narrow for the data."
        if self.digests.columns.keys() != found.columns.keys():
            yield "The file does not hold a digest of each column."
        if isinstance(self.route, Posterior) and self.route.prior.seed != seed:
            yield "The seed of the draw is not the seed of the split."
        if (self.intake.function is None) == (self.options.features in (FUNCTION, TRANSFORMER)):
            yield "The options and the columns disagree on whether there is a feature function."

    def record(self) -> Record:
        intake = self.intake
        return self.route.record() | {
            "route": self.route.NAME,
            "target": target_record(self.target),
            "options": self.options.record(),
            "columns": intake_record(intake),
            "precision": {
                "kept": intake.kept,
                "check": intake.precision and vars(intake.precision),
            },
            "split": vars(self.order),
            "data": self.digests.record(),
        }

    @classmethod
    def from_record(cls, record: Record, features: Callable[[Any], Any] | None) -> Self:
        kept, check = record["precision"]["kept"], record["precision"]["check"]
        intake = dataclasses.replace(
            intake_from(record["columns"], features),
            kept=kept and tuple(kept),
            precision=check and Precision(**check),
        )
        return cls(
            Options.from_record(record["options"]),
            intake,
            target_from(record["target"]),
            Order(**record["split"]),
            _ROUTES[record["route"]].from_record(record),
            Digests.from_record(record["data"]),
        )


def input_digests(intake: Intake, X: Any, raw: Table) -> dict[str, str]:
    """A digest of each column, or one of all that a feature function was given."""
    if intake.function is None:
        return column_digests(raw)
    return whole_digest(X if intake.inputs is None else select(X, intake.inputs))


def whole_digest(X: Any) -> dict[str, str]:
    """Of a function's input, since its output may differ in the last bits between machines."""
    return {"X": digest(as_array(X))}
