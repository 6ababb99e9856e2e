"""Settings that must precede NumPy and JAX, for the tests, the doctests and their subprocesses."""

import os
from importlib import metadata

# Each worker has a core of its own, and most of its time goes to compiling tiny programs.
FLAGS = "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
if metadata.version("jaxlib").startswith("0.10."):  # a flag that XLA does not know is fatal
    FLAGS += " --xla_cpu_use_fusion_emitters=false"

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("XLA_FLAGS", FLAGS)


def pytest_addoption(parser):
    parser.addoption(
        "--require-kernel", action="store_true", help="fail, not skip, if the kernel was not built"
    )
