"""What the applications bound. None is a loss of one row's score, so none makes a risk."""

from pacbayes_jax.losses._own import CallersOwn


class Shortfall(CallersOwn):
    """1 less the reward of a decision."""

    _MEANING = "On average over {rows}, the reward falls short of 1 by at most {bound}."
    _MEASURED = (
        "The measurement is a cautious estimate from the log, which shows only the rewards of the "
        "actions that were taken."
    )

    def _words(self) -> tuple[str, str]:
        return "shortfall (1 less the reward, from 0 to 1)", "mean shortfall in reward"


class Misranking(CallersOwn):
    """1 for a pair of a positive and a negative row that is not put in that order."""

    _OF_CLASSES = _IS_RATE = True
    _MEANING = (
        "Of every {total} pairs of a positive and a negative among {rows}, the model misranks at "
        "most {count}, on average."
    )
    _MEASURED = "The rows that count are those of the smaller class."
    _DRAWN_FOR = "call"

    def _words(self) -> tuple[str, str]:
        return "misranking (1 less the AUC, from 0 to 1)", "share of misranked pairs"


class TargetError(CallersOwn):
    """The zero-one loss, on rows of the target domain."""

    _IS_RATE = True
    _MEANING = (
        "Of every {total} {rows} of the target domain, the model is wrong on at most {count}, on "
        "average."
    )
    _MEASURED = (
        "No error was measured in the target, which has no labels. The measurement is what the "
        "assumed shift makes of the errors in the source and the disagreement in the target."
    )

    def _words(self) -> tuple[str, str]:
        return "zero-one, in the target domain (from 0 to 1)", "error rate in the target domain"


SHORTFALL, MISRANKING = Shortfall("shortfall"), Misranking("misranking")
TARGET_ERROR = TargetError("target-error")
