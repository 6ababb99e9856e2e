"""The public face of a network."""

import dataclasses
from typing import Any

import jax
from numpy.typing import NDArray

from pacbayes_jax.features import Classes
from pacbayes_jax.models._face import Face


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Network(Face):
    """A classifier with its guarantee, from `pb.networks.fit` or `pb.load`.

    Attributes:
        certificate: Its `bound` covers `predict`.
    """

    _KIND = "network"

    @property
    def classes(self) -> NDArray[Any]:
        """The labels, in the order of the network's outputs."""
        assert isinstance(self._fitted.target, Classes)
        return self._fitted.target.labels.copy()

    def predict(self, X: Any, *, key: jax.Array | None = None) -> NDArray[Any]:
        """Returns the predictions that `certificate.bound` covers, in the target's own labels.

        A Gibbs predictor draws a network for each row, by the very sampler that was certified:
        from `key`, hashed with the rows, or else from the operating system's entropy. The same key
        and rows repeat their draws, so use a new key where rows recur.
        """
        return self._fitted.predict(X, key if self.certificate.predictor == "gibbs" else None)

    def predict_mean(self, X: Any) -> NDArray[Any]:
        """Returns repeatable predictions. A Gibbs model uses its mean weights, with no bound.

        No theorem covers a network's mean weights. For one network that has a bound, fit with
        predictor="deterministic".
        """
        return self._fitted.predict(X, None, point=True)

    def risk(self, X: Any, y: Any) -> float:
        """Returns the error rate of `predict` on these rows; for a Gibbs model, an estimate.

        An unknown label counts as an error.
        """
        return self._fitted.risk(X, y, None)
