"""One certificate of each kind, with figures set by hand so that no test waits for a long fit."""

import dataclasses

import numpy as np
import pytest

import pacbayes_jax as pb
from pacbayes_jax.models._trace import Trace

HOSTILE = (
    "<script>document.title='ran'</script>",
    '"><img src=x.png onerror="document.title=\'ran\'">',
    "</style></title></svg>--><link rel=stylesheet href=x.css>",
    "=1+1",
    "$x^$ \\frac{ {{ 7 * 7 }}",
    "nul\x00 escape\x1b[2J\nreversed\u202e",
    "lone \ud800",
    "良性 доброкачественная שפיר 🙂",
    "_" + "W" * 400,
    "",
)


def build_kinds():
    plain = pb.certify_holdout(np.arange(400) < 14)

    def variant(**fields):
        return dataclasses.replace(plain, **fields)

    def with_loss(source, **fields):
        """Takes a loss from a real certificate."""
        words = {name: getattr(source, name) for name in ("_loss", "loss", "quantity", "max_loss")}
        return variant(**words | fields)

    def regression(loss):
        y = np.linspace(0, 1, 20)
        audit = pb.audit_predictions(y, y, loss=loss).certificate
        top = audit.max_loss
        return with_loss(
            audit, bound=0.41234 * top, empirical_risk=0.35 * top, baseline_bound=0.6 * top
        )

    labels = ["B", "M"] * 100
    balanced = pb.audit_predictions(labels, labels, loss="balanced").certificate
    miss_rate = pb.losses.miss_rate(positive="M", at_most=0.2)
    X = np.arange(200)[:, None] % 2 + np.linspace(0, 0.5, 200)[:, None]
    misses = pb.fit(X, labels, loss=miss_rate, features="linear").certificate
    own_loss = pb.certify_holdout(np.linspace(0, 1, 20))
    many = np.random.default_rng(0).uniform(0.05, 0.6, 1000).tolist()
    scores = np.linspace(0, 1, 600)
    asked = {"threshold": 0.5, "max_error": 0.1, "against": scores, "against_threshold": 0.4}
    y = scores + 0.3 * np.sin(np.arange(600)) > 0.5
    audit = pb.audit_predictions(None, y, scores=scores, by=np.arange(600) % 30, **asked)
    return {
        "holdout": plain,
        "audit": audit.certificate,
        "gibbs": variant(
            predictor="gibbs",
            theorem="seeger",
            bound=0.091201,
            kl=6.2,
            mean_predictor_bound=0.182402,
            holdout_bound=0.0712,
            baseline_bound=0.41901,
            class_bounds={"benign": 0.07001, "malignant": 0.19001},
            class_risks={"benign": 0.02, "malignant": 0.06},
            auc_bound=0.93219,
            empirical_auc=0.99,
            notes=("Read 569 rows and 30 columns.", "The target is the last column, 'diagnosis'."),
        ),
        "absolute": regression(pb.losses.absolute(150.0)),
        "within": regression(pb.losses.within(5.0)),
        "huge": regression(pb.losses.squared(1e100)),
        "tiny": regression(pb.losses.squared(1e-100)),
        "own loss": with_loss(own_loss, bound=0.71151),
        "groups": variant(unit="groups"),
        "balanced": with_loss(balanced),
        "miss-rate": with_loss(
            misses,
            bound=0.05,
            empirical_risk=0.02,
            miss_rate_bound=0.05,
            false_alarm_bound=0.16001,
            empirical_false_alarms=0.11,
        ),
        "absent class": with_loss(
            balanced,
            bound=0.45,
            empirical_risk=0.35,
            class_bounds={"a": 0.15, "b": 0.2, "c": 1.0},
            class_risks={"a": 0.02, "b": 0.03, "c": None},
            notes=("Read 400 rows.", "Warning: No scored row has the class 'c'."),
        ),
        "sampled": variant(parameters={"mc_risk": 0.0312, "passes": 8}),
        "vacuous": variant(predictor="gibbs", bound=1.0, empirical_risk=0.2, kl=9000.0),
        "all wrong": pb.certify_holdout([True] * 5),
        "useless": variant(baseline_bound=0.05),
        "flawless": pb.certify_holdout(np.zeros(100_000, bool)),
        "many classes": variant(
            class_bounds=dict(enumerate(many)) | {7: 1.0},
            class_risks={k: bound / 3 for k, bound in enumerate(many)} | {7: None},
        ),
        "hostile": variant(
            quantity=f"error rate for {HOSTILE[2]} {HOSTILE[4]} {HOSTILE[7]}",
            theorem=HOSTILE[0],
            notes=HOSTILE,
            assumptions=HOSTILE,
            class_bounds=dict.fromkeys(HOSTILE, 0.3),
            class_risks=dict.fromkeys(HOSTILE, 0.1),
            class_counts=dict.fromkeys(HOSTILE, 40),
            subgroup_bounds=dict.fromkeys(HOSTILE[:5], (0.1, 0.3)),
            gap_bounds={HOSTILE[0]: (0.0, 0.2)},
        ),
    }


KINDS = build_kinds()


@pytest.fixture
def kinds():
    return KINDS


@pytest.fixture(params=KINDS)
def certificate(request):
    return KINDS[request.param]


@pytest.fixture
def hostile_labels():
    return HOSTILE


@pytest.fixture
def trace():
    curves = {"measured": [0.3, 0.1, 0.05, 0.035], "bound": [0.42, 0.2, 0.11, 0.09]}
    return Trace("Training", "steps", [0, 10, 20, 30], curves)


@pytest.fixture
def hostile_trace():
    return Trace(HOSTILE[0], HOSTILE[4], [1, 2], {label: [0.2, 0.1] for label in HOSTILE})
