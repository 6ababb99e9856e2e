"""The one model: all that a prediction and a certificate follow from."""

import dataclasses
import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax import features
from pacbayes_jax._arrays import counts_of
from pacbayes_jax._checks import Floats, Indices, InputError
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.certificates import Budget, Certificate, issue
from pacbayes_jax.losses import MissRate
from pacbayes_jax.models._clip import after_clip
from pacbayes_jax.models._digests import Digests
from pacbayes_jax.models._options import FUNCTION, TRANSFORMER, Options
from pacbayes_jax.models._weights import shares_of_cap
from pacbayes_jax.models.container import VERSION
from pacbayes_jax.predictors import Words, require
from pacbayes_jax.routes import AuditRoute, LearnerRoute, Route, Sample, Threshold, baseline_bound
from pacbayes_jax.rows import Order, Split, digest, seed_from, shuffle
from pacbayes_jax.tables import Table

_OWN_FEATURES = {FUNCTION: "own-feature-map", TRANSFORMER: "own-transformer"}


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """A table's model, a network or an audit.

    Attributes:
        options: What the user asked for.
        preprocessor: It turns the user's X into the predictor's rows.
        target: The loss, and the labels or units that it is in.
        route: The predictor, with every constant of its proof.
        digests: Those of the rows that it was fitted on.
        split: Which order of those rows was kept, out of how many.
    """

    options: Options
    preprocessor: features.Preprocessor
    target: features.Target
    route: Route
    digests: Digests
    split: Split = dataclasses.field(default_factory=Split)

    def __post_init__(self) -> None:
        # A threshold proves a miss rate and nothing else, and only an audit proves one too.
        is_threshold, is_audit = (isinstance(self.route, x) for x in (Threshold, AuditRoute))
        is_misses = isinstance(self.target.loss, MissRate)
        require(is_audit or is_threshold == is_misses, "the route's loss")
        require(is_audit or self.target.loss._SERVES_FIT, "the route's loss")
        require(not is_audit or self.split.count == 1, "an audit's split")
        is_raw = isinstance(self.preprocessor, features.RawPreprocessor)
        require(is_raw == isinstance(self.route, LearnerRoute), "the route's rows")
        require(self.options.format in range(1, VERSION + 1), "the format")
        require(0 < self.options.delta < 1, "delta")
        require(1 <= self.split.number <= self.split.count, "the split's number")
        cap = self.options.max_weight
        require(self.digests.weights is None if cap is None else cap > 0, "the cap on the weights")

    @property
    def is_strict(self) -> bool:
        """Whether a missing label is refused. For a network, it is a class or else an error."""
        return not isinstance(self.preprocessor, features.ArrayPreprocessor)

    def sample(
        self, rows: Any, y: NDArray[Any], groups: Indices | None, chances: Floats | None = None
    ) -> Sample:
        """Returns the fitted rows in the order that the seed gives them, thinned by `chances`.

        An audit's y is plain already.
        """
        seed, target = self.digests.seed(self.options), self.target
        is_coded = isinstance(rows, features.Answers) and isinstance(target, features.Classes)
        if is_coded and groups is None and chances is None:  # no statement depends on the order
            order = Order(np.arange(len(y)), None)
        else:
            order = shuffle(len(y), seed, groups, chances).reshuffled(seed, self.split.number)
        return Sample(rows, target, y if is_coded else target.encode(y), order, seed, y)

    def certify(self, sample: Sample) -> Certificate:
        """Proves the certificate. Fitting and verifying both end here."""
        target, budget = self.target, Budget.of(self.options.delta)
        budget = after_clip(budget, self.options, target)
        count = sample.class_count
        require(not count or sample.y.min() >= 0, "a label")
        require((sample.order.chances is None) == (self.options.max_weight is None), "the weights")
        statement = self.route.prove(sample, budget.for_split(self.split))
        if self.split.count > 1:
            chosen = {"split": self.split.number, "splits": self.split.count}
            statement = dataclasses.replace(
                statement, parameters={**statement.parameters, **chosen}
            )
        if statement.false_alarms is None and not isinstance(self.route, AuditRoute):
            baseline = baseline_bound(sample, len(sample.order) - statement.n, budget, self.split)
            statement = dataclasses.replace(statement, baseline_bound=baseline)
        return issue(
            statement,
            target.loss,
            self._assumptions(),
            sampling="independent-groups" if sample.order.grouped else "independent-rows",
            labels=target.labels.tolist() if isinstance(target, features.Classes) else (),
            counts=counts_of(sample.y, count).tolist() if count else (),
            max_weight=self.options.max_weight,
        )

    def predict(self, X: Any, key: jax.Array | None, *, point: bool = False) -> NDArray[Any]:
        """Returns the answers of the certified predictor, or else of the repeatable one."""
        rows = self.preprocessor(X)
        predictor = self.route.point_predictor if point else self.route.predictor
        seed = None if key is None else self._seed(key, rows)
        return predictor.answers(self.target, rows, seed)

    def risk(self, X: Any, y: Any, groups: Any, sample_weight: Any = None) -> float:
        """Returns the quantity that the bound bounds, measured on these rows."""
        target, rows = self.target, self.preprocessor(X)
        y = features.as_target(y, len(rows), strict=self.is_strict)
        codes = features.as_groups(groups, len(rows), self.options.format)
        if codes is None and self.digests.groups is not None:
            warnings.warn(
                "The bound counts each group equally, and without groups= this counts each row.",
                stacklevel=3,
            )
        weights = np.ones(len(y)) if codes is None else 1 / np.bincount(codes)[codes]
        if (shares := shares_of_cap(self.options, X, sample_weight, len(y))) is not None:
            weights *= shares
        elif self.options.max_weight is not None:
            warnings.warn(
                "The bound is on the weighted risk, and with no weights this counts each row "
                "equally.",
                stacklevel=3,
            )
        known, y = np.flatnonzero(target.known(y, strict=self.is_strict)), target.encode(y)
        if isinstance(self.route, Threshold):
            weights *= y == self.route.classifier.positive
            if not weights.any():
                raise InputError("No row has the positive label, so none can be missed. Add some.")
        if target.balanced:
            weights /= np.where(weights > 0, np.bincount(y + 1, weights)[y + 1], 1)
        losses = np.ones(len(y))
        losses[known] = self.route.predictor.losses(target, rows, y, known)
        return float(min(1.0, np.average(losses, weights=weights)) * float(target.loss._largest))

    def _seed(self, key: jax.Array, rows: Any) -> Words:
        if not self.options.hashes_seeds or isinstance(rows, features.RawRows):
            return _words(key)
        return seed_for_rows(
            key, (rows.numbers, rows.categories) if isinstance(rows, Table) else (rows,)
        )

    def _assumptions(self) -> Iterator[Phrase]:
        options, preprocessor = self.options, self.preprocessor
        yield Phrase(preprocessor.ASSUMPTION)
        if read_off := [Phrase(code) for code in self._read_off()]:
            listed = functools.reduce(lambda a, b: Phrase("list", first=a, then=b), read_off)
            yield Phrase("read-off", what=listed)
        if isinstance(self.target, features.Classes) and self.target.folded:
            yield Phrase("merged-labels")
        if isinstance(preprocessor, features.TablePreprocessor):
            reading = preprocessor.layout.reading
            if missing := reading.missing if reading else ():
                yield Phrase("declared-missing", count=len(missing), first=list(missing[:3]))
        if isinstance(preprocessor, features.AnswersPreprocessor) and preprocessor.means:
            yield Phrase("fixed-meanings")
        if options.max_weight is not None:
            yield Phrase("declared-weights", cap=options.max_weight)
        if options.features in _OWN_FEATURES:
            yield Phrase(_OWN_FEATURES[options.features])
        yield from self.route.assumptions()
        if options.hashes_seeds:
            yield Phrase("hashed-seed")

    def _read_off(self) -> Iterator[str]:
        """Yields the code of each fact about the table that the user did not declare."""
        schema = self.options.schema
        if isinstance(self.preprocessor, features.TablePreprocessor):
            layout, reading = self.preprocessor.layout, self.preprocessor.layout.reading
            undeclared = set(layout.categorical) - set(map(str, schema.categorical or ()))
            if schema.categorical is None or undeclared:
                yield "column-types"
            if reading and (undeclared or reading.follows_text):
                yield "text-forms"
        if self.options.guesses_task:
            yield "task"
        if isinstance(self.target, features.Classes) and not schema.classes:
            yield "classes"


def seed_for_rows(key: jax.Array, arrays: Sequence[Any]) -> Words:
    """Returns the key, hashed with the rows.

    Otherwise one key, used for a row at a time, would give one fixed model, which has no bound.
    """
    high, low = divmod(seed_from(0, map(digest, (_words(key), *arrays))), 2**32)
    return np.array([low, high], np.uint32)


def _words(key: jax.Array) -> Words:
    try:
        return np.asarray(jax.random.key_data(key)).ravel()
    except (TypeError, ValueError):
        raise InputError(f"key must be a JAX key, got {key!r}. Try jax.random.key(0).") from None
