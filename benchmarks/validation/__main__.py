"""How often each kind of certificate is false, on simulated data sets whose true risk is known.

    python benchmarks/validation [--only KIND]... [--runs N] [--seed S] [--out JSON]

It prints a Markdown table, and writes the JSON again as each kind ends. The exit status is 1 if a
rate is significantly above its delta. docs/validation.md explains the columns.
"""

import argparse
import collections
import dataclasses
import json
import sys
import warnings
import zlib
from importlib import metadata
from pathlib import Path

import across_tasks
import annealing
import audits
import domains
import fits
import generalised
import learners
import low_rank
import networks
import own_loop
import parts
import policies
import processes
import questions
import ranking
import sparse_tables
import votes
import weights
from populations import Study
from tally import HEADER, Row, faults

KINDS = parts.KINDS | audits.KINDS | fits.KINDS | generalised.KINDS | networks.KINDS
KINDS |= own_loop.KINDS | weights.KINDS | low_rank.KINDS | sparse_tables.KINDS
KINDS |= processes.KINDS | votes.KINDS | policies.KINDS | across_tasks.KINDS
KINDS |= ranking.KINDS | domains.KINDS | annealing.KINDS | learners.KINDS | questions.KINDS


def simulate(kind, runs, seed, is_sorted):
    """Each data set has its own seed, so that neither --only nor --runs changes it."""
    found = collections.defaultdict(list)
    for run in range(runs):
        rng = Study([seed, zlib.crc32(kind.encode()), run], is_sorted)
        for name, statement in KINDS[kind](rng):
            found[name].append(statement)
    return [Row.of(kind, name, statements) for name, statements in found.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--only", action="append", choices=KINDS, metavar="KIND", help=", ".join(KINDS)
    )
    parser.add_argument("--runs", type=int, default=1000, help="data sets of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, metavar="JSON")
    options = parser.parse_args()
    if options.runs < 2 or options.seed < 0:
        parser.error("--runs must be at least 2, and --seed at least 0.")

    # These tables are meant to be too small and too wide, and the library says so each time.
    warnings.simplefilter("ignore", UserWarning)
    versions = {name: metadata.version(name) for name in ("pacbayes-jax", "jax", "numpy", "scipy")}
    rows = []
    print(HEADER)
    for kind in dict.fromkeys(options.only or KINDS):
        fresh = simulate(kind, options.runs, options.seed, is_sorted=False)
        if kind not in (*generalised.IN_TIME_ORDER, *questions.IN_TIME_ORDER):
            twins = zip(fresh, simulate(kind, options.runs, options.seed, True), strict=True)
            fresh = [dataclasses.replace(row, if_sorted=twin) for row, twin in twins]
        print(*fresh, sep="\n", flush=True)
        rows += fresh
        if options.out:
            record = {"seed": options.seed, "versions": versions}
            record["rows"] = list(map(dataclasses.asdict, rows))
            options.out.write_text(json.dumps(record, indent=2))
    found = list(faults(rows))
    print("", *found or ["No rate is significantly above its delta."], sep="\n")
    sys.exit(bool(found))


main()
