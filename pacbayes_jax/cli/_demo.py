"""`pacbayes demo`."""

from collections.abc import Iterator, Sequence

import click

from pacbayes_jax.cli._cache import use_compilation_cache
from pacbayes_jax.cli._outputs import Outputs, output_options


@click.command()
@output_options()
def demo(outputs: Outputs) -> None:
    """Train a Gaussian posterior on its bound, and certify it.

    The data are real breast tumours, which scikit-learn ships. The prior has seen none of them.
    """
    from sklearn.datasets import load_breast_cancer

    from pacbayes_jax import fitting, kernel
    from pacbayes_jax.models import BOUND, LOSS

    outputs.check()
    outputs.check_scale(is_rate=True)
    use_compilation_cache()
    if not outputs.as_json:
        click.echo("Training a Gaussian posterior on its bound, from the prior N(0, I).")
        click.echo(f"It runs on {kernel.describe()}.")
        click.echo("The covariance is diagonal until that has converged, and then full.\n")
    data = load_breast_cancer()
    labels = data.target_names[data.target]
    model = fitting.fit(data.data, labels, prior="data-free", features="power")
    assert model._trace is not None
    if not outputs.as_json:
        click.echo("\n".join(_progress(model._trace.curves[LOSS], model._trace.curves[BOUND])))
        click.echo(f"\nThe posterior ended {model.certificate.kl:.1f} nats of KL from the prior.\n")
    note = "The Wisconsin diagnostic breast cancer data (Wolberg, Street and Mangasarian; UCI)."
    outputs.deliver(model, [note], None, len(data.data), None)


def _progress(errors: Sequence[float], bounds: Sequence[float]) -> Iterator[str]:
    """Yields the lines of a table with the steps 1, 2, 4, 8 and so on, and the last."""
    last = len(errors)
    yield "  step    error    bound"
    for step in sorted({last, *(2**i for i in range(last.bit_length()))}):
        yield f"  {step:4d}  {errors[step - 1]:7.1%}  {bounds[step - 1]:7.1%}"
