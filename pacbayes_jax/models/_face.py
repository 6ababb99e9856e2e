"""What `Model`, `Network` and `Audit` share. Each is a thin public face on a `Fitted`."""

import dataclasses
import functools
import os
from importlib import metadata
from typing import Any, ClassVar

from pacbayes_jax._files import StrPath
from pacbayes_jax.certificates import Certificate
from pacbayes_jax.models import container
from pacbayes_jax.models._codec import encoded
from pacbayes_jax.models._fitted import Fitted
from pacbayes_jax.models._trace import Trace
from pacbayes_jax.models.container import Record

_RECORDED_VERSIONS = (container.FORMAT, "jax", "numpy", "scipy")
_version = functools.cache(metadata.version)  # each call would search the installed packages


def versions() -> dict[str, str]:
    return {name: _version(name) for name in _RECORDED_VERSIONS}


@dataclasses.dataclass(frozen=True)
class File:
    name: str | None
    sha256: str


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Face:
    _KIND: ClassVar[str]

    certificate: Certificate
    _fitted: Fitted
    _trace: Trace | None = None
    _source: Record | None = None  # how the command read the model's file, if it came from one
    _file: File | None = dataclasses.field(default=None, init=False)  # last saved to, or opened

    def save(self, path: StrPath) -> None:
        """Writes one file for `pb.load`, atomically. It may hold some of the training rows."""
        record = self._record() | {
            "certificate": encoded(self.certificate),
            "trace": encoded(self._trace),
            "source": self._source,
            "versions": versions(),
        }
        self._remember(path, container.write(path, self._KIND, record))

    def _remember(self, path: StrPath, sha256: str) -> None:
        object.__setattr__(self, "_file", File(os.path.basename(path), sha256))

    def _record(self) -> Record:
        return encoded(self._fitted)

    def _inputs(self, X: Any, y: Any, groups: Any) -> tuple[Any, Any]:
        """Returns what the preprocessor takes, and the groups, from the arguments of `verify`."""
        return X, groups

    def __repr__(self) -> str:
        name, certificate = type(self).__name__, self.certificate
        return f"<{name}: bound={certificate.bound!r} at delta={certificate.delta!r}>"
