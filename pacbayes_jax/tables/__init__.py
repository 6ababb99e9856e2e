"""One typing engine makes a `Table` of numbers and categories from an array, a frame or a file."""

from ._cells import (
    MOST_CATEGORIES,
    MOST_CHARACTERS,
    MOST_COLUMNS,
    Categories,
    as_floats,
    column_of,
    commonest,
    is_categorical,
    is_missing,
    is_numeric,
    preview,
)
from ._coded import Coded
from ._dates import looks_like_date
from ._labels import (
    class_labels,
    distinct_labels,
    group_codes,
    label_codes,
    parsed_amounts,
    spelt_amounts,
)
from ._parser import Parser
from ._reading import Layout, Reading
from ._records import as_frame
from ._schema import Schema
from ._scratch import scratch
from ._signs import free_text, misreadings
from ._sparse import MOST_CELLS, SparseTable, can_be_dense, is_narrow, sparse_layout, too_wide
from ._subgroups import Subgroups
from ._table import (
    MOST_CLASSES,
    MOST_INTEGER_CLASSES,
    Table,
    as_array,
    as_table,
    as_table_like,
    column_names,
    first_table,
    later_table,
    select,
    take_column,
    take_rows,
)
from ._types import (
    DATE,
    DURATION,
    FLOATS,
    INTEGERS,
    LOCAL,
    NUMBERS,
    STEPS,
    TEXT,
    WHOLE,
    ZONED,
    Types,
    beyond_float32,
    cast,
    column_types,
    rounded_to,
)
from ._words import (
    BOOLEANS,
    NEVER_A_NUMBER,
    NEVER_A_WORD,
    fold,
    missing_words,
    respell,
    tally,
    tidy,
)
