"""The command's cache of compiled code."""

import os
import stat
from pathlib import Path

_LEAST_TIME, _JAX_LEAST_TIME = "jax_persistent_cache_min_compile_time_secs", 1.0


def use_compilation_cache() -> None:
    """Turns on JAX's compilation cache, unless the user has set it up or turned it off.

    Whoever can write to the cache can run code as this user, so only a private folder is used.
    """
    import jax
    import platformdirs

    settings = jax.config.values
    has_own = "JAX_COMPILATION_CACHE_DIR" in os.environ or settings["jax_compilation_cache_dir"]
    if has_own or not settings["jax_enable_compilation_cache"]:
        return
    try:
        folder = Path(platformdirs.user_cache_dir("pacbayes-jax"))
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not _is_private(folder):
            return
    except (OSError, RuntimeError):
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    if _LEAST_TIME.upper() not in os.environ and settings[_LEAST_TIME] == _JAX_LEAST_TIME:
        jax.config.update(_LEAST_TIME, 0)


def _is_private(folder: Path) -> bool:
    if not hasattr(os, "geteuid"):  # on Windows, a user's profile is private already
        return True
    about = folder.lstat()
    return (
        stat.S_ISDIR(about.st_mode) and about.st_uid == os.geteuid() and not about.st_mode & 0o077
    )
