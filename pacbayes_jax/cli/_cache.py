"""The command's cache of compiled code."""

import os
import stat
from pathlib import Path


def use_compilation_cache() -> None:
    """Whoever can write to the cache can run code as this user, so it must be private, or off."""
    import jax
    import platformdirs

    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    try:
        folder = Path(platformdirs.user_cache_dir("pacbayes-jax"))
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not _is_private(folder):
            return
    except (OSError, RuntimeError):
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _is_private(folder: Path) -> bool:
    if not hasattr(os, "geteuid"):  # on Windows, a user's profile is private already
        return True
    about = folder.lstat()
    return (
        stat.S_ISDIR(about.st_mode) and about.st_uid == os.geteuid() and not about.st_mode & 0o077
    )
