"""Any fixed predictor, tested on the rows that it did not learn from."""

import dataclasses

from pacbayes_jax.certificates import Budget, Statement
from pacbayes_jax.predictors import External, FixedPredictor, require
from pacbayes_jax.routes._fixed import class_tests, holdout_test, ranking_test
from pacbayes_jax.routes._route import Route
from pacbayes_jax.routes._sample import Sample


@dataclasses.dataclass(frozen=True, eq=False)
class Holdout(Route):
    """With a stake, a loss of small variance gets a tighter bound, by betting."""

    tested: FixedPredictor
    unscored: int
    stake: float | None = None

    @property
    def predictor(self) -> FixedPredictor:
        return self.tested

    def prove(self, sample: Sample, budget: Budget) -> Statement:
        require(0 <= self.unscored < len(sample.order), "the split")
        # No rebuilding could show that another model's rows or stake were not chosen to suit.
        if isinstance(self.tested, External):
            require((self.unscored, self.stake) == (0, None), "an audit's split or stake")
        test, count = (self.tested, sample, self.unscored), sample.class_count
        main = holdout_test(*test, budget, self.stake)
        plain = main if self.stake is None else holdout_test(*test, budget)
        return dataclasses.replace(
            main,
            mean_bound=None if isinstance(self.tested, External) else main.risk.bound,
            holdout_bound=plain.risk.bound,
            classes=class_tests(*test, [budget.shared_by(count)] * count) if count else (),
            misranking=ranking_test(*test, budget),
        )
