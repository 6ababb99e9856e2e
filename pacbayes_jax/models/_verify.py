"""The outcome of checking a certificate, and the comparisons that lead to it."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

from pacbayes_jax._errors import VerificationError
from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._text import as_text
from pacbayes_jax.certificates._wording import Section, guarantee

# Another BLAS rounds the features differently, and the proof starts from the features.
_TOLERANCE = 1e-8
_MOST_LISTED = 12


@dataclasses.dataclass(frozen=True)
class Findings:
    """Sentences. With any difference, the others do not matter."""

    differences: tuple[str, ...] = ()
    checked: tuple[str, ...] = ()
    trusted: tuple[str, ...] = ()
    unless_rebuilt: tuple[str, ...] = ()  # trusted too, but rebuilding the prior would check them


@dataclasses.dataclass(frozen=True)
class Verification:
    """A certificate that follows from its model and data. `print` says how far that goes.

    Attributes:
        certificate: The certificate.
        checked: What was recomputed.
        trusted: What no check of the file can show, besides the certificate's assumptions.
    """

    certificate: Certificate
    checked: tuple[str, ...]
    trusted: tuple[str, ...]

    def __str__(self) -> str:
        trusted = (*self.trusted, *self.certificate.assumptions)
        return as_text(
            f"Verified. {guarantee(self.certificate)}",
            [
                Section("checked", "What was checked", bullets=self.checked),
                Section("trusted", "What is taken on trust", bullets=trusted),
            ],
        )


def failure(differences: tuple[str, ...]) -> VerificationError:
    listed = [f"  - {text}" for text in differences[:_MOST_LISTED]]
    if len(differences) > _MOST_LISTED:
        listed.append(f"  - And {len(differences) - _MOST_LISTED} more.")
    return VerificationError(
        "\n".join(["The certificate does not follow from this model and this data.", *listed])
    )


def certificate_differences(stored: Certificate, recomputed: Certificate) -> Iterator[str]:
    """Every field but the notes, which claim nothing."""
    theirs, ours = stored.to_dict(), recomputed.to_dict()
    for name in theirs:
        if name not in ("notes", "vacuous"):
            for where, claimed, found in _differing(name, theirs[name], ours[name]):
                yield (
                    f"The certificate's {where} is {claimed!r:.200}, but recomputing gives "
                    f"{found!r:.200}."
                )


def _differing(where: str, claimed: Any, found: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(found, Mapping) and isinstance(claimed, Mapping) and list(found) == list(claimed):
        for key in found:
            yield from _differing(f"{where}[{key!r}]", claimed[key], found[key])
    elif isinstance(found, list) and isinstance(claimed, list) and len(found) == len(claimed):
        for i, pair in enumerate(zip(claimed, found, strict=True)):
            yield from _differing(f"{where}[{i}]", *pair)
    elif isinstance(found, float) and isinstance(claimed, float):
        if not math.isclose(claimed, found, rel_tol=_TOLERANCE):
            yield where, claimed, found
    elif claimed != found:
        yield where, claimed, found
