"""What the other packages need from this one, besides its public names. It is not for users."""

from ._exact import Exact, Flag
from ._linear import LinearMargin, LinearZeroOne
from ._network import NetworkZeroOne, zero_one
from ._regression import LinearRegression
from ._risk import Convex, at_most_one, check_risk
from ._sampled import Drawn, Sampled, all_finite, check_key, key_of
from ._scores import check_variance_fits, column_noise
