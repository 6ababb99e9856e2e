"""What every kind of model shares: it carries a certificate, and can be saved and checked."""

import abc
import dataclasses
from collections.abc import Callable
from importlib import metadata
from typing import Any, ClassVar, NamedTuple, Self

from pacbayes_jax._files import StrPath
from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.models import _file
from pacbayes_jax.models._file import Record
from pacbayes_jax.models._records import certificate_record
from pacbayes_jax.models._verify import Findings


class Columns(NamedTuple):
    """What the command needs in order to read a file for a model that was fitted in Python."""

    names: tuple[str, ...]  # "0", "1" and so on for an array
    categorical: tuple[str, ...] = ()
    named: bool = False
    dates: tuple[str, ...] = ()
    image: tuple[int, int] | None = None
    labels: list[Any] | None = None  # None for regression
    target: str | None = None
    groups: str | None = None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Saved(abc.ABC):
    """A model with its certificate. `_load.py` lists the kinds."""

    _KIND: ClassVar[str]

    certificate: Certificate
    # How the command read the model's file, if it came from one.
    _source: Record | None = dataclasses.field(default=None, kw_only=True)

    def save(self, path: StrPath) -> None:
        """Writes one file for `pb.load`, atomically. It may hold some of the training rows."""
        common = {
            "certificate": certificate_record(self.certificate),
            "source": self._source,
            "release": metadata.version(_file.FORMAT),
        }
        _file.write(path, self._KIND, common | self._record())

    @abc.abstractmethod
    def _record(self) -> Record:
        """The rest of the file. Each top-level part has a digest, and is named if it changes."""

    @classmethod
    @abc.abstractmethod
    def _from_record(
        cls, certificate: Certificate, record: Record, features: Callable[[Any], Any] | None
    ) -> Self: ...

    @abc.abstractmethod
    def _check(self, X: Any, y: Any, groups: Any) -> Findings:
        """Recomputes the certificate from the stored predictor and these rows."""

    @abc.abstractmethod
    def _columns(self) -> Columns: ...

    def __repr__(self) -> str:
        name, certificate = type(self).__name__, self.certificate
        return f"<{name}: bound={certificate.bound!r} at delta={certificate.delta!r}>"
