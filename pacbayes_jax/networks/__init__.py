"""Certified neural networks: `fit` takes an architecture and data to a model with its guarantee.

`mlp` and `cnn` are built in, and `custom` wraps any JAX classifier. For a loop of your own,
`zero_one` is their risk.
"""

from pacbayes_jax.architectures import Architecture, cnn, custom, mlp
from pacbayes_jax.models import Network
from pacbayes_jax.networks._fit import fit
from pacbayes_jax.networks._jitter import jitter
from pacbayes_jax.risks.internal import zero_one

__all__ = ["Architecture", "Network", "cnn", "custom", "fit", "jitter", "mlp", "zero_one"]
