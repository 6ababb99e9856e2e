"""Routes: why a number holds. A route is a predictor together with every constant of its proof.

`fitting` and `networks` build routes, and each proves its own statement from the rows. So fitting
and `verify` run the same proof, and neither takes a risk or a divergence from the search.
"""

from ._audit import AuditRoute
from ._baseline import baseline_bound
from ._derandomise import gibbs_theorem
from ._fixed import MOST_STAKE, unit_losses
from ._gaussian import EXPONENTS, GaussianRoute, Prior, data_free_prior
from ._holdout import Holdout
from ._learner import LearnerRoute
from ._network import NetworkRoute, grid_index, grid_log_std, groups_of
from ._process import ProcessRoute, column_widths, exponent_shares, rate_shares
from ._route import Route
from ._sample import Sample
from ._sequential import Sequential
from ._threshold import Threshold, allowance
