"""A fitted network."""

import dataclasses
import math
import secrets
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import InputError
from pacbayes_jax.architectures._layers import Layers, log_stds
from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._monte_carlo import checked_scores, fresh_key
from pacbayes_jax.features._precision import Precision
from pacbayes_jax.models._file import Record, digest
from pacbayes_jax.models._format_1 import UNSORTED
from pacbayes_jax.models._network_parts import Parts, grid_log_std, groups_of
from pacbayes_jax.models._network_proof import Plan, prove, single_draw
from pacbayes_jax.models._network_rows import as_inputs, as_labels, encode
from pacbayes_jax.models._records import gaussian_from, gaussian_record, labels_record
from pacbayes_jax.models._saved import Columns, Saved
from pacbayes_jax.models._verify import Findings, certificate_differences
from pacbayes_jax.proof._draws import is_wrong
from pacbayes_jax.risks._sampled import check_key, key_of
from pacbayes_jax.rows._seeds import key_from
from pacbayes_jax.tables._types import column_types, rounded_to

# A network runs in float32, which another processor or another JAX rounds differently.
_TOLERANCE = 2e-5
_MEASURED = ("bound", "empirical_risk", "mc_risk", "bound_at_gamma_half")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Network(Saved):
    """A classifier with its guarantee, from `pb.networks.fit` or `pb.load`.

    Attributes:
        certificate: Its `bound` covers `predict`.
    """

    _KIND = "network"

    _parts: Parts
    _plan: Plan
    _labels: list[Any]
    _shape: tuple[int, ...]
    _data: str  # the digest of the rows that it was fitted on
    _precision: Precision | None = None  # None in format 1

    @property
    def classes(self) -> NDArray[Any]:
        """The labels, in the order of the network's outputs."""
        mixed = len({isinstance(label, str) for label in self._labels}) > 1
        return np.array(self._labels, object if mixed else None)

    def predict(self, X: Any, *, key: jax.Array | None = None) -> NDArray[Any]:
        """The predictor that `certificate.bound` covers, in the target's own labels.

        A Gibbs predictor draws a network for each row, by the very sampler that was certified:
        from `key`, hashed with the rows, or else from the operating system's entropy. The same key
        and rows repeat their draws, so use a new key where rows recur.
        """
        if self._parts.weights is not None:
            return self.predict_mean(X)
        if key is None:
            key = key_of(np.frombuffer(secrets.token_bytes(8), np.uint32))
        check_key(key)
        X = self._rows(X)
        inputs, key = self._parts.inputs(X), key_from(key, X) if self._plan.format > 1 else key
        draws = self._parts.draws(-1, inputs, np.zeros(len(inputs), np.intp))
        blocks = draws.blocks(fresh_key(key, None), passes=1)
        winners = [checked_scores(rows, drawn.scores).argmax(axis=1) for rows, drawn in blocks]
        return self.classes[np.concatenate(winners)]

    def predict_mean(self, X: Any) -> NDArray[Any]:
        """A repeatable prediction. For a Gibbs predictor it uses the mean weights, with no bound.

        No theorem covers a network's mean weights. For one network that has a bound, fit with
        predictor="deterministic".
        """
        parts = self._parts
        weights = parts.gaussians[-1].mean if parts.weights is None else parts.weights
        return self.classes[parts.scores(weights, self._rows(X)).argmax(axis=1)]

    def risk(self, X: Any, y: Any) -> float:
        """The error rate of `predict` on these rows. For a Gibbs predictor it is an estimate.

        An unknown label counts as an error.
        """
        parts, X = self._parts, self._rows(X)
        codes = encode(as_labels(y, len(X)), self._labels, strict=False)
        X, y = X[codes >= 0], codes[codes >= 0]
        if parts.weights is not None:
            errors = float(is_wrong(parts.scores(parts.weights, X), y).sum())
        else:
            draws = parts.draws(-1, parts.inputs(X), y)
            passes = draws.default_passes()
            blocks = draws.blocks(fresh_key(jax.random.key(0), None), passes)
            errors = sum(draws.losses(*block).sum() for block in blocks) / passes
        return float(errors + len(codes) - len(y)) / len(codes)

    def _rows(self, X: Any) -> NDArray[np.float32]:
        """New rows. The proof too saw float32, so only half precision needs a check."""
        rows = as_inputs(X, self._shape)
        if self._precision is None:
            return rows
        for doubt in self._precision.doubts(column_types(np.asarray(X))):
            warnings.warn(doubt, stacklevel=3)
        (half,) = self._precision.types or ()
        return (
            rounded_to(half, rows).astype(np.float32) if half in ("float16", "bfloat16") else rows
        )

    def _check(self, X: Any, y: Any, groups: Any) -> Findings:
        if groups is not None:
            return Findings(("The network was fitted without groups, but some were given.",))
        X = as_inputs(X, self._shape)
        y = encode(as_labels(y, len(X)), self._labels, strict=True)
        if digest([X, y]) != self._data:
            return Findings(
                ("These are not the rows and labels that were fitted, in their order.",)
            )
        parts, seed = self._parts, self._plan.seed_for(self._data)
        if flaws := tuple(_flaws(parts, seed, len(y))):
            return Findings(flaws)
        found = _reconciled(prove(parts, self._plan, seed, X, y)[0], self.certificate)
        return Findings(
            differences=tuple(certificate_differences(self.certificate, found)),
            checked=(
                "The rows are those that the network was fitted on.",
                "The split, the errors, any draws and divergences, and the bound were computed "
                f"again from the stored weights. Rates agree to {_TOLERANCE:g}.",
            ),
            trusted=(
                "No prior, fixed layer or held-out network in the file, and no parameter of its "
                "theorem, depends on the rows that score it; and the seed was not picked for its "
                "result. Rebuilding does not cover networks, so only a new fit can show that.",
                *[UNSORTED] * (self._plan.format == 1),
            ),
        )

    def _columns(self) -> Columns:
        return Columns(tuple(map(str, range(math.prod(self._shape)))), labels=self._labels)

    def _record(self) -> Record:
        parts = self._parts
        if not isinstance(parts.architecture, Layers):
            raise InputError(
                "A custom network cannot be saved, because a model file holds no code. Use mlp or "
                "cnn; or keep fit's checkpoint, from which the same call rebuilds this model."
            )
        return {
            "architecture": vars(parts.architecture),
            "rows": {"shape": self._shape, "labels": labels_record(self._labels)},
            "data": self._data,
            "precision": self._precision and vars(self._precision),
            "plan": vars(self._plan),
            "route": {"starts": parts.starts, "grid": parts.grid, "lam": parts.lam},
            "fixed": parts.fixed,
            "gaussians": [gaussian_record(gaussian) for gaussian in parts.gaussians],
            "weights": parts.weights,
        }

    @classmethod
    def _from_record(
        cls, certificate: Certificate, record: Record, features: Callable[[Any], Any] | None
    ) -> Self:
        if features is not None:
            raise InputError("This file holds a network, which takes no features=. Leave it out.")
        route, rows = record["route"], record["rows"]
        parts = Parts(
            Layers(**{name: tuple(widths) for name, widths in record["architecture"].items()}),
            starts=tuple(route["starts"]),
            fixed=record["fixed"],
            gaussians=tuple(map(gaussian_from, record["gaussians"])),
            grid=tuple(route["grid"]),
            lam=route["lam"],
            weights=record["weights"],
        )
        plan = Plan(**record["plan"])
        precision = record["precision"] and Precision(**record["precision"])
        labels, shape = rows["labels"], tuple(rows["shape"])
        return cls(certificate, parts, plan, labels, shape, record["data"], precision)


