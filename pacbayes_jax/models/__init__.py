"""The fitted model: it predicts, and it carries its certificate."""

from pacbayes_jax.models._model import Model

__all__ = ["Model"]
