import numpy as np
import pandas as pd
import pytest


def make_loans(n, seed=0, drift=0.0):
    rng = np.random.default_rng(seed)
    odds, region = rng.normal(-0.5, 3, n), rng.choice(["north", "south", "east"], n)
    risk, old = (1 / (1 + np.exp(-odds - noise * rng.normal(size=n))) for noise in (0.3, 3))
    is_bad = rng.random(n) < 1 / (1 + np.exp(-odds - drift))
    region[:1] = "isles"
    return pd.DataFrame(
        {
            "id": [f"{i:05d}" for i in range(n)],
            "outcome": np.where(is_bad, "bad", "good"),
            "risk": risk.round(2),
            "old": old.round(2),
            "decision": np.where(risk.round(2) >= 0.5, "decline", "approve"),
            "region": region,
            "sex": rng.choice(["F", "M", None], n, p=[0.45, 0.45, 0.1]),
            "size": rng.choice([1, 2, 4], n),
        }
    )


@pytest.fixture
def loans():
    return make_loans(1200)


@pytest.fixture
def later():
    """As the audited rows for 500, and then far more often bad."""
    return pd.concat([make_loans(500, 1), make_loans(500, 2, drift=4)], ignore_index=True)
