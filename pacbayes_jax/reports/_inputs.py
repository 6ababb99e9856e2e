"""The checks of a report's arguments."""

import math

from pacbayes_jax._checks import InputError, as_numbers, check_number
from pacbayes_jax.certificates import Certificate
from pacbayes_jax.models import Trace, refuse_an_auc


def check_certificate(certificate: Certificate) -> None:
    if not isinstance(certificate, Certificate):
        raise InputError(
            "subject must be a model, a certificate or what verify or monitor returned; got a "
            f"{type(certificate).__name__}."
        )
    if certificate.max_loss == math.inf:
        raise InputError(
            "The loss is unbounded, so it has no scale to plot. Print the certificate."
        )
    for name in ("bound", "empirical_risk", "max_loss"):
        value = getattr(certificate, name)
        if not 0 <= value < math.inf:
            raise InputError(
                f"The certificate's {name} is {value!r}, but must be finite and at least 0. "
                "Report a certificate as it was issued."
            )


def check_test_risk(test_risk: float | None, certificate: Certificate) -> float | None:
    if test_risk is None:
        return None
    risk = check_number("test_risk", test_risk)
    # A mean of losses that are all at the clip can round to just above it.
    if not 0 <= risk <= certificate.max_loss * (1 + 1e-6):
        raise InputError(
            f"test_risk must lie from 0 to {certificate.max_loss:g}, got {test_risk!r}. "
            "Pass model.risk(X_test, y_test)."
        )
    return risk


def check_required(bound: float, certificate: Certificate) -> float:
    check_certificate(certificate)
    if not 0 <= check_number("require_bound", bound) <= certificate.max_loss:
        raise InputError(
            f"require_bound must lie from 0 to {certificate.max_loss:g}, got {bound!r}. Give a "
            "rate as a fraction, such as 0.05."
        )
    refuse_an_auc(certificate, float(bound))
    return float(bound)


def check_trace(trace: Trace | None) -> None:
    """Checks the curves' shapes, since a trace may come from a file and no proof reads it."""
    if trace is None:
        return
    x = as_numbers("trace.x", trace.x)
    for name, values in trace.curves.items():
        shape = as_numbers(f"The trace's curve {name!r}", values).shape
        if x.ndim != 1 or shape != x.shape:
            raise InputError(
                f"The trace's curve {name!r} has the shape {shape}, and its x has {x.shape}. "
                "Give one value for each x."
            )
