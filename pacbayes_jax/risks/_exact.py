"""A risk that has a closed form on each row."""

import abc
from typing import Any

from jax import Array

from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.risks._risk import Relax, Risk
from pacbayes_jax.rows._blocks import Pair, RowFn, row_means


class Exact(Risk):
    @abc.abstractmethod
    def _by_row(self, posterior: Gaussian, y: Array, relax: Relax) -> tuple[RowFn, Any, Array]:
        """fn, params and targets, where fn(params, X, targets) is each row's guide and loss."""

    def _means(
        self, posterior: Gaussian, X: Array, y: Array, key: Array | None, relax: Relax
    ) -> Pair:
        fn, params, targets = self._by_row(posterior, y, relax)
        return row_means(fn, params, (X, targets))

    def _weighted_means(
        self, posterior: Gaussian, X: Array, y: Array, weights: Array, relax: Relax
    ) -> Pair:
        """The weights have a mean of 1. A row that only pads the others has a weight of 0."""
        fn, params, targets = self._by_row(posterior, y, relax)

        def weighted(params: Any, X: Array, targets: Array, weights: Array) -> Pair:
            guide, loss = fn(params, X, targets)
            return weights * guide, weights * loss

        return row_means(weighted, params, (X, targets, weights))
