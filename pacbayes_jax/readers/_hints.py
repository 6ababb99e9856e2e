"""What a user may say about a file, where its content leaves a doubt."""

import dataclasses
from pathlib import Path

from pacbayes_jax._errors import InputError

FORMATS = ("csv", "parquet", "xlsx", "arff", "libsvm", "numpy", "idx")
DECIMALS = (".", ",")
DATE_ORDERS = ("dmy", "mdy")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hints:
    """One field for each of the command's reading flags. None means: detect it.

    `format_1` is no flag. It reads a file by the rules that a model of that format was fitted with.
    """

    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    date_order: str | None = None
    labels: Path | None = None
    numeric: tuple[str, ...] = ()
    exact_text: bool = False
    missing: tuple[str, ...] = ()
    format_1: bool = False

    def __post_init__(self) -> None:
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in "\"'\r\n\0"):
            raise InputError(
                f"--separator must be one character such as ';', or tab, or space; got {mark!r}."
            )
