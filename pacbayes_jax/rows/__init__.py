"""Seeds, shuffles and splits of a table's rows, and passes over them in blocks or on hosts."""

from pacbayes_jax.kernel import SparseRows

from ._blocks import block_rows, feature_blocks, host_blocks, map_rows, padded_size, sum_blocks
from ._hosts import check_hosts, gather, gather_records
from ._matrices import (
    check_finite_rows,
    column_sizes,
    host_rows,
    numbers_per_row,
    row_lengths,
    row_squares,
    search_rows,
    taken,
)
from ._means import Pair, RowLoss, Table, Totals, row_means
from ._order import Order, Split, shuffle, split_units, stable_generator
from ._records import Records, as_records, unwrapped
from ._row_weights import check_one_weight_each, checked_cap, checked_weights, over_cap
from ._seeds import canonical, digest, key_from, seed_from
from ._split import other_rows, split, split_rows
