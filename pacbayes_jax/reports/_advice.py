"""The guarantee for a reader who has never heard of PAC-Bayes: its meaning, and what to do."""

import math
from collections.abc import Iterator
from decimal import Decimal

from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._wording import at_most, confidence, is_rate, measured, warnings_of
from pacbayes_jax.reports._bars import weakest_classes
from pacbayes_jax.reports._lettering import shorten


def warning(certificate: Certificate) -> str:
    """Why the guarantee, though true, is of no use; or nothing."""
    if certificate.vacuous:
        return "Says nothing"
    if certificate.false_alarm_bound is not None:
        return "Says nothing about false alarms" if certificate.false_alarm_bound >= 1 else ""
    if certificate.baseline_bound is not None and certificate.bound >= certificate.baseline_bound:
        return "No better than a constant answer"
    return ""


def meaning(certificate: Certificate) -> Iterator[str]:
    if certificate.vacuous:
        yield "Nothing about this model: no model at all could do worse than this bound."
        return
    new = "new rows" if certificate.unit == "rows" else "rows, each from a new group"
    aside = "" if certificate.unit == "rows" else ","
    if not is_rate(certificate):
        bound = at_most(certificate, certificate.bound)
        if certificate.loss.startswith("absolute"):
            claim = f"a prediction is off by at most {bound}, in the units of what is predicted"
        elif certificate.loss.startswith("squared"):
            claim = f"the square of a prediction's error is at most {bound}"
        else:
            worst = measured(certificate, certificate.max_loss)
            claim = f"the loss is at most {bound}, where 0 is perfect and {worst} is the worst"
        if certificate.loss.startswith(("absolute", "squared")):
            claim += ", if each error counts only up to the cap named above"
        yield f"On average over {new}, {claim}."
    else:
        count, total = _so_many_in(certificate, certificate.bound)
        if certificate.loss.startswith("miss-rate"):
            yield (
                f"Of every {total} {new}{aside} that the model should flag, it misses at most "
                f"{count} on average."
            )
        elif certificate.loss.startswith("balanced"):
            yield (
                f"If every class were equally common, the model would be wrong on at most {count} "
                f"of every {total} {new}, on average."
            )
        else:
            wrong = "wrong"
            if certificate.loss.startswith("within"):
                wrong = "off by more than the tolerance"
            yield f"Of every {total} {new}, the model is {wrong} on at most {count}, on average."
    if certificate.false_alarm_bound is not None:
        count, total = _so_many_in(certificate, certificate.false_alarm_bound)
        yield f"Of every {total} that it should leave alone, it flags at most {count} on average."
    yield (
        f"The {confidence(certificate)} allows for an unlucky sample of {certificate.unit}. Of "
        f"many certificates made this way, at most {Decimal(repr(certificate.delta)).scaleb(2):f}% "
        "are false."
    )


def limits(certificate: Certificate) -> Iterator[str]:
    yield "It is no promise about any one row, and a small batch can do worse by chance."
    if certificate.unit == "groups":
        yield "Every group counts the same, whatever its size. It is no average over all rows."
    yield "It does not show that the model is fair: some kinds of row may fare much worse."
    if certificate.loss.startswith(("absolute", "squared")):
        yield "It does not limit the largest errors, so the mean with no cap may be higher."
    if not certificate.vacuous:
        yield "It is a ceiling, not an estimate. The truth is usually lower."


def actions(certificate: Certificate, test_risk: float | None) -> Iterator[str]:
    if test_risk is not None and test_risk > certificate.bound:
        yield (
            f"Look into the test first: its {measured(certificate, test_risk)} is above the "
            "bound. A small test can do that by chance. A large one suggests that its rows come "
            "from another source, or that an assumption below is false."
        )
    if warnings_of(certificate):
        yield "Settle each warning above. It may mean that the bound is false, or of little use."
    if warning(certificate):
        yield "Do not approve the model on this certificate: it does not show that it is useful."
        yield (
            f"Collect more {certificate.unit}, or columns that say more about the answer, and "
            "certify again."
        )
        return
    cost = f"its {certificate.quantity} may be as high as {at_most(certificate, certificate.bound)}"
    if certificate.false_alarm_bound is not None:
        cost += f", and its false alarms {at_most(certificate, certificate.false_alarm_bound)}"
    yield (
        f"Decide whether you can accept that {cost}. If so, and the assumptions below hold, this "
        f"certificate supports using the model. If not, more {certificate.unit} may help."
    )
    if certificate.notes:
        yield (
            "Ask someone who knows the data to go through the assumptions, and through what was "
            "read and guessed."
        )
    for label, worst in weakest_classes(certificate)[:1]:
        if certificate.false_alarm_bound is None and worst > 2 * certificate.bound:
            yield (
                f"If the class “{shorten(str(label), 60)}” matters most, go by its own bound, "
                f"which is much higher: {at_most(certificate, worst)}."
            )
    if certificate.predictor == "gibbs":
        yield (
            "Use the model as it was certified: it makes a random draw for each row, so the same "
            "row can get another answer next time. If answers must repeat, ask for a "
            "certificate of a deterministic model."
        )
    yield "Keep checking its answers on fresh rows, and certify again when their source changes."


def voids(certificate: Certificate) -> Iterator[str]:
    yield "New rows come from another source than these did: another place, time or process."
    if certificate.unit == "rows":
        yield "The rows depend on each other, as several visits of one patient or a time series do."
    else:
        yield "The groups depend on each other, or one true group was entered as several."
    yield "Several runs were tried, and this one was kept for its good result."
    yield "Beforehand, all the data was used to choose, scale or fill in columns, or to drop rows."
    yield "The model is changed or trained again."


def _so_many_in(certificate: Certificate, bound: float) -> tuple[str, str]:
    """The printed bound as a whole number, rounded up, out of 1,000 or more."""
    share, total = Decimal(at_most(certificate, bound).rstrip("%")).scaleb(-2), 1000
    while 0 < share * total < 5 and total < 10**9:
        total *= 10
    return f"{math.ceil(share * total):,}", f"{total:,}"
