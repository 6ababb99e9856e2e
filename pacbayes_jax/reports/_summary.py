"""The three sentences that a report opens with, for a reader who will read no more."""

from pacbayes_jax import certificates
from pacbayes_jax.certificates import Certificate, at_least, at_most
from pacbayes_jax.models import Filing
from pacbayes_jax.monitoring import Monitoring


def summary(
    certificate: Certificate, filing: Filing, monitoring: Monitoring | None
) -> tuple[str, str, str]:
    """Returns what is promised, what most bears on the decision, and what it all rests on."""
    if monitoring is not None and monitoring.alarm_row is not None:
        return (
            monitoring._verdict,
            f"The trouble seems to begin near row {monitoring.since_row:,}.",
            "Do not rely on the guarantee above until the model is certified again on new rows.",
        )
    promise = next(certificates.meaning(certificate))
    if certificate.vacuous:
        promise = (
            "This certificate promises nothing: no model at all could do worse than its bound."
        )
    finding = (monitoring and monitoring._verdict) or filing.verdict(certificate)
    basis = (
        f"This rests on {certificate.n:,} {certificate.unit}, at a confidence of "
        f"{certificates.confidence(certificate)}, and lasts only while new {certificate.unit} come "
        "from the same source"
    )
    if certificates.warnings_of(certificate):
        basis += "; the warnings below must be settled first"
    return promise, finding or _finding(certificate), f"{basis}."


def _finding(certificate: Certificate) -> str:
    if certificate.comparison is not None:
        return certificates.verdict(certificate)
    if clause := certificates.requirement(certificate):
        return f"As was required, {clause}."
    if bounds := certificate.subgroup_bounds:
        name = max(bounds, key=lambda name: bounds[name][0])
        if any(lower > 0 for lower, _ in (certificate.gap_bounds or {}).values()):
            return (
                f"It does not serve all subgroups alike: for {name!r:.60}, its "
                f"{certificate.quantity} is at least {at_least(certificate, bounds[name][0])}."
            )
        gap = max((upper for _, upper in (certificate.gap_bounds or {}).values()), default=None)
        return (
            "No subgroup is shown to fare worse than another, though a gap of up to "
            f"{at_most(certificate, gap)} is not ruled out."
        )
    if (baseline := certificate.baseline_bound) is not None:
        return (
            f"That is {'better' if certificate.bound < baseline else 'no better'} than the "
            f"{at_most(certificate, baseline)} that is proved for always giving the same answer."
        )
    return "That is a limit on the average, and no promise about any one case."
