"""Every edit of a model or its data is found, even when the file's digests are made to match."""

import dataclasses

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import pacbayes_jax as pb
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.fitting._context import FitContext
from pacbayes_jax.models import container
from pacbayes_jax.models._format_1 import migrated

from inside import recertified, with_route
from models import kinds

FRAME = kinds.rows()


def verify(kind, path=None, frame=FRAME, **options):
    path = path or kinds.FIXTURES / f"{kind}.model"
    return pb.verify(path, kinds.inputs(kind, frame), frame[kinds.KINDS[kind][0]], **options)


def forged(kind, tmp_path, where, change, version=1):
    """The fixture in this format, with one value changed, and with digests that hide it."""
    name, _, record, _ = container.read(kinds.FIXTURES / f"{kind}.model")
    if version > 1:
        record = migrated(name, record)
    *parents, last = where
    part = record
    for key in parents:
        part = part[key]
    part[last] = change(part[last])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(container, "VERSION", version)
        container.write(tmp_path / "forged", name, record)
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
        ("sequential", ["options", "seed"], lambda x: 1, "empirical_risk"),
        ("sequential-groups", ["certificate", "unit"], lambda x: "rows", "unit"),
        ("hold-out", ["constants", "unscored"], lambda x: -x, "split"),
        ("hold-out-tolerance", ["target", "limit"], lambda x: 2.0, "bound"),
        ("miss-rate", ["posterior", "threshold"], lambda x: x + 1e-3, "threshold"),
        ("miss-rate", ["constants", "miss_rate"], lambda x: 0.01, "positive rows"),
        ("learned", ["posterior", "mean"], lambda x: x * 1.001, "kl"),
        ("learned", ["posterior", "lower"], lambda x: x * np.nan, "NaN"),
        ("learned-mean", ["posterior", "way"], lambda x: "draw", "not the draw"),
        ("learned-mean", ["constants", "theta"], lambda x: -1.0, "prior"),
        ("data-free-draw", ["options", "seed"], lambda x: 1, "not the draw"),
        ("data-free-draw", ["posterior", "drawn"], lambda x: x * 1.000001, "not the draw"),
        ("sequential", ["data", "columns"], lambda x: x[1:], "digest of each column"),
        ("sequential", ["options", "features"], lambda x: "function", "feature function"),
        ("audit", ["certificate", "bound"], lambda x: x / 2, "bound"),
    ],
)
def test_a_forged_file_is_found(tmp_path, kind, where, change, message):
    with pytest.raises(pb.VerificationError, match=message):
        verify(kind, forged(kind, tmp_path, where, change))


