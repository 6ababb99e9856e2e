"""Saving and loading."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import pacbayes_jax as pb
from pacbayes_jax.models import container
from pacbayes_jax.routes import _gaussian

from models import kinds

FRAME = kinds.rows()
SAMPLE = kinds.FIXTURES / "hold-out.model"

NEW_PROCESS = """
import json, sys
import pacbayes_jax as pb
from models import kinds
frame, seen = kinds.rows(), {}
for kind, (target, _) in kinds.KINDS.items():
    model = kinds.load(kind, f"{sys.argv[1]}/{kind}")
    rebuild = kind != "audit" and model.certificate.theorem != "disintegrated"  # that one trains
    pb.verify(model, kinds.inputs(kind, frame), frame[target], rebuild=rebuild)
    seen[kind] = kinds.behaviour(kind, model, frame)
print(json.dumps(seen))
assert "pacbayes_jax.training" not in sys.modules
"""


def test_every_kind_behaves_the_same_in_a_new_process(tmp_path):
    expected = {}
    for kind in kinds.KINDS:
        model = kinds.fit(kind, FRAME)
        model.save(tmp_path / kind)
        assert kinds.load(kind, tmp_path / kind).certificate == model.certificate
        expected[kind] = kinds.behaviour(kind, model, FRAME)
    done = subprocess.run(
        [sys.executable, "-c", NEW_PROCESS, tmp_path],
        capture_output=True,
        cwd=Path(__file__).parents[1],
    )
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == expected


@pytest.mark.parametrize(
    "path",
    sorted(kinds.FIXTURES.parent.glob("format-*/*.model")),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_released_files_open_predict_and_verify(path):
    kind = path.stem
    model, expected = kinds.load(kind, path), json.loads(path.with_suffix(".json").read_text())
    seen = kinds.behaviour(kind, model, FRAME)
    assert seen.pop("certificate").items() >= expected.pop("certificate").items()
    for name, value in expected.items():
        assert seen[name] == (value if np.array(value).dtype.kind == "U" else pytest.approx(value))
    verified = pb.verify(model, kinds.inputs(kind, FRAME), FRAME[kinds.KINDS[kind][0]])
    assert verified.certificate == model.certificate


def test_the_fixtures_cover_every_route_and_method():
    records = [container.read(kinds.FIXTURES / f"{kind}.model").record for kind in kinds.KINDS]
    routes = {(r.get("route"), r.get("posterior", {}).get("way")) for r in records}
    assert routes == {
        *((name, None) for name in ("sequential", "hold-out", "threshold", None)),
        *(("gaussian", way) for way in ("gibbs", "margin", "draw")),
    }


@pytest.mark.parametrize("labels", [[False, True], [1.5, 2.0], [7, "7"], ["\ud800", "<b>\x00x"]])
@pytest.mark.usefixtures("pinned_order")
def test_labels_keep_their_type(tmp_path, labels):
    x = np.arange(40.0)[:, None] % 7
    y = np.array(labels, object)[(x[:, 0] > 3).astype(int)]
    pb.fit(x, y, predictor="deterministic").save(tmp_path / "m")
    model = pb.load(tmp_path / "m")
    assert [(type(a), a) for a in model.predict(x).tolist()] == [(type(a), a) for a in y]
    assert len(model.certificate.to_dict()["class_bounds"]) == 2


def test_labels_that_json_cannot_hold_are_refused_at_saving(tmp_path):
    x = np.arange(40.0)[:, None] % 7
    with pytest.raises(pb.InputError, match="Convert the target to text"):
        pb.fit(x, np.where(x[:, 0] > 3, b"a", b"b")).save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_a_function_must_be_given_again_and_only_then():
    with pytest.raises(pb.InputError, match="holds no code"):
        pb.load(kinds.FIXTURES / "function.model")
    with pytest.raises(pb.InputError, match="Drop features"):
        pb.load(SAMPLE, features=np.tanh)


def test_a_saved_draw_does_not_depend_on_the_random_generator(monkeypatch):
    path, X = kinds.FIXTURES / "data-free-draw.model", FRAME[kinds.INPUTS]
    expected = pb.load(path).decision_function(X)
    monkeypatch.setattr(_gaussian, "draw", lambda posterior, *_: (posterior.mean, 0.0))
    assert np.array_equal(pb.load(path).decision_function(X), expected)


def test_a_category_that_one_row_has_stays_out_of_the_file(tmp_path):
    frame = FRAME[kinds.INPUTS].assign(colour=FRAME["colour"].where(FRAME.index != 5, "Rarity"))
    pb.fit(frame, FRAME["two"], features="linear", predictor="deterministic").save(tmp_path / "m")
    content = (tmp_path / "m").read_bytes()
    assert FRAME["colour"].mode()[0].encode() in content
    assert b"Rarity" not in content


def with_metadata(path, **changes):
    with safetensors.safe_open(SAMPLE, "np") as file:
        metadata = file.metadata() | changes
    safetensors.numpy.save_file(safetensors.numpy.load_file(SAMPLE), path, metadata)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "no file"),
        (lambda path: path.mkdir(), "no file"),
        (lambda path: path.write_bytes(b""), "not a model file"),
        (lambda path: path.write_text("a,b\n1,2\n"), "not a model file"),
        (lambda path: path.write_bytes(b"\x80\x04cos\nsystem\n."), "not a model file"),
        (lambda path: path.write_bytes(SAMPLE.read_bytes()[:-1]), "cut short"),
        (lambda path: safetensors.numpy.save_file({"w": np.ones(2)}, path), "did not write"),
        (lambda path: with_metadata(path, version="3"), "format 3.*Upgrade"),
        (lambda path: with_metadata(path, kind="hologram"), "hologram"),
        (lambda path: with_metadata(path, record="[" * 100_000), "damaged"),
        (lambda path: with_metadata(path, record="{}"), "damaged"),
    ],
)
def test_a_bad_file_gets_one_message(tmp_path, write, message):
    write(tmp_path / "m")
    with pytest.raises(pb.InputError, match=message):
        pb.load(tmp_path / "m")


@settings(max_examples=150)
@given(st.integers(0, SAMPLE.stat().st_size - 1), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_changes_nothing(tmp_path_factory, place, mask):
    content, path = bytearray(SAMPLE.read_bytes()), tmp_path_factory.getbasetemp() / "flipped"
    content[place] ^= mask
    path.write_bytes(content)
    try:
        model = pb.load(path)
    except pb.InputError:
        return
    assert kinds.behaviour("hold-out", model, FRAME) == kinds.behaviour(
        "hold-out", pb.load(SAMPLE), FRAME
    )


ARRAYS = arrays.arrays(
    st.sampled_from(["f4", "f8", "i8", "u1", "?"]), arrays.array_shapes(min_dims=0, min_side=0)
)
LEAVES = st.none() | st.integers() | st.text() | st.floats(-1e300, 1e300) | ARRAYS.map(np.transpose)
RECORDS = st.recursive(
    LEAVES,
    lambda parts: st.lists(parts) | st.dictionaries(st.text("abc", min_size=1), parts),
    max_leaves=8,
)


@settings(max_examples=60)
@given(RECORDS)
def test_the_container_returns_what_it_was_given(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "container"
    container.write(path, "test", {"part": value, "again": value})
    kind, _, record, changed = container.read(path)
    assert (kind, changed) == ("test", [])
    np.testing.assert_equal(record, {"part": value, "again": value})


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch, failure):
    def fail(_):
        raise failure

    (tmp_path / "m").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(pb.InputError if isinstance(failure, OSError) else KeyboardInterrupt):
        pb.load(SAMPLE).save(tmp_path / "m")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m", "old")]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_a_link_and_a_private_mode(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    pb.load(SAMPLE).save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert pb.load(tmp_path / "real").certificate == pb.load(SAMPLE).certificate
