"""Is this row names, or data? It is judged by how unlike the rows below it is."""

import collections
import itertools
from collections.abc import Sequence

from pacbayes_jax.tables import NEVER_A_NUMBER, looks_like_date
from pacbayes_jax.tables.arrow import looks_like_number

Row = Sequence[str]


def is_value(cell: str) -> bool:
    return looks_like_number(cell) or cell.lower() in ("true", "false") or looks_like_date(cell)


def is_word(cell: str) -> bool:
    return cell.lower() not in NEVER_A_NUMBER and not is_value(cell)


class Evidence:
    """What each cell of a row suggests, given a sample of the rows below."""

    def __init__(self, row: Row, below: Sequence[Row]) -> None:
        self.row = row
        # Files that were joined repeat their header, though seldom.
        others = [other for other in below if other != row]
        self.repeats = len(below) - len(others)
        self.below = others if self.repeats <= max(1, len(others) / 10) else below
        self.over_values = 0  # words above numbers or dates: strong signs of a header
        self.strangers = 0  # words never seen in a column that repeats itself: weak signs
        self.regulars = 0  # words that the column repeats: signs of data
        self.values: list[int] = []  # where the row has numbers or dates: signs of data
        for j, cell in enumerate(row):
            self._weigh(j, cell)

    def _weigh(self, j: int, cell: str) -> None:
        if cell.lower() in NEVER_A_NUMBER:
            return
        if is_value(cell):
            self.values.append(j)
            return
        cells = (other[j].lower() for other in self.below)
        counts = collections.Counter(other for other in cells if other not in NEVER_A_NUMBER)
        total = counts.total()
        if cell.lower() in counts:
            self.regulars += 1
        elif total and sum(n for other, n in counts.items() if is_value(other)) >= 0.75 * total:
            self.over_values += 1
        elif total >= 8 and sum(n == 1 for n in counts.values()) <= 0.1 * total:
            self.strangers += 1

    def is_header(self) -> bool | None:
        """Returns whether the row holds names, or None if it could be names or data."""
        names, data = self.over_values + self.strangers, self.regulars + len(self.values)
        if not data:
            return True if self.over_values or (names and not self.repeats) else None
        if not self.regulars and self._is_scale():
            counted = [self.row[j] for j in self.values] == list(map(str, range(len(self.values))))
            if self.over_values >= 2 or (names and (counted or len(self.values) >= 6)):
                return True
            if counted and len(self.values) >= 4:
                return True
            if len(self.values) >= (3 if names or counted else 8):
                return None
        if self.over_values:
            return True if names > data else None
        if names > data:
            return None if self.values else True
        # Numbers, then a word found nowhere else: a rare class, or the one name that is text?
        return None if names and not self.regulars else False

    def is_units(self) -> bool:
        """Returns whether this row, just below a header, is a second line of it."""
        return self.over_values > 0 and not self.regulars and not self.values

    def _is_scale(self) -> bool:
        """Returns whether the row's numbers rise, as years or wavelengths do, unlike the data."""
        return self._rises(self.row) and not all(map(self._rises, self.below[:5]))

    def _rises(self, row: Row) -> bool:
        try:
            numbers = [float(row[j]) for j in self.values]
        except ValueError:
            return False
        return len(numbers) >= 2 and all(a < b for a, b in itertools.pairwise(numbers))
