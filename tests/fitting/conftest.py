import pytest

from pacbayes_jax.fitting import _search


@pytest.fixture
def untrained(monkeypatch):
    """Keeps the prior as the posterior. That compiles nothing, and leaves the least slack."""
    monkeypatch.setattr(_search, "best_posterior", lambda _, p: (0, p.candidates[0], "no", None))
