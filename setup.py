"""Builds the CPU kernel. The rest of the package is described in pyproject.toml."""

from glob import glob
from pathlib import Path

import jaxlib
from setuptools import Extension, setup

KERNEL = Extension(
    "pacbayes_jax.kernel._native",
    sources=sorted(glob("csrc/*.cc")),
    depends=sorted(glob("csrc/*.h")),
    extra_compile_args=[
        *("-isystem", str(Path(jaxlib.__path__[0], "include"))),
        *("-std=c++17", "-O2", "-g0", "-fvisibility=hidden"),
        # These let products fuse with sums, and square roots run in vectors. NaN still works.
        *("-ffp-contract=fast", "-fno-math-errno", "-ftree-vectorize"),
    ],
    # ctypes loads it, and it calls nothing of Python's, so one wheel serves every version.
    py_limited_api=True,
    # Without a compiler the install still succeeds, and the package runs on plain JAX.
    optional=True,
)

setup(ext_modules=[KERNEL], options={"bdist_wheel": {"py_limited_api": "cp311"}})
