"""Binary tasks from MNIST's training images."""

from collections.abc import Collection
from pathlib import Path

import numpy as np


def binary_task(
    folder: Path, negative: Collection[int], positive: Collection[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Pixels in [0, 1] with a column of ones, and labels in {0, 1}, from `folder/mnist.npz`."""
    with np.load(folder / "mnist.npz") as arrays:
        images, digits = arrays["x_train"], arrays["y_train"]
    kept = np.isin(digits, [*negative, *positive])
    pixels = images[kept].reshape(kept.sum(), -1) / np.float32(255)
    X = np.column_stack([pixels, np.ones(len(pixels), np.float32)])
    return X, np.isin(digits[kept], list(positive)).astype(np.int32)
