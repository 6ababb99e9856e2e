"""What a loss measures, and in which units."""

import dataclasses
import math
from fractions import Fraction


@dataclasses.dataclass(frozen=True)
class Units:
    """A loss in words. The proof works from 0 to 1, and `largest` is what 1 stands for."""

    loss: str
    quantity: str
    largest: float = 1.0

    def scale_up(self, value: float) -> float:
        """From [0, 1] to these units, rounded up."""
        return self.largest if value >= 1 else product_up(value, self.largest)


ERROR_RATE = Units("zero-one (the share of wrong predictions, from 0 to 1)", "error rate")
BALANCED = Units(
    "balanced (the mean of the classes' error rates, from 0 to 1)", "balanced error rate"
)


def miss_rate_units(positive: object) -> Units:
    return Units(
        f"miss-rate (the share of {positive!r} that is given another label, from 0 to 1)",
        f"miss rate for {positive!r}",
    )


def regression_units(loss: str, limit: float) -> Units:
    shown = f"{limit:.15g}"
    if loss == "within":
        return Units(
            f"within (the share of predictions off by more than {shown}, from 0 to 1)",
            f"rate of errors above {shown}",
        )
    largest = limit if loss == "absolute" else product_up(limit, limit)
    units = "the target's units" if loss == "absolute" else "the square of the target's units"
    return Units(
        f"{loss} (errors clipped at {shown}, from 0 to {largest:.15g}, in {units})",
        f"mean {loss} error (counting no error as more than {shown})",
        largest,
    )


def product_up(a: float, b: float) -> float:
    product = a * b
    return product if product >= Fraction(a) * Fraction(b) else math.nextafter(product, math.inf)
