"""What no public call shows of a model."""

import dataclasses

from pacbayes_jax.rows._order import shuffle


def order_of(model, groups=None):
    """The shuffled order of a model's rows, whose groups are numbered from 0."""
    fitted = model._fitted
    seed = fitted.digests.seed(fitted.options)
    return shuffle(fitted.digests.rows, seed, groups).reshuffled(seed, fitted.split.number)


def with_route(model, **changes):
    """The model with some of its route's fields changed, and its certificate as it was."""
    route = dataclasses.replace(model._fitted.route, **changes)
    return dataclasses.replace(model, _fitted=dataclasses.replace(model._fitted, route=route))


def recertified(model, X, y):
    """The model with the certificate that its route proves on these rows."""
    fitted = model._fitted
    certificate = fitted.certify(fitted.sample(fitted.preprocessor(X), y, None))
    return dataclasses.replace(model, certificate=certificate)
