"""Classifying networks: their weights, their forward passes, and exact draws of their scores."""

from ._architecture import Architecture, Custom, Draw, check_architecture, custom
from ._convolutions import Layer, convolve
from ._layers import Layers, cnn, log_stds, mlp, separate
