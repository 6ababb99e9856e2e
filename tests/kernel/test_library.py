"""Finding the kernel, and doing without it."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import pacbayes_jax as pb
from pacbayes_jax import kernel
from pacbayes_jax.kernel import _library

TWO_RISKS = """
import warnings, numpy as np, pacbayes_jax as pb
warnings.simplefilter("always")
posterior, risk = pb.DiagonalGaussian(np.ones(1), 1.0), pb.risks.linear_zero_one()
print([f"{risk(posterior, np.ones((n, 1)), np.ones(n)):.4f}" for n in (1, 2)])
"""


def test_an_install_with_no_kernel_works_and_says_so_once(tmp_path):
    leave_out = shutil.ignore_patterns("_native.*")
    shutil.copytree(Path(pb.__file__).parent, tmp_path / "pacbayes_jax", ignore=leave_out)
    command = [sys.executable, "-c", TWO_RISKS]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "['0.1587', '0.1587']\n"
    assert done.stderr.count("was not built. Install GCC or Clang") == 1


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [(ctypes, "CDLL", OSError), (jax.ffi, "register_ffi_target", jax.errors.JaxRuntimeError)],
)
def test_a_kernel_that_is_refused_leaves_plain_jax(monkeypatch, owner, name, error):
    def refuse(*_):
        raise error("too old")

    monkeypatch.setattr(owner, name, refuse)
    with pytest.warns(UserWarning, match=r"cannot be loaded \(too old\).*install"):
        assert _library.usable.__wrapped__() == ()


def test_the_setting_caps_the_instructions(monkeypatch):
    monkeypatch.setattr(_library, "usable", lambda: ("portable", "avx2"))
    for setting, used in (
        ("", "avx2"),
        ("avx512", "avx2"),
        ("portable", "portable"),
        ("off", None),
    ):
        monkeypatch.setenv("PACBAYES_KERNEL", setting)
        assert kernel.instructions() == used
    monkeypatch.setenv("PACBAYES_KERNEL", "fast")
    with pytest.raises(pb.InputError, match="PACBAYES_KERNEL must be one of 'off'"):
        kernel.instructions()


@pytest.mark.skipif(not os.path.exists("/proc/cpuinfo"), reason="it needs Linux")
def test_it_finds_the_widest_instructions():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {"portable": set(), "avx2": {"avx2", "fma"}, "avx512": {"avx512dq", "avx512vl"}}
    assert list(_library.usable()) == [name for name in needs if needs[name] <= flags]
