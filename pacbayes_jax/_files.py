"""Writing a file so that it is either whole or untouched."""

import contextlib
import os
import secrets
import shutil
from pathlib import Path

from pacbayes_jax._errors import InputError

StrPath = str | os.PathLike[str]


def check_writable(path: StrPath) -> None:
    """Refuses, before any long work, a path that `write_atomically` would fail on."""
    target = Path(os.path.realpath(path))
    if os.path.isdir(target):
        cause = "it is a folder. Name a file"
    elif not os.path.isdir(target.parent):
        cause = "its folder does not exist. Create the folder"
    elif not os.access(target if os.path.exists(target) else target.parent, os.W_OK):
        cause = "permission is denied. Choose another place"
    else:
        return
    raise InputError(f"Cannot write {os.fspath(path)!r}: {cause}.")


def write_atomically(path: StrPath, content: bytes) -> None:
    """Writes beside `path` and renames, so a crash or a full disk leaves the old file whole."""
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        _write_stream(path, content)
        return
    check_writable(path)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise _failed(path, error, " Any file already there is unchanged.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _write_stream(path: StrPath, content: bytes) -> None:
    """A rename would replace a device or a pipe with a plain file."""
    try:
        Path(path).write_bytes(content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _failed(path, error) from None


def _failed(path: StrPath, error: OSError, comfort: str = "") -> InputError:
    return InputError(
        f"Cannot write {os.fspath(path)!r}: {error.strerror}. Make room, or choose another "
        f"place.{comfort}"
    )
