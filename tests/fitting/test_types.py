"""A column that is served in another type than it was fitted in."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from fitting.populations import limit

import pacbayes_jax as pb
from pacbayes_jax.cli import main
from pacbayes_jax.features import TablePreprocessor
from pacbayes_jax.models import container

from models import kinds

RNG = np.random.default_rng(0)
SHARE = RNG.random(200)
Y = SHARE > 0.5
ORDINARY = np.column_stack([SHARE + 40.7, 1e5 * RNG.lognormal(0, 3, 200), np.full(200, 0.1)])
TIMES = pd.DataFrame({"size": RNG.normal(size=200), "time": 1.7e9 + 600 * SHARE})
QUICK = {"features": "linear", "predictor": "deterministic"}
MISSES = pb.losses.miss_rate(positive=True, at_most=0.2)
ROUTES = [{}, QUICK, {"loss": MISSES}, {"prior": "learned"}, {"prior": "data-free"}]


@pytest.fixture(autouse=True)
def strict():
    with warnings.catch_warnings(action="error", category=UserWarning):
        warnings.filterwarnings("ignore", "Constant columns|These columns look like")
        yield


def test_a_miss_rate_holds_on_a_few_sites_in_float32(monkeypatch):
    runs, chances = 40, np.array([0, 0, 0.6, 0.8, 1])

    def false_certificates():
        rng, count = np.random.default_rng(0), 0
        for _ in range(runs):
            sites = 52.5 + 0.0005 * (np.arange(5)[:, None] + rng.random((5, 1)))
            at = rng.integers(5, size=200)
            model = pb.fit(sites[at], rng.random(200) < chances[at], loss=MISSES, features="linear")
            missed = ~model.predict(sites.astype(np.float32))
            count += np.average(missed, weights=chances) > model.certificate.bound
        return count

    assert false_certificates() <= limit(runs, 0.025)
    monkeypatch.setattr(TablePreprocessor, "rounded", lambda self, table: table)
    assert false_certificates() > limit(runs, 0.025)


@pytest.mark.usefixtures("untrained")
@pytest.mark.parametrize("options", ROUTES)
@pytest.mark.parametrize("fitted_in", ["float64", "float32"])
def test_both_floats_get_the_very_same_scores(tmp_path, options, fitted_in):
    pb.fit(ORDINARY.astype(fitted_in), Y, **options).save(tmp_path / "m")
    model, narrow, key = pb.load(tmp_path / "m"), ORDINARY.astype("float32"), jax.random.key(0)
    for rows in (narrow, jnp.asarray(narrow), pd.DataFrame(narrow), narrow.tolist()):
        assert np.array_equal(model.decision_function(rows), model.decision_function(ORDINARY))
        assert np.array_equal(model.predict(rows, key=key), model.predict(ORDINARY, key=key))


def test_images_get_the_very_same_scores():
    images = RNG.random((30, 4, 4))
    with warnings.catch_warnings(action="ignore"):
        model = pb.fit(images, Y[:30], predictor="deterministic")
    narrow = model.decision_function(images.astype("float32"))
    assert np.array_equal(narrow, model.decision_function(images))
    model.predict((255 * images).astype("uint8"))


@pytest.mark.usefixtures("untrained")
@pytest.mark.parametrize("options", ROUTES[:-1])
def test_a_column_that_float32_would_blur_is_refused(tmp_path, options):
    pb.fit(TIMES, Y, **options).save(tmp_path / "m")
    model = pb.load(tmp_path / "m")
    assert model.risk(TIMES.astype({"size": "float32"}), Y) < 0.2
    narrow = TIMES.astype("float32")
    for rows in (narrow, narrow[:1], narrow.to_numpy(), pl.from_pandas(narrow[["time", "size"]])):
        for call in (model.predict, model.predict_mean, model.decision_function):
            with pytest.raises(pb.InputError, match=r"'time' arrives as float32.*7 digits"):
                call(rows)
    for rows in (narrow.astype("float64"), narrow.astype(str), narrow[:2].astype(object)):
        with pytest.warns(UserWarning, match="'time' arrives as nothing but float32 values"):
            model.predict(rows)


def test_the_command_refuses_a_file_of_float32(tmp_path):
    pb.fit(TIMES, Y, **QUICK).save(tmp_path / "m")
    for kind, status in (("float64", 0), ("float32", 2)):
        TIMES.astype(kind).to_parquet(tmp_path / "rows.parquet")
        np.save(tmp_path / "rows.npy", TIMES.to_numpy(kind))
        for name in ("rows.parquet", "rows.npy"):
            done = CliRunner().invoke(main, ["predict", f"{tmp_path}/m", f"{tmp_path}/{name}"])
            assert (done.exit_code, "arrives as float32" in done.output) == (status, bool(status))


def test_a_tight_tolerance_keeps_every_digit():
    x = 1e6 * SHARE[:, None] + 1e9
    model = pb.fit(x, x[:, 0], loss=pb.losses.within(3000), **QUICK)
    assert model._fitted.preprocessor.kept == ("float64",)
    assert pb.fit(x, x[:, 0], **QUICK)._fitted.preprocessor.kept == ("float32",)


def test_a_small_difference_of_two_columns_keeps_its_digits():
    start = 1.7e9 + 86_400 * RNG.random(200)
    rows = np.column_stack([start, start + 600 * SHARE])
    model = pb.fit(rows, Y, **QUICK)
    assert model._fitted.preprocessor.kept == ("float64", "float64")
    assert model.risk(rows, Y) < 0.05
    assert pb.fit(rows[:, [0, 0]], Y, **QUICK)._fitted.preprocessor.kept == ("float32", "float32")


def test_digits_that_the_model_hardly_uses_get_only_a_warning():
    rows = np.column_stack([SHARE, 1e9 + 5000 * RNG.random(200)])
    with pytest.warns(UserWarning, match="'1' arrives as float32, whose precision may matter"):
        pb.fit(rows, Y, **QUICK).predict(rows.astype("float32"))


def test_outliers_do_not_hide_a_narrow_column():
    times = np.where(np.arange(200) % 10, TIMES["time"], 0)[:, None]
    model = pb.fit(times, Y, features="stumps", predictor="deterministic")
    assert model.risk(times[times[:, 0] > 0], Y[times[:, 0] > 0]) < 0.06
    with pytest.raises(pb.InputError, match="float32"):
        model.predict(times.astype("float32"))


@pytest.mark.parametrize("half", [np.float16, jnp.bfloat16])
@pytest.mark.parametrize("features", ["linear", np.positive])
def test_half_precision(half, features):
    centred, options = SHARE[:, None] - 0.5, QUICK | {"features": features}
    with pytest.warns(UserWarning, match=f"as {half.__name__}, whose precision may matter"):
        pb.fit(centred, Y, **options).predict(centred.astype(half))
    with pytest.raises(pb.InputError, match=f"as {half.__name__}"):
        pb.fit(centred, Y, features=features, loss=MISSES).predict(centred.astype(half))
    model = pb.fit(centred.astype(half), Y, **options)
    assert np.array_equal(*map(model.decision_function, (centred, centred.astype(half))))


def test_a_function_that_magnifies_the_rounding_is_refused():
    start = 1.7e9 + 3e7 * RNG.random(200)
    rows = pd.DataFrame({"start": start, "end": start + 60 * SHARE})
    options = {"predictor": "deterministic"}
    model = pb.fit(rows, Y, features=lambda x: np.diff(x.to_numpy()), **options)
    with pytest.raises(pb.InputError, match="'start', 'end' arrive as float32"):
        model.predict(rows.astype("float32"))
    pb.fit(rows, Y, features=np.sqrt, **options).predict(rows.astype("float32"))


def test_a_function_is_tried_on_integers_and_on_rare_values():
    seconds = TIMES[["time"]].astype("int64")
    rare = np.where(np.arange(200) == 150, 0.7, np.round(SHARE, 1) + 0.05)[:, None]
    for rows, features in ((seconds, lambda x: x - 1.7e9), (rare, lambda x: np.digitize(x, [0.7]))):
        model = pb.fit(rows, Y, features=features, predictor="deterministic")
        with pytest.raises(pb.InputError, match="as float32"):
            model.predict(rows.astype("float32"))


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(("fitted", "served"), [("float64", "float32"), ("int64", "uint8")])
def test_a_function_computes_in_the_type_that_was_fitted(container, fitted, served):
    rows, seen = np.round(100 * SHARE[:, None]), set()

    def features(X):
        seen.add(str(np.asarray(X).dtype))
        return np.asarray(X)

    model = pb.fit(container(rows.astype(fitted)), Y, **QUICK | {"features": features})
    model.predict(container(rows.astype(served)))
    assert seen == {fitted}


def test_a_function_keeps_its_own_kind_of_container():
    for rows, features in (
        (pd.Series(SHARE), lambda x: x.to_frame().to_numpy()),
        (SHARE.tolist(), lambda x: np.array([[x.pop(0)] for _ in range(len(x))])),
    ):
        assert pb.fit(rows, Y, **QUICK | {"features": features}).risk(rows, Y) < 0.1


def test_a_function_in_jax_multiplies_at_full_precision():
    programs = []

    def features(X):
        programs.append(jax.jit(lambda x: x @ x.T @ x).lower(np.ones((2, 2))).as_text())
        return X

    pb.fit(SHARE[:, None], Y, **QUICK | {"features": features}).predict(SHARE[:, None])
    assert {program.count("precision = [HIGHEST, HIGHEST]") for program in programs} == {2}


def test_whole_numbers_are_doubted_unless_they_may_be_typed_by_hand():
    model = pb.fit(5 * SHARE[:, None], Y, **QUICK)
    model.predict([[1], [4]])
    model.predict(np.array([[1.0]]))
    for rows in (np.floor(5 * SHARE[:, None]), np.zeros((20, 1)), np.array([[1]])):
        with pytest.warns(UserWarning, match="nothing but whole numbers"):
            model.predict(rows)
    with pytest.warns(UserWarning, match="with fractions, unlike the fitted integers"):
        pb.fit((5 * SHARE[:, None]).astype(int), Y, **QUICK).predict(5 * SHARE[:, None])


def test_dates_keep_their_time_and_their_zone():
    times = pd.Series(pd.Timestamp("2024-05-01") + pd.to_timedelta(5 * SHARE, "D"), name="when")
    model = pb.fit(times.to_frame(), Y, **QUICK)
    with pytest.raises(pb.InputError, match="'when' arrives as date, which drops"):
        model.predict(times.dt.date.to_frame())
    with pytest.warns(UserWarning, match="no time zone, but arrives as datetime with a time zone"):
        model.predict(times.dt.tz_localize("Asia/Tokyo").to_frame())
    with pytest.warns(UserWarning, match="'when' arrives as nothing but whole days"):
        model.predict(times.dt.normalize().to_frame())
    with pytest.warns(UserWarning, match="'when' arrives as nothing but whole days"):
        model.predict({"when": "2024-05-02"})
    with pytest.raises(pb.InputError, match=r"arrives as datetime64\[h\]"):
        model.predict(times.to_numpy().astype("datetime64[h]")[:, None])
    daily = pb.fit(times.dt.strftime("%F").to_frame(), Y, **QUICK)
    forms = (times, times.dt.date, times.dt.normalize())
    assert len({daily.decision_function(form.to_frame()).tobytes() for form in forms}) == 1


@pytest.mark.parametrize(
    ("fitted", "served"),
    [
        (["007", "012"], [7, 12]),
        ([0.1, 0.2], np.float32([0.1, 0.2])),
        ([20_000_000, 20_000_001], np.float32([2e7])),
    ],
)
def test_a_type_that_renames_a_category_is_refused(fitted, served):
    rows, schema = pd.DataFrame({"code": fitted * 10}), pb.Schema(categorical=["code"])
    model = pb.fit(rows, [0, 1] * 10, schema=schema, **QUICK)
    with pytest.raises(pb.InputError, match=r"'code' has .* because it arrives as"):
        model.predict(pd.DataFrame({"code": served}))


def test_a_type_that_keeps_the_names_is_accepted():
    rows, schema = pd.DataFrame({"code": [7, 12] * 10}), pb.Schema(categorical=["code"])
    model = pb.fit(rows, [0, 1] * 10, schema=schema, **QUICK)
    for kind in ("float32", "str", "category"):
        assert model.predict(rows[:2].astype(kind)).tolist() == [0, 1]


def test_a_feed_with_blank_columns_is_named():
    rows = pd.DataFrame(RNG.normal(size=(200, 4)), columns=list("abcd")).assign(e=["x", "y"] * 100)
    rows.loc[::3, "d"] = np.nan
    model = pb.fit(rows, Y, **QUICK)
    with pytest.warns(UserWarning, match="'a', 'e' is blank"):
        model.predict(rows.assign(a=np.nan, d=np.nan, e=None))
    with pytest.warns(UserWarning, match="'a', 'b', 'c' is blank"):
        model.predict(rows[:1].assign(a=np.nan, b=np.nan, c=np.nan))
    model.predict(rows[:1].assign(a=np.nan))


def test_format_1_cannot_know_the_fitted_type_and_so_warns(tmp_path):
    kind, _, record, _ = container.read(kinds.FIXTURES / "hold-out.model")
    rows = kinds.rows()[kinds.INPUTS].astype({"size": "float32"})
    pb.load(kinds.FIXTURES / "hold-out.model").predict(rows)
    record["columns"]["familiar"]["centre"][0] += 1e6
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(container, "VERSION", 1)
        container.write(tmp_path / "m", kind, record)
    with pytest.warns(UserWarning, match="'size' arrives as float32"):
        pb.load(tmp_path / "m").predict(rows.assign(size=rows["size"] + np.float32(1e6)))


@pytest.mark.usefixtures("untrained")
@pytest.mark.parametrize("prior", ["learned", "data-free"])
def test_a_rounding_that_was_picked_on_scored_rows_is_found(monkeypatch, prior):
    with monkeypatch.context() as patch:
        kept = np.array(["float64", "float32", "float32"])
        patch.setattr("pacbayes_jax.features._serving.kept_types", lambda *_: kept)
        cheat = pb.fit(ORDINARY, Y, prior=prior)
    assert "uses no data" not in str(pb.verify(cheat, ORDINARY, Y))
    with pytest.raises(pb.VerificationError, match="differently in 'rounding'"):
        pb.verify(cheat, ORDINARY, Y, rebuild=True)


@pytest.mark.usefixtures("untrained")
def test_a_column_cannot_be_dropped_for_free_by_a_false_type(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            TablePreprocessor, "types", lambda *_: np.array(["date", "float64", "float64"])
        )
        cheat = pb.fit(ORDINARY, Y, prior="data-free")
    with pytest.raises(pb.VerificationError, match="too narrow for the data"):
        pb.verify(cheat, ORDINARY, Y)
    halves = ORDINARY[:, :1].astype("float16")
    pb.verify(pb.fit(halves, Y, **QUICK), halves, Y, rebuild=True)
