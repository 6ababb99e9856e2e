from ._hints import Hints as Hints
from ._output import csv_bytes as csv_bytes
from ._read import Dataset as Dataset
from ._read import read_first as read_first
from ._read import read_like as read_like
from ._read import read_predictions as read_predictions
from ._source import Source as Source
