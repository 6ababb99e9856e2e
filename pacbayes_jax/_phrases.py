"""The catalogue that words every assumption and every line of a ledger.

A model file holds a phrase's code and arguments, and `verify` compares only those. So the words
may change at any time, but a code keeps its meaning and its arguments for ever.
"""

from typing import Any, Self

ASSUMPTIONS = {
    # How the rows came about
    "independent-rows": (
        "The rows are independent draws from one distribution, and new rows will come from it too."
    ),
    "independent-groups": (
        "The groups are independent draws from one distribution, and new groups will come from it "
        "too. Rows within a group may depend on each other in any way."
    ),
    "independent-tasks": (
        "The tasks are independent draws from one distribution, and new tasks will come from it "
        "too. Given its task, each row is an independent draw from that task."
    ),
    "task-sizes": (
        "How many rows a task has does not depend on their values, given the task. If small tasks "
        "were left out, the bound is only for tasks like those that were kept."
    ),
    "independent-domains": (
        "The source rows are independent draws from one distribution, and the target rows from "
        "another, from which new rows will come too."
    ),
    "stationary-series": (
        "The rows are consecutive terms of a stationary series. A new row is a draw from its "
        "stationary law, not the next term given these."
    ),
    "untouched-rows": (
        "Nothing was scaled, selected or filtered by looking at these rows before they came here."
    ),
    "disjoint-hosts": (
        "No row is on more than one of the {hosts} hosts, on the caller's word. Of each host's "
        "rows, as of this one's: {separation}"
    ),
    "hashed-seed": (
        "The random choices come from a hash of the seed and the data, which is taken as random. "
        "So the rows may be sorted, provided that no one table was likely to come up."
    ),
    "one-run": (
        "This is the only run that counts: trying several seeds or settings and keeping the best "
        "bound voids the guarantee."
    ),
    "one-stream": (
        "This is the only stream of looks that counts. Any of its looks may be kept, but trying "
        "several priors, seeds or orders of the rows and keeping the best voids the guarantee."
    ),
    "fixed-at-first-look": (
        "The prior, the loss, delta and the order of the rows were fixed at the first look. Each "
        "look scores all the rows so far, and a later one only adds new rows, or whole new groups."
    ),
    "one-look-per-size": "Monte-Carlo draws were made at most once for each number of rows.",
    "declared-weights": (
        "The weights, and their cap of {cap:g}, were fixed by a rule that looks at each row alone. "
        "They were not computed from the scored rows, as class weights from all the rows would be."
    ),
    "propensities": (
        "Each propensity is at least the logging policy's true chance of that action, given all "
        "that could bear on the reward. That policy did not change with the log, no row was left "
        "out for its action or reward, and a decision does not affect later rows."
    ),
    "known-before": "Every column was known before the action was taken, so none can reveal it.",
    # What was read off the data
    "read-off": "Read off the data, but taken as known in advance: {what}.",
    "column-types": "which columns are numbers",
    "text-forms": "how text writes a number, a date or a missing value",
    "task": "the kind of task",
    "classes": "the list of classes",
    "actions": "the list of actions",
    "list": "{first}, {then}",
    "merged-labels": "Labels that differ only in letter case, spacing or form are one class.",
    "declared-missing": (
        "The values that were declared missing, {count:,} in all, were not chosen by their rows' "
        "targets. The first are {first}."
    ),
    "only-zero-or-one": "The loss can only be 0 or 1, as it was on every row here.",
    # What the prior saw
    "prior-saw-nothing": (
        "Neither the prior nor any scaling or choice of the features used these rows."
    ),
    "prior-saw-other-rows": (
        "The prior, and any scaling or choice of the features, used only rows independent of "
        "these, on the caller's word."
    ),
    "prior-saw-own-rows": (
        "The prior, and any scaling or choice of the features, used only the {rows:,} rows set "
        "aside for it, which were picked at random, whatever the order of the table. "
        "pb.split_rows picks them so; pb.split(n) does only if the table is not sorted."
    ),
    "prior-saw-private-draw": (
        "The prior, and any scaling or choice of the features, saw these rows only through one "
        "private draw, at epsilon = {epsilon:g}, among candidates fixed in advance."
    ),
    "prior-on-list": "The prior is exactly number {j:g} of a list fixed before the rows were seen.",
    "models-in-prior": "The models in the list, and the loss, count as part of the prior.",
    "voters-in-prior": (
        "The voters count as part of the prior. Each answers a row by itself, and will answer new "
        "rows as it did these."
    ),
    "out-of-bag": (
        "The ensemble was fitted on these rows, in this order and with no weights. Each member saw "
        "only its own bootstrap sample, and neither the ensemble's settings nor any scaling or "
        "choice of the features was tuned on these rows."
    ),
    "random-bootstrap": (
        "The bootstrap samples owe nothing to the rows' values: either no seed was fixed for them, "
        "in random_state or in NumPy, or the rows were not sorted in any way."
    ),
    "earlier-tasks": (
        "The blocks' sizes were fixed in advance. Each prior in the chain, and its stake, was "
        "learned only from the tasks before those that score it."
    ),
    "unseen-target": "Neither the prior nor any scaling or choice of the features used the target.",
    "limit-in-prior": "sigma_prior, and the loss's limit of {limit:g}, are part of the prior.",
    "model-saw-nothing": "The model was built and chosen without these rows, on the caller's word.",
    "fixed-architecture": (
        "The architecture, the settings and any scaling of X were fixed without the scored rows."
    ),
    "fixed-parameters": (
        "The theorem's {names} did not depend on the scored rows, or each value tried is among "
        "the ledger's candidates."
    ),
    "fixed-loss": "The loss, with its clip, tolerance or costs, was fixed without the scored rows.",
    "fixed-order": "The theorem's p did not depend on the scored rows.",
    # What an audit asked
    "fixed-threshold": "The threshold of {threshold!r} was settled without these rows.",
    "other-threshold": "The other model's threshold of {threshold!r} owes nothing to these rows.",
    "fixed-goal": (
        "The precision, the rate of errors or the costs that were asked for were settled before "
        "any result on these rows was seen."
    ),
    "fixed-subgroups": (
        "The subgroups' columns were named before any result was seen, and a row's subgroup "
        "follows from that row alone: not from quantiles or clusters of these rows."
    ),
    "fixed-meanings": "What each prediction means was settled without these rows' labels.",
    "other-model": (
        "The model that it is compared with was also built and chosen without these rows, and "
        "answers each by itself."
    ),
    # The caller's code
    "own-feature-map": (
        "The caller's feature map treats each row by itself, and never saw these rows."
    ),
    "own-transformer": (
        "The caller's transformer treats each row by itself, and knows only the unscored rows "
        "that it was fitted on here."
    ),
    "own-learner": (
        "The caller's learner knows only the rows that it was fitted on here: neither it nor its "
        "settings were chosen or tuned on these rows, and no fit of it affects another."
    ),
    "own-functions": (
        "The caller's functions treat each row by itself, and nothing that they close over "
        "depends on the scored rows."
    ),
    "own-loss": (
        "The caller's loss function was fixed without the scored rows. It runs in JAX, whose "
        "rounding is ignored."
    ),
    "own-risk": (
        "On the caller's word, their risk function gives each row at least the posterior's mean "
        "of a loss in [0, 1] that was fixed without the scored rows. Its rounding is ignored."
    ),
    "own-family": (
        "On the caller's word, {family}.sample draws from the posterior, and {family}.kl is at "
        "least its KL from the prior. Their rounding is ignored."
    ),
    "own-theorem": (
        "On the caller's word, their theorem {name} holds for this loss and for every posterior "
        "at once, and never falls as the risk or the KL rises. The library has not proved it."
    ),
    "own-initial-weights": "The caller's initial weights do not depend on the scored rows either.",
    "own-model": "The model answers each row by itself, and will answer new rows as it did these.",
    # How the model runs
    "drawn-in-jax": (
        "The model runs in JAX, whose rounding is ignored, and whose pseudo-random normals are "
        "taken as exact and independent, although in float32 they stop at 5.4 standard deviations."
    ),
    "runs-in-jax": "The network runs in JAX in float32, and treats a row alike in any batch.",
    "predicts-in-jax": "predict runs in JAX, whose rounding is ignored.",
    "adapted-task": (
        "A new task's predictor comes from adapt, on rows of that task, and is used on its other "
        "rows. The learner's float64 arithmetic rounds there as it did here."
    ),
    "only-the-vote": "Answers come from this vote's predict. The ensemble's own is not covered.",
    "one-call": "Only the scores of one call are compared, since each call draws other weights.",
    "one-draw": "The probability is over the rows and over the one draw that made this network.",
    "one-sampler-run": (
        "The probability is over the rows and over the one run of the sampler that ended on these "
        "weights. The sampler need not have mixed."
    ),
    "exact-moves": (
        "The sampler's moves are taken as exact, although they run in floating point, and its "
        "pseudo-random numbers as independent."
    ),
    "model-in-jax": "The model runs in JAX, whose rounding is ignored, at the highest precision.",
    # The caller's claims about the loss
    "convex-loss": "For predict_mean: the loss is convex in the prediction, on the caller's word.",
    "claim": "On the caller's word, which no data can confirm: {claim}.",
    "variance-factor": (
        "every predictor's loss has the sub-gamma variance factor {value}, at scale 0 if no c is "
        "set"
    ),
    "gamma-scale": "every predictor's loss is sub-gamma with scale {value}",
    "log-mgf": (
        "the log moment generating function of lam (true - measured risk) is at most {value}"
    ),
    "gap-moment": "the moment of |true - measured risk| under the prior is at most {value}",
    "variance": "the prior mean of the true variance of a model's loss is at most {variance}",
    "bounded-shift": (
        "no row, with its label, is more than {beta:g} times as likely in the target as in the "
        "source, apart from a share of the target of at most {eta:g}"
    ),
    "shift-moment": (
        "the ratio of the target's density to the source's, over rows with their labels, has a "
        "{q:g}-norm of at most {beta:g} under the source, and a share of at most {eta:g} of the "
        "target lies outside the source"
    ),
    "bounded-loss": "the loss can never leave [0, 1]",
    "mixing": "the alpha-mixing coefficients from lag 1 on sum to at most {mixing}",
    "mixing-with-norm": (
        "for some k > 2, the prior mean of (E |loss|^k)^(2/k) is at most {norm_squared}, and the "
        "alpha-mixing coefficients from lag 1 on, to the power 1 - 2/k, sum to at most {mixing}"
    ),
}

