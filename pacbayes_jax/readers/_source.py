"""What a model remembers of the file that it was fitted on."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pacbayes_jax._errors import InputError

Label = str | int | float | bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class Source:
    """Enough to read later files alike.

    Attributes:
        target, groups: Those columns' names, if known.
        columns: The file's columns in order, with any that were ignored.
        ignored: The columns that play no part.
        named: Whether the names came from a header. If not, later columns match by position.
        text: The inputs that are categories, each with the spellings of its common ones.
        dates: The inputs that are dates.
        labels: The classes. None for a target that was read as numbers.
        exact_text: Whether categories are taken as written.
        missing: The values that were declared to mean no value.
        decimal, date_order: What settles a later file that shows no sign of its own.
        disagreeing: The columns that use each mark or order, if the file had no one for all.
        first_index: Where a LIBSVM file's indices start.
        image: The height and width, if the rows are a stack of images.
        format_1: Whether the model is of that format. The model knows, so this is not stored.
    """

    target: str | None = None
    groups: str | None = None
    columns: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    named: bool = False
    text: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    dates: tuple[str, ...] = ()
    labels: tuple[Label, ...] | None = None
    exact_text: bool = False
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    date_order: str | None = None
    disagreeing: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    first_index: int | None = None
    image: tuple[int, int] | None = None
    format_1: bool = False

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns of X. A stack's pixels are named by their positions."""
        if self.image is not None:
            return tuple(map(str, range(self.image[0] * self.image[1])))
        others = {self.target, self.groups, *self.ignored}
        return tuple(name for name in self.columns if name not in others)

    @classmethod
    def of_model(
        cls,
        *,
        names: Sequence[str],
        categorical: Collection[str],
        named: bool,
        dates: Sequence[str],
        image: tuple[int, int] | None,
        labels: Sequence[Any] | None,
        target: str | None,
        groups: str | None,
    ) -> "Source":
        """For a model fitted in Python, which respells its categories itself."""
        is_stack = image is not None and not named
        if labels is not None:
            labels = [label.item() if hasattr(label, "item") else label for label in labels]
        return cls(
            target=None if target in names else target,
            groups=None if groups in names else groups,
            columns=() if is_stack else tuple(names),
            named=named,
            text={name: () for name in names if name in categorical},
            dates=tuple(dates),
            labels=None if labels is None else tuple(labels),
            exact_text=True,
            image=image if is_stack else None,
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON, without the fields that are at their defaults."""
        defaults = vars(Source())
        changed = {key: value for key, value in vars(self).items() if value != defaults[key]}
        return _with_sequences(list, changed)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Source":
        if not isinstance(stored, Mapping):
            raise InputError("The model's record of its columns is damaged. Fit it again.")
        for key, value in stored.items():
            if not _is_valid(key, value):
                raise InputError(
                    f"The model's record of its columns is damaged at {key!r:.40}. Fit it again."
                )
        return cls(**_with_sequences(tuple, stored))


def _with_sequences(kind: type, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_sequences(kind, item) for key, item in value.items()}
    return kind(value) if isinstance(value, list | tuple) else value


def _is_list(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _is_valid(key: str, value: Any) -> bool:
    match key:
        case "target" | "groups":
            return isinstance(value, str)
        case "columns" | "ignored" | "dates" | "missing":
            return _is_list(value, str) and len(set(value)) == len(value)
        case "named" | "exact_text":
            return isinstance(value, bool)
        case "text" | "disagreeing":
            return isinstance(value, dict) and all(_is_list(item, str) for item in value.values())
        case "labels":
            return _is_list(value, Label)
        case "decimal":
            return value in (".", ",")
        case "date_order":
            return value in ("dmy", "mdy")
        case "first_index":
            return type(value) is int and value in (0, 1)
        case "image":
            is_pair = _is_list(value, int) and len(value) == 2
            return is_pair and min(value) > 0 and value[0] * value[1] <= 1 << 20
    return False
