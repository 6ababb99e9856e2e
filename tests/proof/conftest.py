import importlib
import pkgutil
import types

import pytest

from pacbayes_jax import proof
from pacbayes_jax.proof import _balls


@pytest.fixture
def coarse(monkeypatch):
    """Magnifies the allowances until real rounding is nothing beside them.

    No input attains a worst-case budget, and a missing 2^-53 hides in the rounding. This way a
    test can measure each term of a budget, and so notice the loss of any.
    """
    sizes = {"U": 1e-9, "EXP_ERROR": 11e-9, "LOG_ERROR": 7e-9, "PHI_ERROR": 5e-9, "UNDERFLOW": 3e-9}
    modules = [
        importlib.import_module(f"{proof.__name__}.{found.name}")
        for found in pkgutil.iter_modules(proof.__path__)
    ]
    for module in modules:
        for name in sizes.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, sizes[name])
    return types.SimpleNamespace(**sizes)


@pytest.fixture(params=[160, 24], ids=["sharp", "blurred"])
def slack(request, monkeypatch):
    """How far above the truth a result may lie, at full precision and at one that is far too low.

    Only wide balls show whether a result is the top of its ball or the middle.
    """
    if request.param == 160:
        return 1e-12
    monkeypatch.setattr(_balls, "_BITS", request.param)
    # A cached ball would keep its precision from one test to the next.
    monkeypatch.setattr(_balls, "_log_choose", _balls._log_choose.__wrapped__)
    return 1e-3
