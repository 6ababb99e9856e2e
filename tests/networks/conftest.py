import jax
import pytest


@pytest.fixture(autouse=True)
def quick_compilation():
    """These networks are tiny, so optimising their code takes longer than running it."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
