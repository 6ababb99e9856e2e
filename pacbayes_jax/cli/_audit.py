"""`pacbayes audit`: a hold-out test of any model's predictions or scores."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pacbayes_jax._errors import InputError
from pacbayes_jax.cli import _flags
from pacbayes_jax.cli._outputs import Outputs, output_options
from pacbayes_jax.cli._reading import reading_options
from pacbayes_jax.readers import Hints

if TYPE_CHECKING:
    from pacbayes_jax.fitting import Request


@click.command()
@click.argument("file", type=_flags.PATH)
@click.option("--target", required=True, metavar="COL", help="The true labels or numbers.")
@click.option("--prediction", metavar="COL", help="The model's. [prediction]")
@click.option(
    "--means",
    type=(str, str),
    multiple=True,
    metavar="PREDICTION LABEL",
    help="A prediction that is spelt otherwise than its label.",
)
@click.option("--score", metavar="COL", help="The model's scores, for an AUC or a threshold.")
@click.option(
    "--positive", metavar="LABEL", help="The label to flag, which the scores are higher for."
)
@click.option("--threshold", type=float, metavar="T", help="Flag the scores of at least T.")
@click.option("--min-precision", type=float, metavar="P", help="Choose T for this precision.")
@click.option("--max-miss-rate", type=float, metavar="A", help="Choose T for this miss rate.")
@click.option("--by", multiple=True, metavar="COL", help="Bound the loss for each value here.")
@click.option(
    "--max-error",
    type=float,
    metavar="E",
    help="Refer rows to a person, until this holds on the rest.",
)
@click.option("--confidence", metavar="COL", help="Refer its lowest first. [the distance from T]")
@click.option("--against", metavar="COL", help="Compare with another model's predictions.")
@click.option(
    "--against-threshold", type=float, metavar="T", help="Take those as scores, cut at T."
)
@_flags.groups
@_flags.weights
@output_options()
@_flags.delta
@click.option("--seed", default=0, show_default=True, help="Picks rows, under groups or weights.")
@_flags.loss
@click.option("--miss-cost", type=float, metavar="C", help="What a missed positive costs.")
@click.option("--false-alarm-cost", type=float, metavar="C", help="What a wrong flag costs.")
@reading_options
def audit(file: Path, outputs: Outputs, hints: Hints, **flags: Any) -> None:
    """Certify any model, from its predictions or its scores on rows that it never saw.

    \b
    Examples:
      pacbayes audit scored.csv --target outcome --prediction guess --by region --by sex
      pacbayes audit loans.csv --target outcome --score risk --positive bad --threshold 0.3
      pacbayes audit loans.csv --target outcome --score risk --positive bad --min-precision 0.8
      pacbayes audit loans.csv --target outcome --score risk --threshold 0.5 --max-error 0.05
      pacbayes audit scored.csv --target outcome --prediction new --against old
      pacbayes audit forecasts.csv --target sales --tolerance 100 --report report.html
    """
    from pacbayes_jax import readers
    from pacbayes_jax.features import GivenAnswers
    from pacbayes_jax.fitting import Excerpt, audit_answers, rows_to_search
    from pacbayes_jax.tables import Schema

    outputs.check(file, hints.labels)
    request = _request(flags, flags["positive"])  # bad flags are refused before the file is read
    cap = _flags.declared_cap(flags["weight"], flags["max_weight"])
    data, roles, decimals = readers.read_answers(
        file,
        hints,
        readers.Roles(**{role: flags[role] for role in vars(readers.Roles())}),
        seek_predictions=not request.cuts_scores,
        against_scores=request.against_threshold is not None,
        translated=bool(request.means),
        pick=rows_to_search,
    )
    if flags["positive"] is not None:
        request = _request(flags, _flags.label(flags["positive"], data.X["y"].values.tolist()))
    result = audit_answers(
        GivenAnswers(**data.X),
        request,
        groups=data.groups,
        schema=Schema(),
        known=False,
        delta=flags["delta"],
        seed=flags["seed"],
        sample_weight=data.weights,
        max_weight=cap,
        excerpt=data.others and Excerpt(*data.others),
    )
    outputs.check_gate(result.certificate)
    source = {role: name for role, name in dataclasses.asdict(roles).items() if role != "by"}
    source |= {"exact_text": hints.exact_text, "missing": hints.missing, "numeric": hints.numeric}
    source["decimals"] = list(decimals.items())
    outputs.deliver(result, data.notes, source, len(data.X["y"]), (file, data))


def _request(flags: dict[str, Any], positive: Any) -> Request:
    from pacbayes_jax import losses
    from pacbayes_jax._checks import check_fraction
    from pacbayes_jax.fitting import Request, checked_loss

    for name, example in (("min_precision", 0.9), ("max_error", 0.05)):
        if flags[name] is not None:
            check_fraction(f"--{name.replace('_', '-')}", flags[name], example)
    loss = _flags.chosen_loss(flags["loss"], flags["clip"], flags["tolerance"])
    costs = {"miss": flags["miss_cost"], "false_alarm": flags["false_alarm_cost"]}
    if set(costs.values()) != {None}:
        if None in costs.values():
            raise InputError("--miss-cost and --false-alarm-cost go together. Give both.")
        if loss != "auto":
            raise InputError("Costs are a loss of their own. Drop --loss, --clip and --tolerance.")
        loss = losses.costs(**costs)
    if flags["max_miss_rate"] is not None:
        loss = _flags.miss_rate(flags["max_miss_rate"], positive, loss)
    if len(means := dict(flags["means"])) < len(set(flags["means"])):
        raise InputError("--means gives one prediction two labels. Give each just one.")
    asked = (flags[x] for x in ("threshold", "min_precision", "max_error", "against_threshold"))
    threshold, min_precision, max_error, against_threshold = asked
    return Request.of(
        checked_loss(loss), positive, threshold, min_precision, max_error, against_threshold, means
    )
