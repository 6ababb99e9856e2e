"""The container of every saved thing: one safetensors file, with JSON in its metadata.

A record is nested dicts and lists of plain values and NumPy arrays. Nothing in it is ever run.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from pacbayes_jax._errors import InputError
from pacbayes_jax._files import StrPath, check_path, write_atomically

FORMAT = "pacbayes-jax"
VERSION = 2
_ARRAY = "$array"
_MOST_TEXT = 50_000_000  # safetensors refuses a header of twice this

Record = dict[str, Any]
Tensors = dict[str, NDArray[Any]]


class Contents(NamedTuple):
    kind: str
    version: int
    record: Record
    changed: list[str]  # the record's parts that no longer match their digests


def write(path: StrPath, kind: str, record: Record) -> str:
    """Writes the file, and returns its SHA-256."""
    tensors: Tensors = {}
    names: dict[bytes, str] = {}

    def pack(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            # An array that occurs twice is stored once. safetensors needs C order.
            name = names.setdefault(_array_digest(value), name)
            tensors.setdefault(name, np.asarray(value, order="C"))
            return {_ARRAY: name}
        if isinstance(value, Mapping):
            return {key: pack(item, f"{name}.{key}") for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [pack(item, f"{name}.{i}") for i, item in enumerate(value)]
        return _item(value)

    packed = {part: pack(value, part) for part, value in record.items()}
    text = json.dumps(packed, allow_nan=False)
    if len(text) > _MOST_TEXT:
        raise InputError(
            f"The model's names, labels and categories take {len(text):,} bytes, and a file holds "
            f"{_MOST_TEXT:,}. Shorten them."
        )
    digests = {part: digest(value) for part, value in record.items()}
    metadata = {"format": FORMAT, "version": str(VERSION), "kind": kind, "record": text}
    metadata["digests"] = json.dumps(digests)
    content = safetensors.numpy.save(tensors, metadata)
    write_atomically(path, content)
    return hashlib.sha256(content).hexdigest()


def read(path: StrPath) -> Contents:
    name = check_path(path)
    if not os.path.isfile(name):
        raise InputError(f"There is no file {name!r}. Check the path.")
    try:
        with safetensors.safe_open(name, "np") as file:
            metadata = file.metadata() or {}
            _check_format(name, metadata)
            tensors = {key: np.array(file.get_tensor(key)) for key in file.keys()}  # noqa: SIM118

        def unpack(value: Record) -> Any:
            # A column may have that name too, but never has text as its value.
            return tensors[value[_ARRAY]] if isinstance(value.get(_ARRAY), str) else value

        record = json.loads(metadata["record"], object_hook=unpack)
        digests = json.loads(metadata["digests"])
        parts = dict.fromkeys([*digests, *record])
        changed = [part for part in parts if digests.get(part) != digest(record.get(part))]
        return Contents(metadata["kind"], int(metadata["version"]), record, changed)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot open {name!r}: {error}.") from None
    except (safetensors.SafetensorError, *MALFORMED) as error:
        raise damaged(name, error) from None


MALFORMED = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)
"""What a record of the wrong shape raises."""


def damaged(path: StrPath, error: Exception) -> InputError:
    return InputError(
        f"{os.fspath(path)!r} is not a model file, or is cut short or damaged "
        f"({ascii(str(error))[1:-1][:120]}). Copy it again, or save the model again."
    )


def digest(value: Any) -> str:
    """Returns the SHA-256 of a record's part, as JSON with each array replaced by its own."""

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return {_ARRAY: _array_digest(item).hex()}
        return dict(item) if isinstance(item, Mapping) else item.item()

    return hashlib.sha256(json.dumps(value, sort_keys=True, default=plain).encode()).hexdigest()


def _item(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _array_digest(array: NDArray[Any]) -> bytes:
    little = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    hasher = hashlib.sha256(f"{array.dtype.name}{list(array.shape)}".encode())
    hasher.update(little.reshape(-1).view(np.uint8).data)
    return hasher.digest()


def _check_format(name: str, metadata: Mapping[str, str]) -> None:
    if metadata.get("format") != FORMAT:
        raise InputError(
            f"{name!r} is a safetensors file that {FORMAT} did not write. Pass a file from "
            "model.save or --out."
        )
    if not 1 <= int(metadata["version"]) <= VERSION:
        raise InputError(
            f"{name!r} is in format {int(metadata['version'])}, and this release reads up to "
            f"format {VERSION}. Upgrade {FORMAT} to a newer release."
        )
