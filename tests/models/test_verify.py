"""Every edit of a model or its data is found, even when the file's digests are made to match."""

import dataclasses

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import pacbayes_jax as pb
from pacbayes_jax.fitting._job import Job
from pacbayes_jax.models import _file
from pacbayes_jax.models._format_1 import upgraded
from pacbayes_jax.models.routes._route import Sample

from models import kinds

FRAME = kinds.rows()


def verify(kind, path=None, frame=FRAME, **options):
    path = path or kinds.FIXTURES / f"{kind}.model"
    return pb.verify(path, kinds.inputs(kind, frame), frame[kinds.KINDS[kind][0]], **options)


def forged(kind, tmp_path, where, change):
    """The fixture with one value changed, and with digests that hide it."""
    name, _, record, _ = _file.read(kinds.FIXTURES / f"{kind}.model")
    record = upgraded(name, record)
    *parents, last = where
    part = record
    for key in parents:
        part = part[key]
    part[last] = change(part[last])
    _file.write(tmp_path / "forged", name, record)
    return tmp_path / "forged"


@pytest.mark.parametrize(
    ("kind", "where", "change", "message"),
    [
        ("sequential", ["certificate", "bound"], lambda x: x * 0.9999, "certificate's bound"),
        ("sequential", ["certificate", "delta"], lambda x: 0.01, "delta"),
        ("sequential", ["certificate", "ledger", 0, "delta"], lambda x: x / 2, "ledger"),
        ("sequential", ["certificate", "assumptions"], lambda x: x[1:], "assumptions"),
        ("sequential", ["certificate", "class_bounds", 0, 1], lambda x: 0.0, "class_bounds"),
        ("sequential", ["certificate", "auc_bound"], lambda x: 0.99, "auc_bound"),
        ("sequential", ["certificate", "predictor"], lambda x: "deterministic", "predictor"),
        ("sequential", ["constants", "edges", -1], lambda x: x - 1, "a block"),
        ("sequential", ["constants", "stakes", 0], lambda x: -x, "stake"),
        ("sequential", ["predictor", -1, "weights"], lambda x: -x, "bound"),
        ("sequential", ["split", "rows"], lambda x: x[::-1], "split"),
        ("sequential", ["options", "seed"], lambda x: 1, "split"),
        ("sequential-groups", ["split", "starts"], lambda x: None, "split"),
        ("hold-out", ["constants", "unscored"], lambda x: -x, "split"),
        ("hold-out-tolerance", ["target", "limit"], lambda x: 2.0, "loss"),
        ("miss-rate", ["posterior", "threshold"], lambda x: x + 1e-3, "threshold"),
        ("miss-rate", ["constants", "miss_rate"], lambda x: 0.01, "positive rows"),
        ("learned", ["posterior", "mean"], lambda x: x * 1.001, "kl"),
        ("learned", ["posterior", "lower"], lambda x: x * np.nan, "NaN"),
        ("learned-mean", ["posterior", "way"], lambda x: "draw", "theorem"),
        ("learned-mean", ["constants", "theta"], lambda x: -1.0, "prior"),
        ("data-free-draw", ["constants", "seed"], lambda x: 1, "seed of the draw"),
        ("data-free-draw", ["posterior", "drawn"], lambda x: x * 1.000001, "not the draw"),
        ("sequential", ["data", "columns"], lambda x: x[1:], "digest of each column"),
        ("sequential", ["options", "features"], lambda x: "function", "feature function"),
        ("audit", ["certificate", "bound"], lambda x: x / 2, "bound"),
    ],
)
def test_a_forged_file_is_found(tmp_path, kind, where, change, message):
    with pytest.raises(pb.VerificationError, match=message):
        verify(kind, forged(kind, tmp_path, where, change))


def test_one_score_cannot_stand_for_three_classes(tmp_path):
    path = forged("hold-out", tmp_path, ["predictor", "weights"], lambda x: x[:, 0])
    with pytest.raises(pb.InputError, match="number of scores"):
        verify("hold-out", path)


def test_a_plain_edit_is_named_by_verify_and_refused_by_load(tmp_path):
    source = kinds.FIXTURES / "learned.model"
    tensors = safetensors.numpy.load_file(source)
    tensors["posterior.mean"] = np.nextafter(tensors["posterior.mean"], np.float32(9))
    with safetensors.safe_open(source, "np") as file:
        safetensors.numpy.save_file(tensors, tmp_path / "m", file.metadata())
    with pytest.raises(pb.VerificationError, match="file's posterior has changed"):
        verify("learned", tmp_path / "m")
    with pytest.raises(pb.VerificationError, match="void: posterior"):
        pb.load(tmp_path / "m")


