import jax
import pytest


@pytest.fixture(autouse=True)
def quick_compilation():
    """These problems are tiny, so optimising them takes longer than running them."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
