"""The fitted model: it predicts, it carries its certificate, and it can be saved and checked."""

from ._application import Application, Arrays, Case, generator_for, kept_indices, trace_of
from ._audit import Audit
from ._clip import after_clip, clip_for, needs_clip
from ._codec import decoded, encoded
from ._copies import MOST_ROWS, copies_warnings, sampled_runs
from ._digests import Digests
from ._face import Face, File
from ._filing import Filing, gated, model_of, refuse_an_auc
from ._fingerprint import fingerprint
from ._fitted import Fitted
from ._linear_case import LinearCase, binary_labels, given_rows
from ._load import load, open_model
from ._model import Model
from ._network import Network
from ._options import FUNCTION, LEARNER, TRANSFORMER, Options, Training
from ._outputs import outputs, take_columns
from ._own import OwnModel, certify_model
from ._own_codec import OwnParts
from ._trace import BOUND, LOSS, Trace
from ._verify import Findings, Verification, check, failure
from ._weights import shares_of_cap, take_weights
