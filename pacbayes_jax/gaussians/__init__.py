"""Gaussian priors and posteriors as pytrees, and the divergences between them."""

from pacbayes_jax.gaussians._divergences import chi_square, f_divergence, kl, renyi
from pacbayes_jax.gaussians._families import Gaussian
from pacbayes_jax.gaussians.diagonal import DiagonalGaussian, IsotropicGaussian
from pacbayes_jax.gaussians.full import FullGaussian

__all__ = [
    "DiagonalGaussian",
    "FullGaussian",
    "Gaussian",
    "IsotropicGaussian",
    "chi_square",
    "f_divergence",
    "kl",
    "renyi",
]
