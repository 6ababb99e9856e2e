"""What a data-free prior gets for images and for many classes."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import pacbayes_jax as pb
from pacbayes_jax.features._images import image_features
from pacbayes_jax.fitting import _search

RNG, EDGES, BRIGHTNESS = np.random.default_rng(0), slice(288), slice(-36, None)
TEXTURE = slice(EDGES.stop, BRIGHTNESS.start)


def described(*images):
    return image_features(np.stack(images), "shape and texture")


def hook(top, left, slant=0):
    """An L, each of whose rows lies `slant` pixels to the right of the one above."""
    image = np.zeros((28, 28))
    for row in range(10):
        start = left + slant * row
        image[top + row, start : start + (8 if row > 6 else 3)] = 1
    return image


@pytest.mark.parametrize("shape", [(3, 3), (8, 8), (5, 40), (90, 61)])
def test_each_image_is_described_alone_and_in_any_units(shape):
    image, other = RNG.random((2, *shape))
    dot, line = np.zeros((2, *shape))
    dot[1, 1] = line[1] = 1
    found = described(image, other, dot, line, 0 * image, 0 * image + 7)
    assert found.shape == (6, 548)
    assert np.isfinite(found).all()
    for same in (image, 255 * image, 1e-200 * image, 1 - image):
        assert described(same)[0] == pytest.approx(found[0], abs=1e-6)


def test_only_the_edges_ignore_place_and_slant_and_only_the_texture_ignores_the_side():
    plain, *moved, mirrored = described(
        hook(4, 4), hook(12, 9), hook(4, 4, slant=1), hook(4, 4)[:, ::-1]
    )

    def distance(other, part):
        return np.linalg.norm((other - plain)[part]) / np.linalg.norm(plain[part])

    assert distance(moved[0], EDGES) < 1e-4
    assert distance(moved[1], EDGES) < distance(mirrored, EDGES) / 2
    assert distance(mirrored, TEXTURE) < 1e-6
    assert min(distance(moved[0], BRIGHTNESS), distance(mirrored, BRIGHTNESS)) > 0.5


@pytest.mark.filterwarnings("ignore:There are more columns")
def test_only_a_data_free_prior_gets_shape_and_texture(monkeypatch):
    X, y = load_digits(n_class=2, return_X_y=True)
    X, y = X[:64].reshape(-1, 8, 8), y[:64]
    monkeypatch.setattr(_search, "_descend", lambda *given: (np.ones((1, 2)), given[-1]))
    for prior, words in (("data-free", "shape and texture"), ("learned", "edges")):
        model = pb.fit(X, y, prior=prior, posterior="isotropic", features="image")
        assert f"described by their {words}." in model.certificate.notes[0]


def test_each_class_gets_a_covariance_of_its_own(monkeypatch, tmp_path):
    # Two pairs of rivals, each told apart along its own column.
    y = np.arange(256) % 4
    X = RNG.normal(size=(256, 3))
    X[:, 0] += 5 * (y // 2 - 0.5)
    X[np.arange(256), 1 + y // 2] += 4 * (y % 2 - 0.5)
    model = pb.fit(X, y, prior="data-free")
    assert model._fitted.route.posterior.scale_tril.shape == (4, 4, 4)
    model.save(path := tmp_path / "classes.model")
    verified = pb.verify(pb.load(path), X, y, rebuild=True)
    assert verified.certificate.bound == model.certificate.bound

    monkeypatch.setattr(_search, "_BY_CLASS_WORK", 0)
    shared = pb.fit(X, y, prior="data-free")
    assert shared._fitted.route.posterior.scale_tril.shape == (4, 4)
    assert model.certificate.bound < shared.certificate.bound