def _flaws(parts: Parts, seed: int, n: int) -> Iterator[str]:
    """What the proof takes for granted of parts that came from `fit`."""
    starts = list(parts.starts)
    stages = len(parts.gaussians) - 1 if parts.gaussians else 1
    if starts != sorted(set(starts)) or starts[0] < 0 or starts[-1] >= n or len(starts) != stages:
        yield "The stages do not divide the rows."
    if parts.grid:
        prior = parts.gaussians[0]
        groups, leaves = groups_of(parts.head, prior.mean), jax.tree.leaves(log_stds(prior))
        if min(parts.grid) < 1 or any(
            np.any(leaf != grid_log_std(parts.grid[group]))
            for leaf, group in zip(leaves, groups, strict=True)
        ):
            yield "The prior's variance is not at the place on its grid that was paid for."
    if parts.gaussians and parts.weights is not None:
        posterior = parts.gaussians[-1]
        trees = (parts.weights, single_draw(posterior, seed), log_stds(posterior))
        triples = zip(*map(jax.tree.leaves, trees), strict=True)
        if not all(np.all(np.abs(a - b) <= 1e-4 * np.exp(s)) for a, b, s in triples):
            yield "The weights are not the draw that the seed makes from the posterior."


def _reconciled(found: Certificate, stored: Certificate) -> Certificate:
    """The recomputed certificate, with the stored rates wherever they differ only by rounding."""

    def merged(ours: Any, theirs: Any) -> dict[str, Any]:
        shared = [name for name in _MEASURED if name in ours and name in theirs]
        return {
            name: theirs[name] for name in shared if abs(ours[name] - theirs[name]) <= _TOLERANCE
        }

    parameters = dict(found.parameters) | merged(found.parameters, stored.parameters)
    return dataclasses.replace(found, parameters=parameters, **merged(vars(found), vars(stored)))
