"""Rows that a predictor cannot tell apart, whose scores tie whatever its weights.

Equal scores do not show a tie, nor do unequal ones rule it out: their last bits depend on the block
of rows that they were computed in. Equal inputs do show one.
"""

import collections
import hashlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Indices
from pacbayes_jax.features._maps import Features, Radial
from pacbayes_jax.models._stage import Stage
from pacbayes_jax.models.routes._route import Sample
from pacbayes_jax.rows._blocks import host_blocks
from pacbayes_jax.tables._table import Table


def tied_pairs(
    stage: Stage, table: Table, sample: Sample, positives: Indices, negatives: Indices
) -> int:
    """How many pairs of a positive row and a negative one certainly tie, and count one half."""
    if not sample.halves_ties or not len(positives) or not len(negatives):
        return 0
    rows = np.concatenate([positives, negatives])
    scores, slack = (part[:, 0] for part in sample.marks(stage, table).scores(rows))
    # Only a row that scores about the same as another can tie, and in most tables few do.
    order = np.argsort(scores)
    close = np.diff(scores[order]) <= 2 * slack.max()
    suspects = np.sort(order[np.r_[False, close] | np.r_[close, False]])
    ours, theirs = (
        collections.Counter(_fingerprints(stage.features, table, np.sort(rows[side])))
        for side in np.split(suspects, [np.searchsorted(suspects, len(positives))])
    )
    return sum(count * theirs[row] for row, count in ours.items())


def are_tied(features: Features, table: Table, ones: Indices, others: Indices) -> NDArray[np.bool_]:
    """Whether each of `ones` certainly ties with the row beside it in `others`."""
    pairs = zip(*(_fingerprints(features, table, rows) for rows in (ones, others)), strict=True)
    return np.array([one == other for one, other in pairs], bool)


def _fingerprints(features: Features, table: Table, rows: Indices) -> Iterator[bytes]:
    """A digest of each row's features. A kernel's depend on the block, so its input stands in."""
    maps = tuple(f.inner if isinstance(f, Radial) else f for f in features.maps)
    exact = Features(features.encoder, maps)
    for block in host_blocks(rows, exact(table.take(np.arange(1))).size):
        for row in np.ascontiguousarray(exact(table.take(block)) + 0.0):  # -0.0 becomes 0.0
            yield hashlib.sha256(row.data).digest()
