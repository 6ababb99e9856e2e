"""PAC-Bayes learning in JAX: train on a bound, and end with a certificate.

Three levels, each usable without the next: the theorems in `bounds`; the parts (Gaussians,
`risks`, `objective`, `train`, `certify`); and `fit`, which takes a table to a certified model.
"""

import lazy_loader

# The public names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
