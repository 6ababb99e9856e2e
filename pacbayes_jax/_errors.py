"""The package's errors. This module imports nothing heavy, so the command starts quickly."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the argument, the value received and the remedy."""


class VerificationError(InputError):
    """A certificate does not follow from its model and data. The message says what differs."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {error.name}. In the project\'s folder, run: pip install ".[{extra}]"',
            name=error.name,
        ) from None
