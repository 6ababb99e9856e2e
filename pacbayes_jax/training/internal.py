"""What the other packages need from this one, besides its public names. It is not for users."""

from ._descent import default_method
from ._loop import DEFAULT_STEPS
from ._problem import LAM_RANGE, Problem, Rows, value_and_lam
from ._state import first_state, next_state
