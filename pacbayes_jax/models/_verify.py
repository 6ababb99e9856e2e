"""Checking a certificate against its model and its rows, and the outcome."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pacbayes_jax import features
from pacbayes_jax._errors import VerificationError
from pacbayes_jax.certificates import Budget, Certificate, Section, as_text, guarantee
from pacbayes_jax.gaussians.process import GaussianProcess
from pacbayes_jax.models import container
from pacbayes_jax.models._application import Application, digests_of
from pacbayes_jax.models._codec import encoded
from pacbayes_jax.models._digests import Digests
from pacbayes_jax.models._face import Face
from pacbayes_jax.models._fitted import Fitted
from pacbayes_jax.models._implication import unsupported
from pacbayes_jax.models._options import FUNCTION, TRANSFORMER
from pacbayes_jax.models._own import OwnModel
from pacbayes_jax.models._weights import shares_of_cap
from pacbayes_jax.predictors import PROCESS_TOLERANCE, External, GibbsNetwork
from pacbayes_jax.routes import (
    AuditRoute,
    GaussianRoute,
    LearnerRoute,
    ProcessRoute,
    Sample,
    data_free_prior,
)

_UNSORTED = (
    "The rows were not sorted, by label or otherwise. This model is of format 1, whose random "
    "choices came from the seed alone, and so fell on the same ranks in every table. If the rows "
    "were sorted, do not rely on this certificate: make it again with this release."
)
_SAME_TYPES = (
    "New rows come in the types that were fitted. Format 1 does not record them, so it cannot "
    "refuse float32 where float64 was certified."
)
_ALL_ROWS = (
    "These are all the rows that were collected, in the order that they had, and the options and "
    "the seed were chosen before any result was seen."
)
_RECORDED = (
    "The answers that the file holds are the learner's own. To check that, pass the fitted learner "
    "as learner=."
)
_MOST_LISTED = 12


@dataclasses.dataclass(frozen=True)
class Findings:
    """What a check found, in sentences. If there is any difference, the others do not matter."""

    differences: tuple[str, ...] = ()
    checked: tuple[str, ...] = ()
    trusted: tuple[str, ...] = ()
    unless_rebuilt: tuple[str, ...] = ()  # trusted too, but rebuilding the prior would check them


@dataclasses.dataclass(frozen=True)
class Verification:
    """A certificate that follows from its model and data. `print` says how far that goes.

    Attributes:
        certificate: The certificate.
        checked: What was recomputed.
        trusted: What no check of the file can show, besides the certificate's assumptions.
    """

    certificate: Certificate
    checked: tuple[str, ...]
    trusted: tuple[str, ...]
    _model: Face | None = dataclasses.field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        trusted = (*self.trusted, *self.certificate.assumptions)
        return as_text(
            f"Verified. {guarantee(self.certificate)}",
            [
                Section("checked", "What was checked", bullets=self.checked),
                Section("trusted", "What is taken on trust", bullets=trusted),
            ],
        )


def failure(differences: tuple[str, ...]) -> VerificationError:
    listed = [f"  - {text}" for text in differences[:_MOST_LISTED]]
    if len(differences) > _MOST_LISTED:
        listed.append(f"  - And {len(differences) - _MOST_LISTED} more.")
    return VerificationError(
        "\n".join(["The certificate does not follow from this model and this data.", *listed])
    )


def check(
    model: Face, X: Any, y: Any, groups: Any, sample_weight: Any = None, more: Sequence[Any] = ()
) -> Findings:
    """Recomputes the certificate from the stored predictor and these rows."""
    if isinstance(model, Application):
        return _check_application(model, (X, y, *more))
    if isinstance(model, OwnModel):
        with model._fitted.as_certified():
            return _check_own(model, X, y, groups, sample_weight)
    fitted, (X, groups) = model._fitted, model._inputs(X, y, groups)
    options, preprocessor = fitted.options, fitted.preprocessor
    raw = preprocessor.read(X)
    if isinstance(raw, features.Answers):
        y = plain = raw.y
    else:
        y = features.as_target(y, len(raw), strict=fitted.is_strict)
        plain = fitted.target.plain(y)
    codes = features.as_groups(groups, len(raw), options.format)
    chances = shares_of_cap(options, X, sample_weight, len(raw))
    found = Digests.of(preprocessor.digests(X, raw), plain, codes, chances)
    if options.format == 1 and isinstance(preprocessor, features.ArrayPreprocessor):
        joint = container.digest([raw, plain])
        found = dataclasses.replace(found, columns={"X and y": joint}, target="")
    differences = tuple(fitted.digests.differences(found))
    if differences := differences or tuple(_contradictions(fitted, found, X, raw)):
        return Findings(differences)

    sample = fitted.sample(preprocessor.finish(raw), y, codes, chances)
    route, is_asked = fitted.route, False
    if isinstance(route, LearnerRoute) and (is_asked := route.estimator.fitted is not None):
        fitted = dataclasses.replace(fitted, route=route.asked_again(sample))
    proved = fitted.certify(sample)
    tolerance = _tolerance(fitted.route.predictor.TOLERANCE, proved)
    differences = tuple(unsupported(model.certificate, proved, tolerance))
    which = f", in split {fitted.split.number} of {fitted.split.count}"
    shuffled = (
        f"The rows were shuffled{', and thinned by their weights,' * (chances is not None)} as the "
        f"seed {options.seed} gives for this data{which * (fitted.split.count > 1)}."
    )
    checked = [
        f"The data is the {len(y):,} rows that were certified, by a digest of each column.",
        *[shuffled]
        * (not isinstance(route, AuditRoute) or codes is not None or chances is not None),
        _recomputed(tolerance),
    ]
    # A file may leave out a comparison, and with it a caveat.
    if not differences and guarantee(proved) != guarantee(model.certificate):
        checked.append(f"The recomputed certificate reads otherwise: {guarantee(proved)}")
    trusted = [
        _ALL_ROWS,
        *[_UNSORTED] * (options.format == 1),
        *[_SAME_TYPES]
        * (options.format == 1 and isinstance(preprocessor, features.TablePreprocessor)),
    ]
    built = [
        "Each stored predictor or prior, with its encoders and the constants of its theorem, was "
        "built without the rows that score it."
    ]
    if isinstance(fitted.route.predictor, External):
        built, trusted = [], ["The predictions are the model's own.", *trusted]
    elif is_asked:
        checked.append("The learner was asked again for its answers on the scored rows.")
    elif isinstance(route, LearnerRoute):
        trusted.insert(0, _RECORDED)
    elif _is_data_free(fitted, sample):
        checked.append("The prior is the standard one, which uses no data.")
        built = [
            "The predictor of the hold-out comparison was built without the rows that score it."
        ]
    if fitted.route.is_one_draw:
        built.append("The posterior was settled without knowing the noise of the one draw from it.")
    return Findings(differences, tuple(checked), tuple(trusted), tuple(built))


def _check_own(model: OwnModel, X: Any, y: Any, groups: Any, sample_weight: Any) -> Findings:
    certified = model._fitted
    scored, found = certified.scored(X, y, groups, sample_weight)
    if differences := tuple(certified.digests.differences(found)):
        return Findings(differences)
    claim = certified.claim
    if certified.digests.columns.keys() != found.columns.keys():
        return Findings(("The file does not hold a digest of each array.",))
    if certified.classes != claim.risk._classes(claim.posterior, scored.X):
        return Findings(("The file's number of classes is not that of its posterior and loss.",))
    if features.GivenPreprocessor.of(scored.X).bits != certified.preprocessor.bits:
        return Findings(("The file does not record the precision that these rows need.",))
    # Draws run in JAX, whose last digits differ between machines.
    proved = certified.certify(scored)
    share = 0.0 if certified.drawing is None else GibbsNetwork.TOLERANCE
    if isinstance(claim.posterior, GaussianProcess):
        share = max(share, PROCESS_TOLERANCE)
    return _compared(model, proved, share, found.rows)


def _check_application(model: Application, data: Sequence[Any]) -> Findings:
    case, stored = model._fitted.case, model._fitted.digests
    arrays = case.read(*data)
    found = digests_of(arrays)
    differences = tuple(stored.differences(found))
    if differences := differences or tuple(case.contradictions(data[0], arrays)):
        return Findings(differences)
    if stored.columns.keys() != found.columns.keys():
        return Findings(("The file does not hold a digest of each array.",))
    proved = case.certify(arrays, Budget.of(model.certificate.delta))
    return _compared(model, proved, case.TOLERANCE, found.rows)


def _compared(model: Face, proved: Certificate, share: float, rows: int) -> Findings:
    """Returns the findings for a model whose prior the caller built."""
    tolerance = _tolerance(share, proved)
    differences = tuple(unsupported(model.certificate, proved, tolerance))
    checked = f"The data is the {rows:,} rows that were certified, by their digests."
    built = "The stored prior and loss were built as the assumptions say."
    return Findings(differences, (checked, _recomputed(tolerance)), (_ALL_ROWS,), (built,))


def _tolerance(share: float, proved: Certificate) -> float:
    """Returns this share of the largest loss, but never so much that it could hide the bound."""
    unit = proved.max_loss if proved._loss._is_bounded else proved.bound
    return min(share * unit, proved.bound / 100)


def _recomputed(tolerance: float) -> str:
    return (
        "The risk, the KL and the ledger were recomputed from the stored model and the data, and "
        f"agree{f', with rates to within {tolerance:g}' * bool(tolerance)}. No bound is stronger "
        "than the recomputed one, and no assumption is left out."
    )


def _contradictions(fitted: Fitted, found: Digests, X: Any, raw: Any) -> Iterator[str]:
    """Yields each place where the file says one thing to the report, and another to the proof."""
    preprocessor = fitted.preprocessor
    if fitted.digests.columns.keys() != found.columns.keys():
        yield "The file does not hold a digest of each column."
    # Rounding a chosen column to a coarse type would select features for free.
    if not preprocessor.fits_its_types(X, raw):
        yield "The file gives a column a type that is too narrow for the data."
    has_function = getattr(preprocessor, "function", None) is not None
    if has_function != (fitted.options.features in (FUNCTION, TRANSFORMER)):
        yield "The options and the columns disagree on whether there is a feature function."


def _is_data_free(fitted: Fitted, sample: Sample) -> bool:
    """Returns whether the prior is the standard one. The rounding of the columns is part of it."""
    preprocessor, route = fitted.preprocessor, fitted.route
    if not isinstance(route, GaussianRoute) or not isinstance(
        preprocessor, features.TablePreprocessor
    ):
        return False
    if preprocessor.kept:
        types = np.array(preprocessor.precision and preprocessor.precision.types)
        if preprocessor.kept != tuple(
            features.kept_types(preprocessor.layout, types, np.empty(0), 1)
        ):
            return False
    if isinstance(route, ProcessRoute):  # its proof builds the prior itself
        return True
    prior, offset = route.prior, getattr(fitted.target, "offset", 0)
    standard = data_free_prior(sample.rows, fitted.target, route.exponent)
    ours, theirs = (
        container.digest(encoded(list(x))) for x in ((prior.features, prior.candidates), standard)
    )
    return ours == theirs and (prior.unscored, prior.lam, prior.theta, offset) == (0, None, 0, 0)
