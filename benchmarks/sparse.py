"""Sparse aggregation beside a cross-validated lasso: 100 rows, 500 columns, 5 that matter.

./run python benchmarks/sparse.py [DATA SETS]

No method is told the noise level or how many columns matter. The figure is the excess squared
error on new rows, computed exactly from the columns' covariance, over the noise's variance.
"""

import sys

import jax
import numpy as np
from sklearn.linear_model import LassoCV

import pacbayes_jax as pb

ROWS, COLUMNS, TRUE = 100, 500, 5
# The size of each true weight, where the noise has size 1, and neighbouring columns' correlation.
SETTINGS = {
    "weights of 1": (1.0, 0.0),
    "weights of 1, correlation 0.8": (1.0, 0.8),
    "weights of 4": (4.0, 0.0),
    "weights of 0.4": (0.4, 0.0),
}


def excess_errors(size, correlation, seed):
    rng = np.random.default_rng(seed)
    lags = np.abs(np.subtract.outer(np.arange(COLUMNS), np.arange(COLUMNS)))
    factor = np.linalg.cholesky(correlation**lags)
    X, truth = rng.normal(size=(ROWS, COLUMNS)) @ factor.T, np.zeros(COLUMNS)
    truth[rng.choice(COLUMNS, TRUE, replace=False)] = size * rng.choice([-1, 1], TRUE)
    y = X @ truth + rng.normal(size=ROWS)
    lasso = LassoCV(cv=5, fit_intercept=False, eps=0.01, max_iter=10_000).fit(X, y)
    estimates = [lasso.coef_] + [
        np.asarray(pb.gibbs.sparse_regression(X, y, key=jax.random.key(seed), prior=prior).mean)
        for prior in ("subsets", "heavy-tailed")
    ]
    return [np.sum(((estimate - truth) @ factor) ** 2) for estimate in estimates]


def main(data_sets=10):
    print(f"Mean ± standard error over {data_sets} data sets, and how often the lasso lost.\n")
    print("| setting | lasso | subsets | heavy-tailed |\n|---|---|---|---|")
    for name, setting in SETTINGS.items():
        errors = np.array([excess_errors(*setting, seed) for seed in range(data_sets)]).T
        cells = [f"{e.mean():.3f} ± {e.std(ddof=1) / data_sets**0.5:.3f}" for e in errors]
        wins = ["", *(f" ({np.sum(e < errors[0])})" for e in errors[1:])]
        print(f"| {name} | {' | '.join(map(str.__add__, cells, wins))} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
