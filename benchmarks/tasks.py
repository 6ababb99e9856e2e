"""How tight `pb.fit` is on images, many classes and regression.

    python benchmarks/tasks.py DATA [--fashion FOLDER] [--only NAME]...

DATA holds mnist.npz, letter.csv, concrete.csv and kin8nm.csv; FOLDER holds Fashion-MNIST's IDX
files. A table has no test set, so its bound is for all its rows, and its test risk is that of a
second model, fitted on four fifths of them.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
from _images import among_designs, fashion, mnist

import pacbayes_jax as pb


def table(name):
    def load(options):
        frame = pd.read_csv(options.data / f"{name}.csv")
        return (frame.iloc[:, :-1], frame.iloc[:, -1]), None

    return load


IMAGE = {"features": "image", "prior": "data-free"}
ROUTES = [{}, {"prior": "learned"}, {"predictor": "deterministic"}]
TASKS = {
    "mnist": (lambda options: mnist(options.data), [IMAGE, {}]),
    "fashion": (lambda options: fashion(options.fashion), [IMAGE, {}]),
    "letter": (table("letter"), ROUTES),
    **{
        name: (table(name), [route | {"loss": loss} for route in ROUTES])
        for name, loss in (("concrete", pb.losses.absolute(clip=20)), ("kin8nm", "auto"))
    },
}


def measure(train, test, settings):
    start = time.perf_counter()
    model = pb.fit(*train, **settings)
    seconds, certificate = time.perf_counter() - start, model.certificate
    if test is None:
        X, y = train
        held, kept = pb.split_rows(X, y, prior_fraction=0.2, seed=1)
        model, test = pb.fit(X.iloc[kept], y.iloc[kept], **settings), (X.iloc[held], y.iloc[held])
    return (
        f"{certificate.theorem:22} bound {certificate.bound:.5g}  KL {certificate.kl:.1f}  "
        f"hold-out {certificate.holdout_bound:.5g}  test {model.risk(*test):.4g} "
        f"(that model's bound {model.certificate.bound:.5g})  "
        f"largest loss {certificate.max_loss:g}  {seconds:.0f} s"
    ) + (f"  {among_designs(certificate)}" if settings is IMAGE else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--fashion", type=Path)
    parser.add_argument("--only", action="append", choices=TASKS)
    options = parser.parse_args()
    for name in options.only or TASKS:
        if name == "fashion" and options.fashion is None:
            print("fashion: skipped, for want of --fashion")
            continue
        load, variants = TASKS[name]
        train, test = load(options)
        for settings in variants:
            route = settings.get("prior", settings.get("predictor", "default"))
            print(f"{name:9} {route:14} {measure(train, test, settings)}", flush=True)


if __name__ == "__main__":
    main()
