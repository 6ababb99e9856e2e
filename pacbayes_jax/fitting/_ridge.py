"""Ridge regression on a feature map: its leave-one-out predictions, and its weights.

Least squares serves classes as well as numbers, and gives every penalty's leave-one-out error
from one eigendecomposition.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.features import Map, Radial
from pacbayes_jax.rows import host_blocks

_PENALTIES = np.logspace(-5, 2, 15)
_JITTER = 1e-8


def leave_one_out(
    f: Map, rows: Floats, targets: Floats, weights: Floats, groups: Indices | None
) -> tuple[float, Floats]:
    """Returns the best penalty, and each row's prediction from the other rows or groups.

    A radial map must have these very rows as its centres.
    """
    design, root = f(rows), np.sqrt(weights)[:, None]
    if isinstance(f, Radial):
        spectrum, basis = np.linalg.eigh(root * (design + 1) * root.T)
    elif design.shape[1] >= len(rows):
        spectrum, basis = np.linalg.eigh(root * (design @ design.T + 1) * root.T)
    else:
        basis, singular, _ = np.linalg.svd(root * _with_intercept(design), full_matrices=False)
        spectrum = singular**2
    spectrum = np.maximum(spectrum, 0)
    projected, squares = basis.T @ (root * targets), basis**2
    batches = [] if groups is None else _batches(groups)

    def residuals(penalty: float) -> Floats:
        kept = spectrum / (spectrum + penalty)
        fitted = root * targets - basis @ (kept[:, None] * projected)
        left_out = fitted / (1 - squares @ kept)[:, None]
        for batch in batches:
            leverage = (basis[batch] * kept) @ basis[batch].mT
            left_out[batch] = np.linalg.solve(np.eye(batch.shape[1]) - leverage, fitted[batch])
        return left_out

    penalty = min(_PENALTIES, key=lambda penalty: float(np.sum(residuals(penalty) ** 2)))
    return penalty, targets - residuals(penalty) / root


def _batches(groups: Indices) -> list[Indices]:
    """Returns, for each group size above 1, a matrix with the indices of one group in each row."""
    rows = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[rows]]
    return [rows[sizes == size].reshape(-1, size) for size in np.unique(sizes[sizes > 1])]


def solve(f: Map, rows: Floats, targets: Floats, weights: Floats, penalty: float) -> Floats:
    """Returns a weight for each feature and target. The last row is the intercept."""
    width = f(rows[:1]).shape[1]
    if isinstance(f, Radial) and width == len(rows):
        dual = _solve(f(rows) + 1, penalty / weights, targets)
        return np.vstack([dual, dual.sum(axis=0)])
    if width >= len(rows):
        design = _with_intercept(f(rows))
        return design.T @ _solve(design @ design.T, penalty / weights, targets)

    gram, moment = np.zeros((width + 1, width + 1)), np.zeros((width + 1, targets.shape[1]))
    for block in host_blocks(np.arange(len(rows)), width + 1):
        design, root = _with_intercept(f(rows[block])), np.sqrt(weights[block])[:, None]
        design *= root
        gram += design.T @ design
        moment += design.T @ (root * targets[block])
    if not isinstance(f, Radial):
        return _solve(gram, penalty, moment)
    # With fewer centres than rows, the kernel's norm is w'Kw rather than w'w.
    gram[:-1, :-1] += penalty * f(f.centre_rows())
    return _solve(gram, 1e-10 * gram.diagonal().mean(), moment)


def kernel_root(f: Radial) -> Floats:
    """Returns the Cholesky factor of the centres' kernel matrix, with jitter for duplicates."""
    return cholesky(f(f.centre_rows()) + _JITTER * np.eye(len(f.centres)), lower=True)


def _with_intercept(design: Floats) -> Floats:
    return np.column_stack([design, np.ones(len(design))])


def _solve(matrix: Floats, penalty: Floats | float, right: Floats) -> Floats:
    matrix[np.diag_indices_from(matrix)] += penalty
    return cho_solve(cho_factor(matrix, overwrite_a=True, check_finite=False), right)
