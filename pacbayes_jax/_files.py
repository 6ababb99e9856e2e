"""Writing a file so that it is either whole or untouched."""

import contextlib
import os
import secrets
import shutil
import sys
from pathlib import Path

from pacbayes_jax._errors import InputError

StrPath = str | os.PathLike[str]

_MOST_LINKS = 40


def check_path(path: object) -> str:
    """Returns the path as text."""
    if not isinstance(path, str | bytes | os.PathLike) or "\0" in os.fsdecode(path):
        raise InputError(
            f"path must be the name of a file, as text or a Path; got {path!r:.60}. For a file in "
            "memory, go through a temporary one."
        )
    return os.fsdecode(path)


def check_writable(path: StrPath) -> None:
    """Refuses, before any long work, a path that `write_atomically` would fail on."""
    path = check_path(path)
    if _is_stream(path):
        return
    target = Path(os.path.realpath(path))
    if os.path.isdir(target):
        cause = "it is a folder. Name a file"
    elif not os.path.isdir(target.parent):
        cause = "its folder does not exist. Create the folder"
    elif not all(os.access(p, os.W_OK) for p in (target.parent, target) if os.path.exists(p)):
        cause = "permission is denied. Choose another place"
    else:
        return
    raise InputError(f"Cannot write {path!r}: {cause}.")


def write_atomically(path: StrPath, content: bytes) -> None:
    """Writes beside `path` and renames, so a crash or a full disk leaves the old file whole."""
    path = check_path(path)
    if _is_stream(path):
        _write_stream(path, content)
        return
    check_writable(path)
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(temporary, "xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise _failed(path, error, " Any file already there is unchanged.") from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _is_stream(path: str) -> bool:
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_special or _descriptor(path) is not None


def _descriptor(path: str) -> int | None:
    """Returns the open descriptor that a name such as /dev/stdout stands for, or None."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name) if os.path.exists(path) else None
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def _write_stream(path: str, content: bytes) -> None:
    """Writes straight to a device or a pipe, which a rename would replace with a plain file.

    A descriptor is used as it is, because opening its name again would empty the file behind it.
    """
    descriptor = _descriptor(path)
    try:
        if descriptor == 1 and sys.stdout is not None:
            sys.stdout.flush()
        with open(
            path if descriptor is None else descriptor, "wb", closefd=descriptor is None
        ) as file:
            file.write(content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _failed(path, error) from None


def _failed(path: StrPath, error: OSError, note: str = "") -> InputError:
    return InputError(
        f"Cannot write {os.fspath(path)!r}: {error.strerror}. Make room, or choose another "
        f"place.{note}"
    )
