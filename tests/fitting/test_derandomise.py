"""From a Gaussian to one fixed predictor, in the worst case: a mean that is only just wrong."""

import functools

import numpy as np
import pytest
from fitting.populations import Population, count_false, limit, worst

import pacbayes_jax as pb
from pacbayes_jax import proof
from pacbayes_jax.fitting import _gaussian, _search
from pacbayes_jax.predictors._linear import LinearPredictor
from pacbayes_jax.routes import _derandomise
from pacbayes_jax.routes._gaussian import GaussianRoute, Prior, data_free_prior

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N, RUNS = 1500, 8
# The mean is far on the right side of the first two rows, and just on the wrong side of the others.
X = np.array([[1.0, 0], [-1, 0], [0, 1], [0, -1]])
LABELS = np.array([1, 0, 1, 0])
MEANS = {
    "two": [50, -1e-3, 0],
    "three": [[0, 50, 0], [0, -1e-3, 0], [0, 0, -200]],
    "numbers": [0, 0, 0],
}


@pytest.fixture
def count(monkeypatch):
    """Counts false statements of a prior that is set by hand, and a posterior `kappa` as wide."""

    def counted(task, method, *, theta=0.0, kappa=1.0, std=1.0, loss="zero-one", runs=RUNS):
        mean = np.array(MEANS[task], float)
        prior, posterior = (pb.IsotropicGaussian(mean, std * k) for k in (1, kappa))
        monkeypatch.setattr(_gaussian, "Prior", functools.partial(Prior, theta=theta))
        monkeypatch.setattr(
            _gaussian, "data_free_prior", lambda *given: (data_free_prior(*given)[0], [prior])
        )
        monkeypatch.setattr(_search, "best_posterior", lambda *_: (0, posterior, "no", None))
        monkeypatch.setattr(
            GaussianRoute, "_shares", lambda route, sample, budget: {method: budget}
        )
        options = {
            "prior": "data-free",
            "predictor": "gibbs" if method == "gibbs" else "deterministic",
        }
        if task == "numbers":
            # Most targets are just past the clip or the tolerance.
            population = Population(np.tile([1e-3, 0], (8, 1)), np.resize([1.001] * 7 + [0], 8))
        else:
            population = Population(np.tile(X, (500, 1)), np.tile(LABELS, 500))
            options["schema"] = pb.Schema(classes=range(3 if task == "three" else 2))
        return count_false(population, N, runs, loss=loss, **options)

    return counted


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("two", {}),
        ("two", {"theta": 0.5}),
        ("two", {"theta": 0.5, "loss": "balanced"}),
        ("three", {"theta": 0.5}),
        ("numbers", {"loss": pb.losses.within(1), "theta": 0.5, "std": 0.1}),
        ("numbers", {"loss": pb.losses.absolute(1), "std": 1.2}),
        ("numbers", {"loss": pb.losses.squared(1), "std": 1.2}),
        ("numbers", {"loss": pb.losses.absolute(1), "theta": 0.05, "std": 1.2}),
        ("numbers", {"loss": pb.losses.squared(1), "theta": 0.05, "std": 1.2}),
    ],
)
def test_the_mean_pays_the_margins_factor(monkeypatch, count, task, options):
    assert worst(count(task, "margin", **options)) <= limit(RUNS)
    monkeypatch.setattr(proof, "mean_risk_upper", lambda loss, gibbs, *_: gibbs)
    assert count(task, "margin", **options)["bound"] > limit(RUNS)


@pytest.mark.parametrize("theta", [0, 0.5])
@pytest.mark.usefixtures("pinned_order")
def test_so_do_a_gibbs_models_mean_and_its_ranking(monkeypatch, count, theta):
    assert worst(count("two", "gibbs", theta=theta)) <= limit(RUNS)
    monkeypatch.setattr(proof, "mean_risk_upper", lambda loss, gibbs, *_: gibbs)
    counts = count("two", "gibbs", theta=theta)
    assert min(counts["mean"], counts["auc"]) > limit(RUNS)


@pytest.mark.parametrize("task", ["two", "three"])
def test_a_posterior_wider_than_its_prior_pays_for_that(monkeypatch, count, task):
    assert worst(count(task, "margin", theta=1.2, kappa=2)) <= limit(RUNS)
    monkeypatch.setattr(proof, "widening_upper", lambda *_: 0.5)
    assert count(task, "margin", theta=1.2, kappa=2)["bound"] > limit(RUNS)


@pytest.mark.parametrize(
    ("method", "measured", "times"), [("tandem", "tandem", 0.5), ("c-bound", "disagreement", 1.5)]
)
def test_the_votes_hold_with_little_to_spare(monkeypatch, count, method, measured, times):
    assert worst(count("two", method, runs=24)) <= limit(24)
    honest = _derandomise.Prover._vote

    def generous(*given, **known):
        ceiling = 1.99 * known.get("risk", 0.5) * (1 - known.get("risk", 0.5))
        return honest(*given, **known | {measured: min(times * known[measured], ceiling)})

    monkeypatch.setattr(_derandomise.Prover, "_vote", generous)
    assert count("two", method, runs=24)["bound"] > limit(24)


def test_a_draw_is_the_predictor_that_was_scored(monkeypatch, count):
    assert worst(count("two", "draw", runs=30)) <= limit(30)
    mean = property(lambda self: LinearPredictor(self.prior.features, np.array(MEANS["two"])))
    monkeypatch.setattr(GaussianRoute, "predictor", mean)
    assert count("two", "draw", runs=30)["bound"] > limit(30)


@pytest.mark.usefixtures("untrained")
@pytest.mark.parametrize("prior", ["learned", "data-free"])
@pytest.mark.parametrize(
    ("loss", "classes", "methods"),
    [
        ("zero-one", 2, 4),
        ("balanced", 3, 3),
        (pb.losses.within(1), 0, 3),
        (pb.losses.squared(1), 0, 2),
    ],
)
def test_every_method_that_is_tried_spends_its_own_share(
    monkeypatch, prior, loss, classes, methods
):
    spent, honest = {}, _derandomise.Prover.__call__

    def spy(prover, method, examples, budget, lam=None):
        spent.setdefault(method, budget.delta)
        assert budget.delta <= spent[method] * (classes if loss == "balanced" else 1) * (1 + 1e-9)
        return honest(prover, method, examples, budget, lam)

    monkeypatch.setattr(_derandomise.Prover, "__call__", spy)
    x = np.random.default_rng(0).normal(size=(60, 1))
    y = np.arange(60) % classes if classes else x[:, 0]
    options = {"prior": prior, "predictor": "deterministic", "features": "linear"}
    ledger = [share.delta for share in pb.fit(x, y, loss=loss, **options).certificate.ledger]
    assert len(spent) == methods
    shares = [delta * (classes if loss == "balanced" else 1) for delta in spent.values()]
    assert shares == pytest.approx(ledger[:methods])
    assert 0.0499 < sum(ledger) <= 0.05
