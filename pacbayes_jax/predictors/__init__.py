"""Predictors: each answers for rows, and bounds its own loss on them, whatever the route."""

from ._estimator import Estimator, LearnerError
from ._external import External, cut_at
from ._linear import LinearPredictor, Mixture, Thresholded
from ._network import Body, FixedNetwork, GibbsNetwork
from ._own import outputs_of
from ._posterior import PROCESS_TOLERANCE, gibbs_predictor, mean_predictor
from ._predictor import FixedPredictor, Measured, Predictor, Words, require
from ._ties import are_tied
