import jax
import pytest

from pacbayes_jax.kernel import _library


@pytest.fixture(autouse=True)
def needs_the_kernel(request, monkeypatch):
    monkeypatch.delenv("PACBAYES_KERNEL", raising=False)
    if not _library.usable():
        stop = pytest.fail if request.config.getoption("--require-kernel") else pytest.skip
        stop("The kernel was not built.")


@pytest.fixture
def run(monkeypatch):
    """run(path, fn, *arguments) compiles fn afresh, and checks that it took that path."""

    def run(path, fn, *arguments):
        monkeypatch.setenv("PACBAYES_KERNEL", path)
        lowered = jax.jit(lambda *arguments: fn(*arguments)).lower(*arguments)
        assert ("@pacbayes_" in lowered.as_text()) == (path != "off")
        return jax.device_get(lowered.compile()(*arguments))

    return run
