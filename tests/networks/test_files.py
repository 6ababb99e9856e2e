"""Networks that an earlier release saved. Never write these files again: add new ones.

As a script, this saves the kinds that it is given in today's format.
"""

import dataclasses
import sys
from pathlib import Path

import numpy as np
import pytest

import pacbayes_jax as pb
from pacbayes_jax.models import container
from pacbayes_jax.networks import cnn, mlp
from pacbayes_jax.rows import digest

from inside import recertified

FOLDER = Path(__file__).parents[1] / "fixtures" / "networks-1"
KINDS = {
    "learned-cnn": (cnn([2], [4]), {"passes": 1}),
    "hold-out-cnn": (cnn([2], [4]), {"predictor": "deterministic"}),
    "data-free-cnn": (cnn([2], []), {"prior": "data-free", "passes": 1}),
    "recursive-mlp": (mlp([4]), {"prior": "recursive", "stages": 2, "passes": 1}),
    "one-draw-mlp": (mlp([4]), {"prior": "data-free", "predictor": "deterministic"}),
}

# Three kinds of stripes with a ripple, made without a random generator.
Y = np.arange(600) % 3
PIXELS = np.arange(16).reshape(4, 4)
X = (Y[:, None, None] == PIXELS // 4) + (np.arange(600)[:, None, None] * (PIXELS + 7) % 11) / 16


@pytest.mark.parametrize("kind", KINDS)
def test_an_old_file_opens_verifies_and_predicts(kind):
    model = pb.load(FOLDER / f"{kind}.model")
    assert pb.verify(model, X, Y).certificate == model.certificate
    assert np.mean(model.predict_mean(X.reshape(-1, 16)) != Y) < model.certificate.bound < 0.4


def test_verify_says_that_it_cannot_rebuild_a_network_of_format_1():
    model = pb.load(FOLDER / "hold-out-cnn.model")
    assert "cannot be rebuilt" in pb.verify(model, X, Y).trusted[0]
    with pytest.raises(pb.InputError, match="does not say how it was trained"):
        pb.verify(model, X, Y, rebuild=True)


def test_a_network_counts_a_missing_label_as_an_error_and_ignores_a_needless_key():
    model = pb.load(FOLDER / "hold-out-cnn.model")
    for y in (np.full(3, np.nan), [None] * 3):
        with pytest.warns(UserWarning, match="count as errors"):
            assert model.risk(X[:3], y) == 1
    assert np.array_equal(model.predict(X, key=0), model.predict_mean(X))


def test_a_blank_label_verifies_as_it_was_fitted():
    model = pb.load(FOLDER / "hold-out-cnn.model")
    names = np.array(["", "b", "c"])
    target = dataclasses.replace(model._fitted.target, labels=names)
    renamed = dataclasses.replace(model, _fitted=dataclasses.replace(model._fitted, target=target))
    assert renamed.risk(X, names[Y]) == model.risk(X, Y)
    assert pb.verify(recertified(renamed, X, names[Y]), X, names[Y]).certificate.n > 0


def test_a_network_cannot_be_served_in_a_type_that_was_not_proved(tmp_path):
    kind, _, record, _ = container.read(FOLDER.with_name("networks-2") / "hold-out-cnn.model")
    record["preprocessor"]["precision"]["types"] = ["bfloat16"]
    rows = X + 2**-12
    record["digests"]["columns"] = [["X", digest(rows.astype(np.float32))]]
    container.write(tmp_path / "forged", kind, record)
    with pytest.raises(pb.VerificationError, match="too narrow"):
        pb.verify(tmp_path / "forged", rows, Y)


if __name__ == "__main__":
    folder = FOLDER.with_name(f"networks-{container.VERSION}")
    folder.mkdir(exist_ok=True)
    for kind in sys.argv[1:]:
        architecture, options = KINDS[kind]
        if not (path := folder / f"{kind}.model").exists():
            pb.networks.fit(architecture, X, Y, **options).save(path)
