import jax
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def pinned_order(monkeypatch):
    """The seed alone orders the rows, so that a test knows which of them are scored."""
    monkeypatch.setattr("pacbayes_jax.models._digests.seed_from", lambda seed, _: seed)
