"""From a table to the vectors that a linear model sees. Each row is mapped by itself.

Whatever here is built from data is handed the prior's rows, and never any other.
"""

from ._answers import Answers, AnswersPreprocessor, GivenAnswers
from ._arrays import ArrayPreprocessor, as_inputs
from ._encoders import Encoder, Hasher, Standardiser, data_free_encoder
from ._given import GivenPreprocessor, in_given_order
from ._maps import Features, Linear, Map, Power, Radial, Stumps, packed
from ._precision import ALL_OF_X, Precision
from ._preprocessor import Preprocessor
from ._raw import RawPreprocessor, RawRows
from ._rounding import COARSE, kept_types
from ._serving import with_precision
from ._sparse import Folder, Vocabulary, with_intercept, with_values
from ._table import SparsePreprocessor, TablePreprocessor, read_table, whole_digest
from ._targets import Classes, Numbers, Target, as_amounts, as_groups, as_target
