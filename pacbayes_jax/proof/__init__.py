"""The proof: float64 NumPy with error budgets, then ball arithmetic, always rounded against us.

It takes nothing from the search but the posterior's leaves, and runs no JAX, whose compiler
rewrites expressions. docs/soundness.md derives each budget.
"""

from ._annealing import Coordinates, cost_upper
from ._averages import effective_rows, sample_variance_upper, weighted_mean_upper
from ._balls import evaluate, precise, round_up
from ._cuts import safe_cut
from ._divergences import kl_upper, renyi_upper
from ._draws import (
    grid_share,
    is_wrong,
    last_layer_upper,
    log_ratio_upper,
    monte_carlo_upper,
    stage_upper,
    sum_upper,
)
from ._finite import (
    RANDOM_BITS,
    average_upper,
    column_means,
    draw_exactly,
    finite_kl_upper,
    finite_renyi_upper,
    gibbs_distance_upper,
    variance_upper,
)
from ._leaves import U, exact_blocks
from ._linear import group_means_upper, losses_upper, mean_upper, score_losses_upper
from ._logged import smoothed_lower
from ._losses import TARGET_ROUNDING, loss_twin
from ._margins import draw, margins_upper, mean_risk_upper, widening_upper
from ._ranks import equal_pairs, misranking_upper, positives_needed, safe_rank
from ._scores import Scorer, Scores, linear_mean
from ._sequential import Bet, bets_upper, mixture_upper, sequential_upper
from ._theorems import holdout_upper, rate_upper, theorem_upper
from ._twins import twin_of
from ._votes import (
    MOST_WEIGHT,
    WEIGHT_STEP,
    dirichlet_kl_upper,
    disagreement_upper,
    fixed_vote_upper,
    is_on_grid,
    pair_terms,
    short_of_upper,
    tandem_upper,
)
