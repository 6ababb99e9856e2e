"""A fitted scikit-learn forest or bagging ensemble, as voters with out-of-bag rows."""

import copy
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils.validation import has_fit_parameter, validate_data

from pacbayes_jax._checks import Indices, InputError
from pacbayes_jax.features import Classes, as_target
from pacbayes_jax.models import fingerprint
from pacbayes_jax.tables import preview
from pacbayes_jax.votes._ballots import check_size

_ENSEMBLES = (RandomForestClassifier, ExtraTreesClassifier, BaggingClassifier)
_TREES = (DecisionTreeClassifier, ExtraTreeClassifier)
_UNLIKELY = 1e-9  # for a random order to be sorted


@dataclasses.dataclass(frozen=True, eq=False)
class Members:
    """Calling it gives each member's answer on each row, as a position in `classes`."""

    ensemble: Any

    @classmethod
    def of(cls, ensemble: Any) -> Self:
        # A subclass, such as a balanced forest, may draw its rows by their labels.
        if type(ensemble) not in _ENSEMBLES:
            kinds = ", ".join(kind.__name__ for kind in _ENSEMBLES)
            raise InputError(
                f"learner must be one of {kinds}; got a {type(ensemble).__name__}. For any other "
                "voters, pass their predictions."
            )
        if not hasattr(ensemble, "estimators_"):
            raise InputError("learner is not fitted. Call its fit first.")
        if getattr(ensemble, "n_outputs_", 1) != 1:
            raise InputError("learner predicts several targets. Fit one ensemble for each.")
        return cls(copy.deepcopy(ensemble))  # the vote must not change if it is fitted again

    @property
    def classes(self) -> NDArray[Any]:
        return self.ensemble.classes_

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the classes, the members' columns, and their settings and weights."""
        columns = getattr(self.ensemble, "estimators_features_", None)
        return fingerprint([self.classes, columns, self.ensemble.estimators_])

    def __call__(self, X: Any) -> Indices:
        try:
            answers = [member.predict(rows) for member, rows in self._with_rows(X)]
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"The learner cannot read X: {str(error)[:300]}") from None
        return np.column_stack(answers).astype(np.int32)

    def codes(self, y: Any, n: int) -> Indices:
        """Returns each label's position, or -1 for a class that the ensemble never met."""
        labels = as_target(y, n)
        codes = Classes.of(self.classes.tolist()).encode(labels)
        if (codes < 0).all():
            raise InputError(
                f"The learner's classes are {preview(self.classes.tolist())}, and y holds none of "
                "them. Spell the labels as they were in fitting."
            )
        return codes

    def out_of_bag(self, X: Any, codes: Indices) -> NDArray[np.bool_]:
        """Returns which members never saw which rows, having refused all that would leak them."""
        self._check_bootstrap()
        if not self._fits(X, codes):
            raise InputError(
                "These are not the rows that the learner was fitted on, in the same order and with "
                'no weights. Pass those, or for rows that it never saw, prior_data="disjoint".'
            )
        if self.ensemble.random_state is not None and _is_sorted(codes):
            raise InputError(
                "The rows are sorted by label and random_state is fixed, so the out-of-bag rows "
                "are no random sample. Fit the ensemble with random_state=None."
            )
        return np.column_stack([counts == 0 for counts in self._counts(len(codes))])

    def has_seen(self, X: Any, n: int) -> bool:
        """Returns whether these are plainly the fitted rows: each leaf has as many as they give."""
        if n != self.ensemble._n_samples or not (self._are_trees and self._is_whole):
            return False
        return all(
            np.array_equal(np.bincount(leaves, counts > 0, len(own))[own], tree.n_node_samples[own])
            for tree, own, leaves, counts in self._leaves(X, n)
        )

    def _fits(self, X: Any, codes: Indices) -> bool:
        """Returns whether these may be the fitted rows, with the fitted labels and no weights."""
        if len(codes) != self.ensemble._n_samples or (codes < 0).any():
            return False
        # A monotonic tree clips the shares of the classes in its leaves.
        if not self._are_trees or self.ensemble.estimators_[0].monotonic_cst is not None:
            return not self._are_trees or self.has_seen(X, len(codes))
        for tree, own, leaves, counts in self._leaves(X, len(codes)):
            found = np.zeros((tree.node_count, len(self.classes)))
            np.add.at(found, (leaves, codes), counts)
            stored = tree.value[:, 0] * tree.weighted_n_node_samples[:, None]
            if stored.shape != found.shape or not np.allclose(stored[own], found[own]):
                return False
        return True

    def _leaves(self, X: Any, n: int) -> Iterator[tuple[Any, Any, Indices, Indices]]:
        """Yields each tree, which nodes are leaves, each row's leaf, and how often it was drawn."""
        for (member, rows), counts in zip(self._with_rows(X), self._counts(n), strict=True):
            yield member.tree_, member.tree_.children_left < 0, member.apply(rows), counts

    @property
    def _is_whole(self) -> bool:
        """Whether it has the members that it was asked for, each with its sample on record."""
        ensemble = self.ensemble
        return (
            len(ensemble.estimators_) == len(ensemble.estimators_samples_) == ensemble.n_estimators
        )

    @property
    def _are_trees(self) -> bool:
        return all(type(member) in _TREES for member in self.ensemble.estimators_)

    def _with_rows(self, X: Any) -> Iterator[tuple[Any, Any]]:
        """Yields each member, with the columns that it reads."""
        options: Any = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}
        rows = validate_data(self.ensemble, X, reset=False, **options)
        check_size(rows.shape[0], len(self.ensemble.estimators_))
        subsets = getattr(self.ensemble, "estimators_features_", None)
        for i, member in enumerate(self.ensemble.estimators_):
            yield member, rows if subsets is None else rows[:, subsets[i]]

    def _counts(self, n: int) -> Iterator[Indices]:
        return (np.bincount(sample, minlength=n) for sample in self.ensemble.estimators_samples_)

    def _check_bootstrap(self) -> None:
        ensemble, settings = self.ensemble, self.ensemble.get_params()
        held_out = 'or score it on rows that it never saw, with prior_data="disjoint"'
        if not ensemble.bootstrap:
            raise InputError(
                "The learner was fitted without a bootstrap, so it has no out-of-bag rows. Fit it "
                f"with bootstrap=True, {held_out}."
            )
        if not self._is_whole:
            raise InputError(
                "The learner's members were pruned, or bagged with warm_start, so it is not known "
                f"what each one saw. Fit it again in one call, {held_out}."
            )
        is_weighted = getattr(ensemble, "_sample_weight", None) is not None
        if is_weighted or any(settings[name] for name in settings if name.endswith("class_weight")):
            raise InputError(
                "The learner was fitted with class_weight or sample_weight, through which the "
                f"out-of-bag rows can shape its members. Fit it without, {held_out}."
            )
        member = ensemble.estimators_[0]
        is_routed = hasattr(member, "get_metadata_routing") and (
            member.get_metadata_routing().consumes("fit", ["sample_weight"])
        )
        if not self._are_trees and (is_routed or has_fit_parameter(member, "sample_weight")):
            raise InputError(
                f"Bagging shows a {type(member).__name__} every row, with a weight of 0 if it is "
                "out of the bag, and any scale that it takes from them leaks. Wrap it in "
                f"sklearn.pipeline.make_pipeline, with no routing of weights, {held_out}."
            )


def _is_sorted(codes: Indices) -> bool:
    """Returns whether each class is in one run, where chance could hardly have done that."""
    sizes = np.unique(codes, return_counts=True)[1].tolist()
    log_chance = sum(math.lgamma(k + 1) for k in (len(sizes), *sizes)) - math.lgamma(len(codes) + 1)
    return int(np.count_nonzero(np.diff(codes))) < len(sizes) and log_chance < math.log(_UNLIKELY)
