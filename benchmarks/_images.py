"""MNIST and Fashion-MNIST, each as the pairs (images, labels) for training and for testing."""

import gzip
import math

import numpy as np

DESIGNS = 1000  # shows what paying for a choice among so many designs would cost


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


def among_designs(certificate):
    """Describes the same posterior's kl bound, with each share of delta divided by `DESIGNS`."""
    from pacbayes_jax.bounds import binary_kl, kl_inv_upper

    n, risk, drawn = certificate.n, certificate.empirical_risk, certificate.parameters
    spent = binary_kl(risk, certificate.bound) + math.log(DESIGNS) / n
    if "delta_mc" in drawn:
        nats = math.log(DESIGNS / drawn["delta_mc"])
        risk = kl_inv_upper(drawn["mc_risk"], nats / (n * drawn["passes"]))
    return f"bound at delta / {DESIGNS} {kl_inv_upper(risk, spent):.5f}"


def binary_task(folder, negative, positive):
    """Some of MNIST's training digits: pixels in [0, 1] with a column of ones, and 0 or 1."""
    images, digits = mnist(folder)[0]
    kept = np.isin(digits, [*negative, *positive])
    pixels = images[kept].reshape(kept.sum(), -1) / np.float32(255)
    X = np.column_stack([pixels, np.ones(len(pixels), np.float32)])
    return X, np.isin(digits[kept], list(positive)).astype(np.int32)
