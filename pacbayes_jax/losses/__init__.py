"""Losses, for `fit` and for `pb.risks`. A bound needs a bounded loss, so most of them are clipped.

A clip of `math.inf` can be trained on, and is certified only from tail constants that you state.
`fit` and audits take the zero-one, miss-rate, absolute, squared and within losses, and audits
take costs too.
"""

from ._applications import MISRANKING, SHORTFALL, TARGET_ERROR
from ._classes import (
    NODES,
    ZERO_ONE,
    Balanced,
    Costs,
    MissRate,
    ZeroOne,
    check_labels,
    costs,
    margin_of,
    miss_rate,
    zero_one,
)
from ._loss import Loss
from ._margins import Clipped, Hinge, Logistic, hinge, logistic
from ._own import BOUNDED, UNBOUNDED, CallersOwn, Custom, custom, one_number
from ._regression import (
    Absolute,
    ClippedPower,
    RegressionLoss,
    Squared,
    Within,
    absolute,
    squared,
    within,
)

__all__ = [
    "Loss",
    "absolute",
    "costs",
    "custom",
    "hinge",
    "logistic",
    "miss_rate",
    "squared",
    "within",
    "zero_one",
]
