"""A table in, a certified model out.

Soundness here is structural: `learn`, and everything that sets a constant of a theorem, is handed
the rows before those that it will be scored on, and no others.
"""

from ._audit import audit, audit_answers, audit_predictions
from ._audit_notes import Excerpt, rows_to_search
from ._audit_request import Request
from ._fit import fit, fit_learner, fit_transformed, fit_with, weighted
from ._notes import dependence, useless_columns
from ._plan import checked_loss, checked_options
from ._start import LEAST_ROWS
from ._task import Task, read_task
from ._verify import verify, verify_opened
