"""What a result came from, so that it can be filed and traced."""

import contextlib
import dataclasses
import datetime
import platform
from typing import Any

from pacbayes_jax._errors import InputError
from pacbayes_jax.certificates import Certificate, Section, at_most, is_rate, percent, rows_needed
from pacbayes_jax.losses import MISRANKING
from pacbayes_jax.models import container
from pacbayes_jax.models._codec import encoded
from pacbayes_jax.models._face import Face, File, versions


@dataclasses.dataclass(frozen=True, kw_only=True)
class Filing:
    """A file with no name stands for rows or a model in memory, and its digest is of the values."""

    data: File | None
    model: File | None
    command: str | None
    versions: dict[str, str]
    date: str
    required_bound: float | None

    @classmethod
    def of(
        cls,
        model: Any,
        *,
        data: File | None = None,
        command: str | None = None,
        required_bound: float | None = None,
    ) -> "Filing":
        file = None
        if isinstance(model, Face):
            data = data or File(None, container.digest(encoded(model._fitted.digests)))
            with contextlib.suppress(InputError):  # not every model can be saved
                file = model._file or File(None, container.digest(model._record()))
        return cls(
            data=data,
            model=file,
            command=command,
            versions={**versions(), "python": platform.python_version()},
            date=datetime.datetime.now(datetime.UTC).date().isoformat(),
            required_bound=required_bound,
        )

    def is_met(self, certificate: Certificate) -> bool | None:
        required = self.required_bound
        return None if required is None else gated(certificate)[1] <= required

    def to_dict(self, certificate: Certificate) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"required_bound_met": self.is_met(certificate)}

    def verdict(self, certificate: Certificate) -> str:
        """Returns a sentence on the required bound, or "" if there is none."""
        if (required := self.required_bound) is None:
            return ""
        name, bound = gated(certificate)
        what = certificate.quantity if name == "bound" else "rate of false alarms"
        limit = percent(required) if is_rate(certificate) else f"{required:g}"
        opening = f"The requirement that its {what} be at most {limit} is"
        if self.is_met(certificate):
            return f"{opening} met."
        return f"{opening} not met, since only {at_most(certificate, bound)} is proved" + (
            _outlook(certificate, required)
        )

    def section(self, certificate: Certificate, *, is_later: bool) -> Section:
        """Returns the facts. If `is_later`, the data is not what the certificate came from."""
        counts = certificate.class_counts or {}
        rows = {
            "later data" if is_later else "data": _described(
                self.data, "rows in memory", "of their values"
            ),
            "certified on" if is_later else "classes": "; ".join(
                f"{label}: {count:,}" for label, count in counts.items()
            ),
            "model": _described(self.model, "not saved", "of its contents"),
            "command": self.command,
            "versions": ", ".join(f"{name} {number}" for name, number in self.versions.items()),
            "date": f"{self.date} (UTC)",
            "required": self.verdict(certificate),
        }
        return Section(
            "filing", "For the record", rows=tuple((name, x) for name, x in rows.items() if x)
        )


def model_of(result: Any) -> Any:
    """Returns the model that was verified or monitored, or else the argument."""
    return getattr(result, "_model", result)


def refuse_an_auc(certificate: Certificate, required: float | None) -> None:
    """Raises if a bound is required of a ranking that guessing would meet."""
    if certificate._loss == MISRANKING and required is not None and required > 0.5:
        raise InputError(
            "The required bound is on the share of misranked pairs, which is 1 less the AUC. For "
            f"an AUC of {required:g}, require {1 - required:.6g}."
        )


def gated(certificate: Certificate) -> tuple[str, float]:
    """Returns the bound that a requirement applies to, with its name.

    A miss rate meets its target by construction, so the false alarms are tested instead.
    """
    name = "bound" if certificate.false_alarm_bound is None else "false_alarm_bound"
    return name, getattr(certificate, name)


def _outlook(certificate: Certificate, required: float) -> str:
    """Returns the end of a sentence: how many rows would do, where one exact test is all."""
    is_plain = certificate.theorem == "clopper_pearson_upper" and len(certificate.ledger) == 1
    if is_plain and certificate.empirical_risk < 0.999 * required < required < 1:
        needed = rows_needed(certificate.empirical_risk, target=required, delta=certificate.delta)
        return f"; a new audit with the same measurement would need {needed:,} {certificate.unit}."
    return "."


def _described(file: File | None, nameless: str, of: str) -> str:
    if file is None:
        return ""
    if file.name is None:
        return f"{nameless}; SHA-256 {of} {file.sha256}"
    return f"{file.name}; SHA-256 {file.sha256}"