LEDGER = {
    "whole": "the whole statement",
    "theorem": "the theorem {name}",
    "part": "{of}: {part}",
    "stage": "stage {number}: {of}",
    # Choices that are paid for
    "kept-prior": "{of}, for the prior that was kept",
    "other-prior": "other candidate prior {number} of {count}",
    "other-priors": "{count} other candidate priors",
    "other-splits": "{count} other splits; number {kept} was kept, and that number breaks ties",
    "kept-kernel": "{of}, for the kernel that was kept",
    "other-theorems": "{count} other theorems, for that kernel",
    "other-kernels": "every other kernel on the grid",
    "other-cuts": "{count:,} other thresholds that the rows' scores could have given",
    "other-clips": "every other power of two as the clip",
    "shared-by-candidates": "{of}, shared by {count} candidates",
    "compared": "the theorem {name}, which was compared",
    "kept-setting": "the theorem {name}, at the setting that was kept",
    "settings": "the theorem {name}, at {count} other settings",
    "lam-grid": "the theorem {name}, shared evenly by {count} values of lam",
    "shared-by-grid": "{of}, shared by every prior on the variance grid",
    "kept": "{method}: kept",
    "tried": "{method}: tried",
    "margin": "the mean, by its margin",
    "draw": "one draw from the posterior",
    "tandem": "the mean, by how often two draws both err",
    "c-bound": "the mean, by how often two draws disagree",
    # Draws
    "monte-carlo": "Monte Carlo: {draws:,} draws, {passes:,} for each row",
    "monte-carlo-pairs": "Monte Carlo: three frequencies, from {draws:,} pairs of draws",
    # The parts of a theorem
    "class": "class {number} of {count}",
    "miss-rate": "the miss rate",
    "false-alarms": "the false alarms",
    "any-error": "the rate of errors",
    "dearer-error": "the rate of the dearer kind",
    "lam": "lam = {lam:g}",
    "variance-grid": "the variance's grid",
    "risk-grid": "the risk's grid",
    "even-grid": "its grid, shared evenly",
    "above-mu": "the loss above mu",
    "below-mu": "the loss below mu",
    "list-of-priors": "every prior of the list; this one takes 6/(pi {j:g})^2",
    "source-tandem": "how often two draws both err in the source",
    "target-disagreement": "how often two draws disagree in the target",
    "kl-bound": "the kl bound",
    "private-draw": "what the private draw revealed of the rows",
}

