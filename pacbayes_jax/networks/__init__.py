"""Certified neural networks: `fit` takes an architecture and data to a model with its guarantee.

`mlp` and `cnn` are built in, and `custom` wraps any JAX classifier. For a loop of your own,
`zero_one` is their risk.
"""

from pacbayes_jax.architectures._architecture import Architecture, custom
from pacbayes_jax.architectures._layers import cnn, mlp
from pacbayes_jax.models._network import Network
from pacbayes_jax.networks._fit import fit
from pacbayes_jax.networks._jitter import jitter
from pacbayes_jax.risks._network import zero_one

__all__ = ["Architecture", "Network", "cnn", "custom", "fit", "jitter", "mlp", "zero_one"]
