"""Fixed features of a grey image: how much edge runs in each direction, region by region."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import correlate1d

from pacbayes_jax._checks import Floats

_GRID = 7
_PIECE_PIXELS = 100_000  # so that the eight planes of a piece stay in cache


def image_features(images: NDArray[Any]) -> Floats:
    """Returns each image's edges, in 8 directions on a 7 x 7 grid, whatever the pixels' units."""
    _, height, width = images.shape
    down, across = _pooling(height), _pooling(width)
    pieces = np.array_split(images, min(len(images), math.ceil(images.size / _PIECE_PIXELS)))
    return np.concatenate([_describe(piece.astype(float), down, across) for piece in pieces])


def _pooling(size: int) -> Floats:
    """Returns a Gaussian window for each cell of the grid, wide enough to avoid aliasing."""
    spacing = size / _GRID
    offsets = np.arange(size) + 0.5 - (np.arange(_GRID)[:, None] + 0.5) * spacing
    return np.exp(-((offsets * math.pi / spacing) ** 2) / 4)


def _describe(images: Floats, down: Floats, across: Floats) -> Floats:
    images /= np.maximum(np.abs(images).max(axis=(1, 2), keepdims=True), np.finfo(float).tiny)
    dx, dy = (
        correlate1d(correlate1d(images, [-1, 0, 1], along), [1, 2, 1], other)
        for along, other in ((2, 1), (1, 2))
    )
    # Each gradient is a sum of its two nearest directions: one on an axis, one on a diagonal.
    axes = [sign * a - np.abs(b) for a, b in ((dx, dy), (dy, dx)) for sign in (1, -1)]
    diagonals = [math.sqrt(2) * np.minimum(a, b) for a in (dx, -dx) for b in (dy, -dy)]
    pooled = [down @ (np.maximum(plane, 0) @ across.T) for plane in axes + diagonals]
    features = np.sqrt(np.stack(pooled, axis=1)).reshape(len(images), -1)
    features -= features.mean(axis=1, keepdims=True)
    return features / np.maximum(features.std(axis=1, keepdims=True), np.finfo(float).tiny)
