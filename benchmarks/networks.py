"""Certificates for networks, beside the published records.

    python benchmarks/networks.py ROW DATA [--checkpoint FILE] [--save FILE]

DATA is a folder with mnist.npz or, for the rows of Fashion-MNIST, with its IDX files.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from _images import among_designs, fashion, mnist

import pacbayes_jax as pb
from pacbayes_jax.networks import cnn, jitter, mlp


def halves(folder):
    """Digits 0-4 against 5-9, on as many rows as the record had."""
    return [(images[:55_000], digits[:55_000] > 4) for images, digits in mnist(folder)]


CLOTHES = jitter(shift=1.5, rotate=0, zoom=0, flip=True)
DATA_FREE = cnn([16, 32], hidden=[]), {"prior": "data-free", "epochs": 20, "delta": 0.05}
ROWS = {
    "mnist": (mnist, cnn(), {"augment": jitter(), "prior_epochs": 15}),
    "fashion": (
        fashion,
        cnn(),
        {"augment": CLOTHES, "prior_fraction": 0.75, "prior_epochs": 25, "delta": 0.05},
    ),
    "half": (mnist, mlp(), {"augment": jitter(), "prior_fraction": 0.5, "prior_epochs": 60}),
    "recursive": (mnist, mlp(), {"prior": "recursive", "stages": 8}),
    "binary": (halves, mlp([600]), {"prior": "data-free", "epochs": 200, "passes": 128}),
    "mnist-free": (mnist, *DATA_FREE),
    "fashion-free": (fashion, *DATA_FREE),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("row", choices=ROWS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--checkpoint", type=Path, help="resumes; the time is then only the rest")
    parser.add_argument("--save", type=Path)
    options = parser.parse_args()
    load, architecture, settings = ROWS[options.row]
    (X, y), test = ((images / np.float32(255), labels) for images, labels in load(options.data))

    start = time.perf_counter()
    settings = {"delta": 0.035, "checkpoint": options.checkpoint} | settings
    model = pb.networks.fit(architecture, X, y, **settings)
    seconds, certificate = time.perf_counter() - start, model.certificate
    print(
        f"{options.row}: bound {certificate.bound:.5f} at delta {certificate.delta}  "
        f"n {certificate.n}  measured {certificate.empirical_risk:.5f}  KL {certificate.kl:.2f}  "
        f"test error {model.risk(*test):.5f}  hold-out {certificate.holdout_bound:.5f}  "
        f"{seconds:.0f} s\n{certificate.theorem} {certificate.parameters}"
    )
    if settings.get("prior") == "data-free":
        print(among_designs(certificate))
    if options.save:
        model.save(options.save)


if __name__ == "__main__":
    main()
