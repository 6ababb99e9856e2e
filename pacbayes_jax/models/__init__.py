"""The fitted model: it predicts, it carries its certificate, and it can be saved and checked."""

from pacbayes_jax.models._audit import Audit
from pacbayes_jax.models._load import load
from pacbayes_jax.models._model import Model
from pacbayes_jax.models._verify import Verification

__all__ = ["Audit", "Model", "Verification", "load"]
