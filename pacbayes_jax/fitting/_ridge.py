"""Ridge regression on a feature map: its leave-one-out predictions, and its weights.

Least squares serves classes as well as numbers, and gives every penalty's leave-one-out error
from one eigendecomposition.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky

from pacbayes_jax._checks import Floats
from pacbayes_jax.features._maps import Map, Radial
from pacbayes_jax.rows._blocks import host_blocks

_PENALTIES = np.logspace(-5, 2, 15)
_JITTER = 1e-8


def leave_one_out(f: Map, rows: Floats, targets: Floats) -> tuple[float, Floats]:
    """The best penalty, and each row's prediction from the others. A radial map centres on all."""
    design = f(rows)
    if isinstance(f, Radial):
        spectrum, basis = np.linalg.eigh(design + 1)
    elif design.shape[1] >= len(rows):
        spectrum, basis = np.linalg.eigh(design @ design.T + 1)
    else:
        basis, singular, _ = np.linalg.svd(_with_intercept(design), full_matrices=False)
        spectrum = singular**2
    spectrum = np.maximum(spectrum, 0)
    projected, squares = basis.T @ targets, basis**2

    def residuals(penalty: float) -> Floats:
        kept = spectrum / (spectrum + penalty)
        return (targets - basis @ (kept[:, None] * projected)) / (1 - squares @ kept)[:, None]

    penalty = min(_PENALTIES, key=lambda penalty: float(np.sum(residuals(penalty) ** 2)))
    return penalty, targets - residuals(penalty)


def solve(f: Map, rows: Floats, targets: Floats, penalty: float) -> Floats:
    """A weight for each feature and target; the last row is the intercept."""
    width = f(rows[:1]).shape[1]
    if isinstance(f, Radial) and width == len(rows):
        dual = _solve(f(rows) + 1, penalty, targets)
        return np.vstack([dual, dual.sum(axis=0)])
    if width >= len(rows):
        design = _with_intercept(f(rows))
        return design.T @ _solve(design @ design.T, penalty, targets)

    gram, moment = np.zeros((width + 1, width + 1)), np.zeros((width + 1, targets.shape[1]))
    for block in host_blocks(np.arange(len(rows)), width + 1):
        design = _with_intercept(f(rows[block]))
        gram += design.T @ design
        moment += design.T @ targets[block]
    if not isinstance(f, Radial):
        return _solve(gram, penalty, moment)
    # With fewer centres than rows, the kernel's norm is w'Kw rather than w'w.
    gram[:-1, :-1] += penalty * f(f.centres)
    return _solve(gram, 1e-10 * gram.diagonal().mean(), moment)


def kernel_root(f: Radial) -> Floats:
    """The Cholesky factor of the centres' kernel matrix, which duplicates leave singular."""
    return cholesky(f(f.centres) + _JITTER * np.eye(len(f.centres)), lower=True)


def _with_intercept(design: Floats) -> Floats:
    return np.column_stack([design, np.ones(len(design))])


def _solve(matrix: Floats, penalty: float, right: Floats) -> Floats:
    matrix[np.diag_indices_from(matrix)] += penalty
    return cho_solve(cho_factor(matrix, overwrite_a=True, check_finite=False), right)
