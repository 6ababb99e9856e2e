"""Issuing guarantees. These calls run on the host, validate their input, and raise."""

from ._audit_wording import requirement, verdict
from ._budget import Budget
from ._certificate import Certificate
from ._certify import certify
from ._claim import Claim
from ._figures import Section, at_least, at_most, is_rate, measured, percent, rounded_up
from ._findings import Comparison, Referral
from ._holdout import certify_holdout
from ._issue import issue, loss_fields
from ._measure import Drawing, score_blocks
from ._monte_carlo import (
    Draws,
    Schedule,
    checked_scores,
    fresh_key,
    monte_carlo,
    repeatable_means,
    schedule_for,
)
from ._reverse import kl_budget, rows_needed
from ._scored import Scored
from ._statement import (
    NOTHING_KNOWN,
    Estimate,
    Interval,
    Statement,
    Subgroup,
    complement,
    holdout,
    one_draw,
    pac_bayes,
    rounded,
)
from ._table import TheoremTable, compare_theorems
from ._terms import Terms, scored_rows
from ._text import as_text, printable, report
from ._wording import (
    WARNING,
    confidence,
    guarantee,
    is_capped,
    meaning,
    measurement,
    sections,
    warned,
    warnings_of,
)