@pytest.mark.parametrize(
    ("kind", "where", "change", "message"),
    [
        ("sequential", ["certificate", "_loss"], lambda x: {"name": "balanced"}, "loss"),
        ("sequential", ["certificate", "n"], lambda x: x + 1, "n is"),
        ("sequential", ["certificate", "empirical_risk"], lambda x: x + 0.01, "empirical_risk"),
        ("sequential", ["certificate", "mean_predictor_separate"], lambda x: False, "separate"),
        ("sequential", ["certificate", "mean_predictor_bound"], lambda x: x / 2, "mean_predictor"),
        ("sequential", ["certificate", "holdout_bound"], lambda x: x / 2, "holdout_bound"),
        ("sequential", ["certificate", "baseline_bound"], lambda x: x / 2, "baseline_bound"),
        ("sequential", ["certificate", "empirical_auc"], lambda x: x + 0.01, "empirical_auc"),
        ("sequential", ["certificate", "false_alarm_bound"], lambda x: 0.5, "false_alarm_bound"),
        ("sequential", ["certificate", "bound"], lambda x: np.array(np.nan), "bound is nan"),
        ("sequential", ["certificate", "parameters"], lambda x: {"passes": 3}, "passes"),
        ("sequential", ["certificate", "assumptions", 2, "what"], lambda x: x["then"], "leave out"),
        (
            "sequential",
            ["certificate", "assumptions", 0],
            lambda x: {"code": "text", "text": str(Phrase("independent-rows"))},
            "leave out",
        ),
        ("sequential", ["target", "loss"], lambda x: vars(kinds.MISS_RATE), "the route's loss"),
        ("sequential", ["target", "loss"], lambda x: vars(pb.losses.within(1)), "for classes"),
        ("learned-mean", ["target", "loss"], lambda x: {"name": "zero-one"}, "no regression loss"),
        ("miss-rate", ["target", "loss"], lambda x: {"name": "zero-one"}, "the route's loss"),
        ("miss-rate", ["target", "loss", "positive"], lambda x: "yes", "the positive class"),
        ("miss-rate", ["certificate", "false_alarm_bound"], lambda x: x / 2, "false_alarm_bound"),
        ("audit", ["route", "tested"], lambda x: x | {"positive": 3}, "the positive class"),
    ],
)
def test_so_is_one_of_todays_format(tmp_path, kind, where, change, message):
    with pytest.raises(pb.InputError, match=message):
        verify(kind, forged(kind, tmp_path, where, change, version=container.VERSION))


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("bound", lambda x: x * 1.01),
        ("auc_bound", lambda x: x / 2),
        ("class_bounds", lambda x: [[label, 1.0] for label, _ in x]),
        ("class_bounds", lambda x: None),
        ("assumptions", lambda x: [*x[::-1], {"code": "convex-loss"}]),
        ("parameters", lambda x: {}),
    ],
)
def test_a_weaker_certificate_is_implied(tmp_path, field, change):
    path = forged("sequential", tmp_path, ["certificate", field], change, version=container.VERSION)
    weaker, honest = verify("sequential", path).certificate, verify("sequential").certificate
    assert getattr(weaker, field) != getattr(honest, field)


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
    honest = FitContext.fit_first
    with monkeypatch.context() as patch:
        patch.setattr(
            FitContext,
            "fit_first",
            lambda context, _, *a, **k: honest(context, len(context.order), *a, **k),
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

    fitted, table = model._fitted, model._fitted.preprocessor(X)
    memorised = np.linalg.lstsq(fitted.route.prior.features(table), y - 0.5)[0]
    memorised /= np.abs(memorised).max()
    seed = fitted.digests.seed(fitted.options)
    noise = np.random.RandomState(np.random.PCG64([seed, 1])).standard_normal(len(memorised))
    aimed = pb.IsotropicGaussian._of(memorised - 3 * noise, np.log(np.array(3.0)))
    cheat = recertified(with_route(model, posterior=aimed, drawn=memorised), X, y)
    assert cheat.certificate.bound < 0.1  # on labels that are coin tosses
    assert "noise" in pb.verify(cheat, X, y).trusted[1]
    with pytest.raises(pb.VerificationError, match="differently in 'posterior'"):
        pb.verify(cheat, X, y, rebuild=True)


def test_a_data_free_prior_is_checked_and_an_impostor_is_not(tmp_path):
    assert any("uses no data" in line for line in verify("data-free").checked)
    # The same distribution over scores, but written down by someone who saw the rows.
    path = forged("data-free", tmp_path, ["prior", "features", "maps", 0, "weights"], np.atleast_1d)
    assert not any("uses no data" in line for line in verify("data-free", path).checked)


def edited(kind, tmp_path, edit):
    name, _, record, _ = container.read(kinds.FIXTURES.with_name("format-2") / f"{kind}.model")
    edit(record)
    container.write(tmp_path / "edited", name, record)
    return tmp_path / "edited"


@pytest.mark.parametrize("change", [{"unscored": 10}, {"stake": 0.5}])
def test_an_audit_scores_every_row_with_no_stake(tmp_path, change):
    with pytest.raises(pb.VerificationError, match="an audit's split or stake"):
        verify("audit", edited("audit", tmp_path, lambda record: record["route"].update(change)))


@pytest.mark.parametrize("change", [{"format": 0}, {"format": 3}, {"delta": 1.5}, {"delta": 0.0}])
def test_options_that_no_fit_has_are_refused(tmp_path, change):
    with pytest.raises(pb.InputError, match="is out of range"):
        pb.load(edited("audit", tmp_path, lambda record: record["options"].update(change)))


def test_a_function_cannot_be_served_a_type_that_was_not_proved(tmp_path):
    def edit(record):
        record["preprocessor"]["precision"]["types"] = ["float16"]

    with pytest.raises(pb.VerificationError, match="too narrow"):
        verify("function", edited("function", tmp_path, edit), features=np.tanh)


def test_values_cannot_be_declared_missing_unseen(tmp_path):
    def edit(record):
        record["preprocessor"]["layout"]["reading"]["missing"] = ["-999"]

    path = edited("hold-out", tmp_path, edit)
    with pytest.raises(pb.VerificationError, match="declared missing, 1 in all"):
        verify("hold-out", path)
    recertified(pb.load(path), FRAME[kinds.INPUTS], FRAME["three"].to_numpy()).save(path)
    assert "The first are ['-999']." in " ".join(str(verify("hold-out", path)).split())


def test_a_caveat_that_a_file_leaves_out_is_printed():
    y = np.arange(100) % 10 == 0
    audit = pb.audit_predictions(np.arange(100) % 7 == 0, y)
    assert "no better" in str(audit.certificate)
    weaker = dataclasses.replace(audit.certificate, baseline_bound=1.0)
    found = pb.verify(dataclasses.replace(audit, certificate=weaker), np.arange(100) % 7 == 0, y)
    assert "no better than always giving the same answer" in found.checked[-1]