# "text" holds a sentence that came from elsewhere. It never counts as any other phrase.
CATALOGUE = ASSUMPTIONS | LEDGER | {"text": "{text}"}


class Phrase(str):
    """The catalogue's words for a code, as a string that remembers the code and its arguments.

    >>> Phrase("stage", number=2, of=Phrase("theorem", name="seeger"))
    'stage 2: the theorem seeger'
    """

    code: str
    arguments: dict[str, Any]

    def __new__(cls, code: str, /, **arguments: Any) -> Self:
        self = super().__new__(cls, CATALOGUE[code].format(**arguments))
        self.code, self.arguments = code, arguments
        return self

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        return (self.code,), self.arguments


def coded(text: str) -> dict[str, Any]:
    """Returns what a phrase means, without its words: the code and the arguments, as JSON."""
    phrase = text if isinstance(text, Phrase) else Phrase("text", text=text)
    return {"code": phrase.code} | {
        name: coded(value) if isinstance(value, Phrase) else value
        for name, value in phrase.arguments.items()
    }


def worded(record: dict[str, Any]) -> Phrase:
    """Returns the phrase that `coded` made this record from, in the catalogue's present words."""
    arguments = {
        name: worded(value) if isinstance(value, dict) else value for name, value in record.items()
    }
    return Phrase(arguments.pop("code"), **arguments)
