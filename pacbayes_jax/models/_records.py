"""Certificates, targets and Gaussians as a model file holds them."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from pacbayes_jax._errors import InputError
from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._ledger import Share
from pacbayes_jax.gaussians import DiagonalGaussian, FullGaussian, Gaussian, IsotropicGaussian
from pacbayes_jax.models._file import Record
from pacbayes_jax.models._targets import Classes, Numbers, Target

_BY_LABEL = ("class_bounds", "class_risks")
_FAMILIES: dict[str, type[Gaussian]] = {
    "isotropic": IsotropicGaussian,
    "diagonal": DiagonalGaussian,
    "full": FullGaussian,
}


def labels_record(labels: Iterable[Any]) -> list[Any]:
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels]
    for label in plain:
        if type(label) not in (str, int, float, bool):
            raise InputError(
                f"A file holds labels that are text, numbers or booleans, not {label!r:.40}. "
                "Convert the target to text, and fit again."
            )
    return plain


def certificate_record(certificate: Certificate) -> Record:
    record = certificate.to_dict()
    del record["vacuous"]
    for name in _BY_LABEL:
        if (values := getattr(certificate, name)) is not None:
            # As pairs, because a label need not be text.
            record[name] = list(zip(labels_record(values), values.values(), strict=True))
    return record


def certificate_from(record: Record) -> Certificate:
    fields: Record = record | {name: tuple(record[name]) for name in ("assumptions", "notes")}
    fields |= {name: dict(record[name]) for name in _BY_LABEL if record[name] is not None}
    fields["ledger"] = tuple(Share(**share) for share in record["ledger"])
    return Certificate(**fields)


def target_record(target: Target) -> Record:
    if isinstance(target, Classes):
        return vars(target) | {"labels": labels_record(target.labels)}
    return dataclasses.asdict(target)


def target_from(record: Record) -> Target:
    if "labels" in record:
        return Classes.of(**record)
    return Numbers(**record)


def gaussian_record(gaussian: Gaussian) -> Record:
    """The leaves, which define it. The mean's tree may be made of lists and dicts."""
    family = next(name for name, cls in _FAMILIES.items() if type(gaussian) is cls)
    return {"family": family} | jax.tree.map(np.asarray, vars(gaussian))


def gaussian_from(record: Record) -> Gaussian:
    """The leaves stay NumPy arrays: JAX would round float64 ones."""
    cls = _FAMILIES[record["family"]]
    return cls._of(*(record[field.name] for field in dataclasses.fields(cls)))
