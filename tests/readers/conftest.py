import itertools

import pytest

from pacbayes_jax.readers import Hints, read_first, read_like


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Writes text or bytes to a new file with no extension: formats are told by content."""
    folder, numbers = tmp_path_factory.mktemp("files"), itertools.count()

    def save(content):
        path = folder / f"file{next(numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def read(save):
    def read(content, *, target=None, ignore=(), categorical=(), groups=None, **hints):
        roles = {"target": target, "ignore": ignore, "categorical": categorical, "groups": groups}
        return read_first(save(content), Hints(**hints), **roles)

    return read


@pytest.fixture(scope="session")
def read_later(save):
    def read_later(content, source, *, labelled=True, target=None, groups=None, **hints):
        roles = {"labelled": labelled, "target": target, "groups": groups}
        return read_like(save(content), Hints(**hints), source, **roles)

    return read_later
