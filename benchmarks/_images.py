"""MNIST and Fashion-MNIST, each as the pairs (images, labels) for training and for testing."""

import gzip

import numpy as np


def mnist(folder):
    with np.load(folder / "mnist.npz") as data:
        return [(data[f"x_{part}"], data[f"y_{part}"]) for part in ("train", "test")]


def fashion(folder):
    def read(name, header):
        content = gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return [
        (read(f"{part}-images-idx3", 16).reshape(-1, 28, 28), read(f"{part}-labels-idx1", 8))
        for part in ("train", "t10k")
    ]


def binary_task(folder, negative, positive):
    """Some of MNIST's training digits: pixels in [0, 1] with a column of ones, and 0 or 1."""
    images, digits = mnist(folder)[0]
    kept = np.isin(digits, [*negative, *positive])
    pixels = images[kept].reshape(kept.sum(), -1) / np.float32(255)
    X = np.column_stack([pixels, np.ones(len(pixels), np.float32)])
    return X, np.isin(digits[kept], list(positive)).astype(np.int32)
