"""What a report says of an audit's further questions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING

from pacbayes_jax.certificates._figures import Row, Section, at_least, at_most, measured, percent

if TYPE_CHECKING:
    from pacbayes_jax.certificates._certificate import Certificate


def requirement(certificate: Certificate) -> str:
    """Returns what a chosen threshold or cutoff was proved to give, as a clause; or else ""."""
    how = ", by weight" * (certificate.max_weight is not None)
    if (referral := certificate.referral) is not None:
        return (
            f"it refers at most {at_most(certificate, referral.share_bound, rate=True)} of rows "
            f"to a person, and is wrong on at most {percent(referral.error_bound)} of the rest{how}"
        )
    if "min_precision" in certificate.parameters and certificate.precision_bound is not None:
        least = _precision(certificate)
        return f"at least {least} of the rows that it flags are truly positive{how}"
    return ""


def _precision(certificate: Certificate) -> str:
    if (bound := certificate.precision_bound) == certificate.parameters.get("min_precision", -1):
        assert bound is not None
        return percent(bound)
    return at_least(certificate, bound, rate=True)


def audit_sections(certificate: Certificate, separate: str) -> Iterator[Section]:
    """Yields the sections. `separate` says that a statement has a delta of its own."""
    weighted = ", weighted" * (certificate.max_weight is not None)
    if certificate.precision_bound is not None:
        yield _flags(
            certificate, f"Flagging {certificate.positive!r}{weighted}: each is {separate}"
        )
    if certificate.referral is not None:
        yield _referrals(certificate, f"Referring rows to a person{weighted}: {separate}")
    if certificate.comparison is not None:
        yield _comparison(certificate, f"Against the other model: {separate}")
    if certificate.subgroup_bounds:
        quantity = certificate.quantity[:1].upper() + certificate.quantity[1:]
        yield _subgroups(certificate, f"{quantity} in each subgroup: {separate}")
    if certificate.gap_bounds:
        yield Section(
            "gaps",
            "Gap between the highest and the lowest subgroup: part of that same statement",
            ("", "at least", "at most"),
            tuple((name, *limits(certificate, x)) for name, x in certificate.gap_bounds.items()),
        )


def limits(certificate: Certificate, ends: tuple[float, float]) -> Row:
    return at_least(certificate, ends[0]), at_most(certificate, ends[1])


def _flags(certificate: Certificate, title: str) -> Section:
    recall = at_least(certificate, certificate.recall_bound, rate=True)
    if certificate.miss_rate_bound is not None and certificate.recall_bound is not None:
        asked = 1 - Decimal(repr(certificate.miss_rate_bound))
        recall = percent(asked) if math.isclose(asked, certificate.recall_bound) else recall
    rows = (
        (
            "precision: flagged rows that are truly positive",
            measured(certificate, certificate.empirical_precision, rate=True),
            _precision(certificate),
        ),
        (
            "recall: positive rows that are flagged",
            measured(certificate, certificate.empirical_recall, rate=True),
            recall,
        ),
    )
    remarks = []
    if certificate.threshold is not None:
        remarks.append(f"A row is flagged if its score is at least {certificate.threshold!r}.")
    if "min_precision" in certificate.parameters or certificate.miss_rate_bound is not None:
        remarks.append(
            "That threshold was chosen on these rows, and every bound pays for the choice. Use it "
            "with all its digits."
        )
    return Section("flags", title, ("", "measured", "at least"), rows, remarks=tuple(remarks))


def _referrals(certificate: Certificate, title: str) -> Section:
    referral = certificate.referral
    assert referral is not None
    rows = (
        (
            "error rate on the rows that it answers",
            measured(certificate, referral.empirical_error, rate=True),
            percent(referral.error_bound),
        ),
        (
            "share of rows referred",
            measured(certificate, referral.empirical_share, rate=True),
            at_most(certificate, referral.share_bound, rate=True),
        ),
    )
    remark = (
        f"A row is referred if the model's confidence is below {referral.cutoff!r}, and predict "
        "marks such rows. The other bounds here are for answering every row."
    )
    return Section("referrals", title, ("", "measured", "at most"), rows, remarks=(remark,))


def _comparison(certificate: Certificate, title: str) -> Section:
    found = certificate.comparison
    assert found is not None
    row = (
        "this model's, less the other's",
        measured(certificate, found.empirical_difference),
        *limits(certificate, (found.lower, found.upper)),
    )
    columns = ("", "measured", "at least", "at most")
    return Section("comparison", title, columns, (row,), remarks=(verdict(certificate),))


def verdict(certificate: Certificate) -> str:
    """Returns the outcome of a comparison, in one sentence."""
    found = certificate.comparison
    assert found is not None
    quantity, unit = certificate.quantity, certificate.unit
    if found.verdict == "better":
        by = at_least(certificate, -found.upper)
        return f"This model is better than the other: its {quantity} is lower by at least {by}."
    if found.verdict == "worse":
        by = at_least(certificate, found.lower)
        return f"This model is worse than the other: its {quantity} is higher by at least {by}."
    opening = f"There are not enough {unit} to say which model is better"
    if found.rows_needed is None:
        return f"{opening}, and these show no difference to estimate how many would do."
    return f"{opening}; if the measured difference is real, about {found.rows_needed:,} would do."


def _subgroups(certificate: Certificate, title: str) -> Section:
    risks, counts = certificate.subgroup_risks or {}, certificate.subgroup_counts or {}
    rows = tuple(
        (
            name,
            f"{counts.get(name, 0):,}",
            measured(certificate, risks.get(name)),
            *limits(certificate, x),
        )
        for name, x in (certificate.subgroup_bounds or {}).items()
    )
    columns = ("", certificate.unit, "measured", "at least", "at most")
    remark = "These limits all hold together. They say nothing of a value that no row here has."
    return Section("subgroups", title, columns, rows, remarks=(remark,))
