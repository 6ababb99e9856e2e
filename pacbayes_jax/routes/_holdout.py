"""Any fixed predictor, tested on the rows that it did not learn from."""

import dataclasses

from pacbayes_jax.certificates import Budget, Statement
from pacbayes_jax.predictors import External, FixedPredictor, require
from pacbayes_jax.routes._fixed import fixed_statement, holdout_test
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

    def prove_risk(self, sample: Sample, budget: Budget) -> Statement:
        return holdout_test(self.tested, sample, self.unscored, budget, self.stake)

    def prove(self, sample: Sample, budget: Budget) -> Statement:
        require(0 <= self.unscored < len(sample.order), "the split")
        statement = fixed_statement(self.tested, sample, self.unscored, budget, self.stake)
        if not isinstance(self.tested, External):
            return statement
        # Only an audit's file from before `AuditRoute` comes here. No rebuilding could show that
        # its rows or its stake were not chosen to suit.
        require((self.unscored, self.stake) == (0, None), "an audit's split or stake")
        require(self.tested.threshold is None, "an audit's threshold")
        return dataclasses.replace(statement, mean_bound=None)
