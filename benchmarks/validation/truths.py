"""The truth behind each statement of a table's certificate, in a finite population."""

import functools

import numpy as np
from tally import Statement


def class_errors(population, guesses):
    return np.bincount(population.y, guesses != population.y) / np.bincount(population.y)


def risk(population, loss, guesses):
    """The mean loss of one guess for each row."""
    if loss in ("zero-one", "balanced"):
        return overall(population, loss, class_errors(population, guesses))
    errors = np.abs(guesses - population.y)
    if loss.name == "within":
        return np.mean(errors > loss.limit)
    return np.mean(np.minimum(errors, loss.limit) ** {"absolute": 1, "squared": 2}[loss.name])


def overall(population, loss, errors):
    """From each class's error."""
    return np.average(errors, weights=None if loss == "balanced" else np.bincount(population.y))


@functools.cache
def best_constant(population, loss):
    """Among the targets that occur, which can only overstate the best risk."""
    return min(risk(population, loss, constant) for constant in np.unique(population.y))


def separate(certificate, field, truth):
    """A statement whose measurement the certificate does not give."""
    unit = certificate.max_loss
    return Statement(getattr(certificate, field) / unit, truth / unit)


def classes(certificate, errors):
    labels = range(len(errors))
    measured = [certificate.class_risks[label] for label in labels]
    return Statement(
        [certificate.class_bounds[label] for label in labels],
        errors,
        [1.0 if one is None else one for one in measured],
    )


def auc(certificate, population, scores):
    """As a bound on the share of misranked pairs. A tie counts one half."""
    leads = scores[population.y == 1, None] - scores[population.y == 0]
    misranked = np.mean(1 - np.sign(leads)) / 2
    return Statement(1 - certificate.auc_bound, misranked, 1 - (certificate.empirical_auc or 0))
