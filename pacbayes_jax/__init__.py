"""PAC-Bayes learning in JAX: train on a bound, and end with a certificate.

Three levels, each usable without the next: the theorems in `bounds`; the parts (Gaussians,
`risks`, `objective`, `train`, `certify`); and `fit`, which takes a table to a certified model.
"""

from pacbayes_jax import bounds, losses, risks, training
from pacbayes_jax._checks import InputError
from pacbayes_jax.certificates import (
    Certificate,
    certify,
    certify_holdout,
    kl_budget,
    rows_needed,
)
from pacbayes_jax.fitting import fit
from pacbayes_jax.gaussians import (
    DiagonalGaussian,
    FullGaussian,
    Gaussian,
    IsotropicGaussian,
    chi_square,
    f_divergence,
    kl,
    renyi,
)
from pacbayes_jax.models import Model
from pacbayes_jax.rows import split
from pacbayes_jax.tables import Schema
from pacbayes_jax.training import objective, train

__all__ = [
    "Certificate",
    "DiagonalGaussian",
    "FullGaussian",
    "Gaussian",
    "InputError",
    "IsotropicGaussian",
    "Model",
    "Schema",
    "bounds",
    "certify",
    "certify_holdout",
    "chi_square",
    "f_divergence",
    "fit",
    "kl",
    "kl_budget",
    "losses",
    "objective",
    "renyi",
    "risks",
    "rows_needed",
    "split",
    "train",
    "training",
]
