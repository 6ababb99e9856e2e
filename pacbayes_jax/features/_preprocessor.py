"""What a model needs from the step that turns the user's X into the rows of its predictor."""

import abc
from typing import Any, ClassVar


class Preprocessor(abc.ABC):
    ASSUMPTION: ClassVar[str]  # the code of what is taken on trust about X before it came here

    def __call__(self, X: Any) -> Any:
        """Returns new rows, for the predictor, and warns if they are unlike the fitted ones."""
        return self.finish(self.read(X))

    @abc.abstractmethod
    def read(self, X: Any) -> Any:
        """Returns the rows as they were hashed, before anything that fitting settled."""

    @abc.abstractmethod
    def digests(self, X: Any, raw: Any) -> dict[str, str]:
        """Returns a digest of each named part of the rows that `read` gave."""

    def fits_its_types(self, X: Any, raw: Any) -> bool:
        """Returns whether the types on record, to which later rows are rounded, hold these."""
        return True

    def finish(self, raw: Any) -> Any:
        return raw
