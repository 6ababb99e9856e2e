"""Opening a model file of any kind."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

from pacbayes_jax._errors import InputError, VerificationError
from pacbayes_jax._files import StrPath
from pacbayes_jax.models import _file
from pacbayes_jax.models._audit import Audit
from pacbayes_jax.models._format_1 import upgraded
from pacbayes_jax.models._model import Model
from pacbayes_jax.models._network import Network
from pacbayes_jax.models._records import certificate_from
from pacbayes_jax.models._saved import Saved

_KINDS: tuple[type[Saved], ...] = (Model, Audit, Network)


def load(path: StrPath, *, features: Callable[[Any], Any] | None = None) -> Any:
    """Opens a file from `save` or `--out`. No code in it is run.

    Args:
        path: The file. One that has changed since it was saved is refused.
        features: The function that was given to `fit` as `features`, if any: a file holds no code.
            The bound covers only that very function, which `verify` can check and this cannot.
    """
    model, changed = open_model(path, features)
    if changed:
        raise VerificationError(
            f"In {os.fspath(path)!r}, these parts have changed since it was saved, so its "
            f"certificate is void: {', '.join(changed)}. Copy the file again."
        )
    return model


def open_model(path: StrPath, features: Callable[[Any], Any] | None) -> tuple[Saved, list[str]]:
    """The model even if it has changed, with the parts that have."""
    kind, version, record, changed = _file.read(path)
    try:
        cls = {cls._KIND: cls for cls in _KINDS}.get(kind)
        if cls is None:
            raise InputError(
                f"{os.fspath(path)!r} holds a {kind!r:.40}, which this release cannot open as a "
                f"model. Pass a file from model.save, or upgrade {_file.FORMAT}."
            )
        if version == 1:
            record = upgraded(kind, record)
        model = cls._from_record(certificate_from(record["certificate"]), record, features)
        return dataclasses.replace(model, _source=record["source"]), changed
    except InputError:
        raise
    except _file.MALFORMED as error:
        raise _file.damaged(path, error) from None
