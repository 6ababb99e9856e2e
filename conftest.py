"""Settings that must precede NumPy and JAX, for the tests, the doctests and their subprocesses."""

import os

# Each worker has a core of its own, and most of its time goes to compiling tiny programs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
)
