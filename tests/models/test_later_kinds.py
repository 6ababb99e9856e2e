"""Files of the kinds that format 1 lacks keep opening. Run this file to save any that are missing.

A fixture is never rewritten: it stands for the files that a release saved.
"""

import dataclasses
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import LogisticRegression

import pacbayes_jax as pb
from pacbayes_jax.rows import digest

FOLDER, KEY = Path(__file__).parents[1] / "fixtures" / "parts-2", jax.random.key(0)
STEPS = np.arange(60)
X = np.column_stack([STEPS * 7 % 11 - 5, STEPS * 5 % 13 - 6]) / 4
AMOUNTS = X @ [1.0, -0.5] + (STEPS % 3 - 1) / 8
LABELS = 1 * (AMOUNTS > 0)
WIDE = scipy.sparse.coo_array((np.ones(60), (STEPS, 9000 * LABELS + STEPS % 2)), (60, 9002))
CODED = [[f"a{i % 25}", f"b{i % 26}"] for i in range(200)], np.arange(200) % 25 < 9
IMAGES = np.maximum(4 * X @ (np.arange(60).reshape(2, 30) ** 2 % 7 - 3), 0).reshape(60, 5, 6)
WEIGHTS = {"sample_weight": (1 + LABELS) / 2}
OWN_LOSS = {"risk": pb.risks.linear(pb.losses.custom(lambda t, y: jnp.abs(t - y), clip=1))}
VOTES = 1 * (X @ [[1, 1, 0.5], [0, -1, -0.5]] > 0), LABELS
LOG = X, STEPS % 2, STEPS % 2 == LABELS, np.full(60, 0.5)
TASKS, DOMAINS = (X, AMOUNTS, STEPS // 4), (X, LABELS, X[::2])
CALLS = np.tile(np.where(AMOUNTS > 0.5, "yes", "no"), 4)
SCORED, TRUTH = {"scores": np.tile(AMOUNTS + STEPS % 7 / 4, 4)}, np.tile(LABELS, 4)
COMPARED = SCORED | {"by": {"third": np.arange(240) % 3}, "against": CALLS}


def own(risk, y, **options):
    posterior = pb.LowRankGaussian(np.array([1.0, -0.5]), 30.0, np.array([[3.0], [1.0]]))
    prior = pb.DiagonalGaussian(np.zeros(2), 1.0)
    return pb.certify_model(risk, posterior, prior, X, y, prior_data=[0, 1], **options)


def fitted(X, y, **options):
    return lambda: pb.fit(X, y, **options)


def audited(given, y=TRUTH, **options):
    return (
        lambda: pb.audit_predictions(**{"predictions": None} | given, y=y, **options),
        (given, y),
        {},
        {},
    )


def application(module, data, shape=None, **options):
    def make():
        prior = {"prior": pb.DiagonalGaussian(np.zeros(shape), 1.0)} if shape else {}
        return module.fit(*data, **prior, **options)

    return make, data, {}, {}


# Each kind's maker, its rows, and what `load` and `verify` need besides.
KINDS = {
    "own-costs": (
        lambda: own(pb.risks.linear(pb.losses.costs(miss=2, false_alarm=1)), LABELS, **WEIGHTS),
        (X, LABELS),
        {},
        WEIGHTS,
    ),
    "own-loss": (lambda: own(y=AMOUNTS, key=KEY, passes=4, **OWN_LOSS), (X, AMOUNTS), OWN_LOSS, {}),
    "weighted": (fitted(X, LABELS, features="linear", **WEIGHTS), (X, LABELS), {}, WEIGHTS),
    "best-split": (fitted(X, AMOUNTS, features="linear"), (X, AMOUNTS), {}, {}),
    "best-hold-out": (fitted(X, STEPS % 2, predictor="deterministic"), (X, STEPS % 2), {}, {}),
    "packed": (fitted(*CODED, features="rbf", predictor="deterministic"), CODED, {}, {}),
    "low-rank": (fitted(X, LABELS, prior="data-free", posterior="low-rank"), (X, LABELS), {}, {}),
    "sparse": (fitted(WIDE, LABELS, predictor="deterministic"), (WIDE, LABELS), {}, {}),
    "process": (
        fitted(X, AMOUNTS, prior="data-free", features="rbf", loss=pb.losses.absolute(1)),
        (X, AMOUNTS),
        {},
        {},
    ),
    "data-free-images": (
        fitted(IMAGES, LABELS, prior="data-free", posterior="isotropic"),
        (IMAGES, LABELS),
        {},
        {},
    ),
    "audit-referrals": audited(COMPARED, threshold=0.5, max_error=0.1, means={"yes": 1, "no": 0}),
    "audit-precision": audited(SCORED, min_precision=0.8),
    "audit-miss-rate": audited(SCORED, loss=pb.losses.miss_rate(positive=1, at_most=0.2)),
    "audit-costs": audited(SCORED, threshold=0.5, loss=pb.losses.costs(miss=2, false_alarm=1)),
    "audit-betting": audited({"predictions": X[:, 0]}, AMOUNTS, loss=pb.losses.absolute(4)),
    "vote": application(pb.votes, VOTES, prior_data=[0, 1]),
    "fixed-vote": application(pb.votes, VOTES, method="chebyshev-cantelli", prior_data="none"),
    "policy": application(pb.policies, LOG, (2, 2), prior_data="none"),
    "table-policy": application(pb.policies, LOG),
    "learned-prior": application(pb.tasks, TASKS, loss=pb.losses.absolute(1), rows=4),
    "ranker": application(pb.ranking, (X, LABELS), 2, prior_data="none"),
    "adapted": application(pb.domains, DOMAINS, 2, prior_data="none", beta=1, eta=0),
}


def behaviour(model, rows):
    """Draws are left out where they are hashed with numbers whose last bits follow the CPU."""
    if isinstance(model, pb.tasks.LearnedPrior):
        answers = model.adapt(X[:4], AMOUNTS[:4], key=KEY).weights.ravel()
    elif isinstance(model, pb.Audit):
        answers = model.predict(rows)[:60]
    else:
        answers = model.predict_mean(rows) if rows is IMAGES else model.predict(rows, key=KEY)
    return [model.certificate.bound, *answers.tolist()]


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_file_verifies_and_predicts_the_same(kind):
    _, rows, code, more = KINDS[kind]
    model = pb.load(FOLDER / f"{kind}.model", **code)
    pb.verify(model, *rows, **more)
    expected = json.loads((FOLDER / f"{kind}.json").read_text("utf-8"))
    assert behaviour(model, rows[0]) == pytest.approx(expected)


def test_a_learners_file_verifies_without_the_learner():
    assert pb.verify(FOLDER / "learner.model", X, LABELS).certificate.bound < 0.2


def test_a_process_is_verified_to_a_share_of_its_clip():
    """The fixture's clip is 1. In units a billion times smaller, 1e-6 would hide any forgery."""
    model = pb.load(FOLDER / "process.model")
    tiny = 2.0**-30
    target = dataclasses.replace(model._fitted.target, loss=pb.losses.absolute(tiny))
    digests = dataclasses.replace(model._fitted.digests, target=digest(AMOUNTS * tiny))
    fitted = dataclasses.replace(model._fitted, target=target, digests=digests)
    sample = fitted.sample(fitted.preprocessor(X), AMOUNTS * tiny, None)
    honest = dataclasses.replace(model, certificate=fitted.certify(sample), _fitted=fitted)
    pb.verify(honest, X, AMOUNTS * tiny)
    forged = dataclasses.replace(honest.certificate, bound=honest.certificate.bound / 2)
    with pytest.raises(pb.VerificationError, match="bound"):
        pb.verify(dataclasses.replace(honest, certificate=forged), X, AMOUNTS * tiny)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, (make, rows, *_) in KINDS.items():
        if not (path := FOLDER / f"{name}.model").exists():
            (made := make()).save(path)
            path.with_suffix(".json").write_text(json.dumps(behaviour(made, rows[0])) + "\n")
    if not (path := FOLDER / "learner.model").exists():
        pb.fit(X, LABELS, learner=LogisticRegression()).save(path)
