"""Fixed features of a grey image, region by region. Each image is treated by itself.

A saved model names its `Description`, and is verified on what that computes. So any change to a
constant here needs a new name.
"""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import correlate1d

from pacbayes_jax._checks import Floats

Description = Literal["edges", "shape and texture"]

_PIECE_PIXELS = 100_000  # so that the eight planes of a piece stay in cache
_TINY = np.finfo(float).tiny
_GRID, _SHAPE_GRID = 7, 6
_SIDE = 28  # in pixels, at which shape and texture are measured
_SPREAD = 0.22 * _SIDE  # the std of a straightened figure's mass, along its longer axis
_ASPECT = 0.8  # how far the shorter axis is stretched to match it, from 0 to 1
_FILTERS = ((0.25, 0.5, 0.25), (-0.5, 0, 0.5), (-0.25, 0.5, -0.25))  # level, slope and ridge
_LENGTHS = (14, 14, 5)  # the norms of the edges, the texture and the brightness


def image_features(images: NDArray[Any], description: Description = "edges") -> Floats:
    """Returns a row of features for each image, whatever the pixels' units."""
    pixels = max(images.size, len(images) * _SIDE**2)  # small images may be enlarged
    pieces = np.array_split(images, min(len(images), math.ceil(pixels / _PIECE_PIXELS)))
    describe = {"edges": _edges, "shape and texture": _shape_and_texture}[description]
    return np.concatenate([describe(_peaking_at_1(piece.astype(float))) for piece in pieces])


def _edges(images: Floats) -> Floats:
    """Returns how much edge runs in each of 8 directions, on a 7 x 7 grid."""
    return _standardised(_pooled(_directions(images), _GRID))


def _shape_and_texture(images: Floats) -> Floats:
    """Returns the edges of the straightened figure, and the texture and brightness of the image.

    A prior that has seen no data pays in KL for every variation that the model must learn to
    ignore. So the edges leave out the figure's place, size and slant, and the texture leaves out
    which side is the left. The brightness keeps all of these, at a lower weight.
    """
    # The figure is whatever differs from the background, whether it is lighter or darker.
    border = np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], 1)
    figures = np.abs(images - np.median(border, axis=1)[:, None, None])
    down, across = map(_resizing, images.shape[1:])
    figures = _peaking_at_1(down @ figures @ across.T)
    edges = _pooled(_directions(np.sqrt(_straightened(figures))), _SHAPE_GRID)

    roots, filters = np.sqrt(figures), [_band(taps) for taps in _FILTERS]
    planes = [np.abs(a @ part) for part in (roots @ b.T for b in filters) for a in filters]
    texture = _pooled(planes[1:], _GRID)
    texture = (texture + texture[..., ::-1])[..., : _GRID // 2 + 1]
    # All the planes of a cell rise and fall together, which would drown their differences.
    blocks = [part - part.mean(axis=1, keepdims=True) / 2 for part in (edges, texture)]
    blocks.append(_pooled(planes[:1], _SHAPE_GRID))
    return np.concatenate(
        [
            _standardised(block) * length / math.sqrt(block[0].size)
            for block, length in zip(blocks, _LENGTHS, strict=True)
        ],
        axis=1,
    )


def _straightened(figures: Floats) -> Floats:
    """Returns each figure centred, upright and at a standard size, by the moments of its mass."""
    pixels = np.arange(_SIDE)
    places = pixels - (_SIDE - 1) / 2
    mass = figures / np.maximum(figures.sum(axis=(1, 2), keepdims=True), _TINY)
    by_row, by_column = mass.sum(axis=2), mass.sum(axis=1)
    y, x = by_row @ places, by_column @ places
    # A pixel is a square, whose own variance keeps a dot or a line from having no size.
    yy, xx = by_row @ places**2 - y * y + 1 / 12, by_column @ places**2 - x * x + 1 / 12
    slant = (mass @ places @ places - x * y) / yy
    stds = np.sqrt([yy, xx - slant * slant * yy])
    down, across = (stds**_ASPECT * stds.max(axis=0) ** (1 - _ASPECT) / _SPREAD)[..., None] * places
    # Linear interpolation: first between rows, and then within each.
    rows = np.maximum(1 - np.abs((y[:, None] + down)[..., None] - places), 0) @ figures
    columns = (x[:, None] + slant[:, None] * down)[..., None] + across[:, None] - places[0]
    left, part = np.divmod(np.clip(columns + 1, 0, _SIDE + 1), 1)
    padded, left = np.pad(rows, ((0, 0), (0, 0), (1, 2))), left.astype(np.intp)
    before, after = (np.take_along_axis(padded, left + i, axis=2) for i in (0, 1))
    return before * (1 - part) + after * part


def _directions(images: Floats) -> list[Floats]:
    """Returns a plane for each of 8 directions, with how much of the gradient points that way."""
    dx, dy = (
        correlate1d(correlate1d(images, [-1, 0, 1], along), [1, 2, 1], other)
        for along, other in ((2, 1), (1, 2))
    )
    # Each gradient is a sum of its two nearest directions: one on an axis, one on a diagonal.
    axes = [sign * a - np.abs(b) for a, b in ((dx, dy), (dy, dx)) for sign in (1, -1)]
    diagonals = [math.sqrt(2) * np.minimum(a, b) for a in (dx, -dx) for b in (dy, -dy)]
    return [np.maximum(plane, 0) for plane in axes + diagonals]


def _pooled(planes: list[Floats], grid: int) -> Floats:
    """Returns the root of each plane's sum in each cell, as (images, planes, grid, grid)."""
    down, across = (_windows(size, grid) for size in planes[0].shape[1:])
    return np.sqrt(np.stack([down @ (plane @ across.T) for plane in planes], axis=1))


def _windows(size: int, grid: int) -> Floats:
    """Returns a Gaussian window for each cell of the grid, wide enough to avoid aliasing."""
    spacing = size / grid
    offsets = np.arange(size) + 0.5 - (np.arange(grid)[:, None] + 0.5) * spacing
    return np.exp(-((offsets * math.pi / spacing) ** 2) / 4)


def _resizing(size: int) -> Floats:
    """Returns the matrix that takes a line of pixels to the standard side, without aliasing."""
    step = size / _SIDE
    offsets = np.arange(size) + 0.5 - (np.arange(_SIDE)[:, None] + 0.5) * step
    tents = np.maximum(1 - np.abs(offsets) / max(step, 1), 0)
    return tents / tents.sum(axis=1, keepdims=True)


def _band(taps: tuple[float, ...]) -> Floats:
    return correlate1d(np.eye(_SIDE), taps, axis=0, mode="constant")


def _peaking_at_1(images: Floats) -> Floats:
    return images / np.maximum(np.abs(images).max(axis=(1, 2), keepdims=True), _TINY)


def _standardised(blocks: Floats) -> Floats:
    """Returns each image's numbers in a row, with a mean of 0 and a std of 1."""
    rows = blocks.reshape(len(blocks), -1)
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows / np.maximum(rows.std(axis=1, keepdims=True), _TINY)