def test_a_certificate_changed_in_memory_is_found():
    model = pb.load(kinds.FIXTURES / "learned.model")
    model = dataclasses.replace(
        model, certificate=dataclasses.replace(model.certificate, bound=0.0)
    )
    with pytest.raises(pb.VerificationError, match=r"bound is 0\.0, but"):
        verify("learned", model)


def edited(column, value, row=5):
    frame = FRAME.copy()
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("kind", "frame", "message"),
    [
        ("sequential", edited("size", FRAME["size"][5] + 1e-12), "columns 'size'"),
        ("sequential", edited("colour", "mauve"), "columns 'colour'"),
        ("sequential", edited("two", "maybe"), "the target"),
        ("sequential", FRAME[1:], "63 rows"),
        ("sequential", FRAME[::-1], "order"),
        ("sequential-groups", edited("shop", FRAME["shop"][0]), "groups"),
        ("sequential-groups", edited("price", 0), "the target"),
        ("image", edited("size", 9), "columns"),
        ("audit", edited("size", 9), "scores"),
    ],
)
def test_changed_data_is_named(kind, frame, message):
    with pytest.raises(pb.VerificationError, match=message):
        verify(kind, frame=frame)


def test_groups_and_a_function_are_checked_too():
    with pytest.raises(pb.VerificationError, match="groups"):
        pb.verify(kinds.FIXTURES / "sequential-groups.model", FRAME[kinds.INPUTS], FRAME["price"])
    with pytest.raises(pb.VerificationError, match="bound"):
        verify("function", features=np.negative)
    with pytest.raises(pb.InputError, match="goes with a file's path"):
        verify("hold-out", pb.load(kinds.FIXTURES / "hold-out.model"), features=np.tanh)


@pytest.mark.parametrize("kind", ["sequential", "hold-out", "miss-rate", "learned"])
def test_only_rebuilding_finds_a_prior_that_saw_the_scored_rows(monkeypatch, kind):
    honest = Job.fit_first
    with monkeypatch.context() as patch:
        patch.setattr(
            Job, "fit_first", lambda job, _, *a, **k: honest(job, len(job.order), *a, **k)
        )
        cheat = kinds.fit(kind, FRAME)
    assert "--rebuild" in verify(kind, cheat).trusted[0]
    with pytest.raises(pb.VerificationError, match="comes out differently"):
        verify(kind, cheat, rebuild=True)


def test_only_rebuilding_finds_a_posterior_that_was_aimed_at_its_draw():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 39)), rng.integers(0, 2, 40)
    model = pb.fit(X, y, prior="data-free", posterior="isotropic", predictor="deterministic")
    assert "trained again" in pb.verify(model, X, y, rebuild=True).checked[-1]

    fitted, table = model._fitted, model._fitted.intake(X)
    memorised = np.linalg.lstsq(fitted.route.prior.features(table), y - 0.5)[0]
    memorised /= np.abs(memorised).max()
    noise = np.random.RandomState(np.random.PCG64([fitted.route.prior.seed, 1])).standard_normal(
        len(memorised)
    )
    aimed = pb.IsotropicGaussian._of(memorised - 3 * noise, np.log(np.array(3.0)))
    fitted = dataclasses.replace(fitted, route=dataclasses.replace(fitted.route, posterior=aimed))
    certificate = fitted.certify(table, Sample(fitted.target, y, fitted.order, 0.05))
    cheat = dataclasses.replace(model, certificate=certificate, _fitted=fitted)
    assert certificate.bound < 0.1  # on labels that are coin tosses
    assert "noise" in pb.verify(cheat, X, y).trusted[1]
    with pytest.raises(pb.VerificationError, match="Trained again"):
        pb.verify(cheat, X, y, rebuild=True)


def test_a_data_free_prior_is_checked_and_an_impostor_is_not(tmp_path):
    assert any("uses no data" in line for line in verify("data-free").checked)
    # The same distribution over scores, but written down by someone who saw the rows.
    path = forged("data-free", tmp_path, ["prior", "features", "maps", 0, "weights"], np.atleast_1d)
    assert not any("uses no data" in line for line in verify("data-free", path).checked)
