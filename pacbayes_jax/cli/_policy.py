"""`pacbayes policy`."""

from pathlib import Path

import click

from pacbayes_jax.cli import _flags
from pacbayes_jax.cli._cache import use_compilation_cache
from pacbayes_jax.cli._outputs import Outputs, output_options
from pacbayes_jax.cli._reading import reading_options
from pacbayes_jax.readers import Hints


@click.command()
@click.argument("file", type=_flags.PATH)
@click.option("--action", required=True, metavar="COL", help="The action that was taken.")
@click.option("--reward", required=True, metavar="COL", help="What it earned, from 0 to 1.")
@click.option("--propensity", required=True, metavar="COL", help="Its chance of being taken.")
@click.option("--ignore", multiple=True, metavar="COL", help="Leave this column out.")
@click.option("--categorical", multiple=True, metavar="COL", help="Read this column as categories.")
@output_options()
@_flags.delta
@click.option("--seed", default=0, show_default=True, help="Picks the rows that scale the columns.")
@reading_options
def policy(
    file: Path,
    action: str,
    reward: str,
    propensity: str,
    ignore: tuple[str, ...],
    categorical: tuple[str, ...],
    outputs: Outputs,
    hints: Hints,
    delta: float,
    seed: int,
) -> None:
    """Learn a policy from logged decisions, and guarantee its reward.

    Every other column must have been known before the action was taken. The bound is on 1 less the
    mean reward, and the report says whether the policy beats the one that made the log.

    \b
    Examples:
      pacbayes policy log.csv --action offer --reward bought --propensity chance --out offers.model
      pacbayes predict offers.model visitors.csv
    """
    from pacbayes_jax import policies, readers
    from pacbayes_jax._checks import check_delta

    check_delta(delta)
    outputs.check(file, hints.labels)
    outputs.check_scale(is_rate=True)
    data = readers.read_first(
        file,
        hints,
        target=action,
        ignore=ignore,
        categorical=categorical,
        amounts={"reward": reward, "propensity": propensity},
    )
    assert data.y is not None
    assert data.source is not None
    use_compilation_cache()
    rewards, propensities = data.amounts
    fitted = policies.fit(data.X, data.y, rewards, propensities, delta=delta, seed=seed)
    outputs.deliver(fitted, data.notes, data.source.to_dict(), len(data.y), (file, data))
