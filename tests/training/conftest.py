import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer


@pytest.fixture(scope="session")
def table():
    """569 rows, with a column of ones. The columns' scales run from 0.003 to 1000."""
    X, y = load_breast_cancer(return_X_y=True)
    return np.column_stack([X, np.ones(len(X))]), y
