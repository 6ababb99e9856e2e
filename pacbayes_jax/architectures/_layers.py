"""The built-in networks: convolutions, then dense layers, with ReLUs between.

The weights are a list of layers, each {"w", "b"}. A `w` with four axes is a convolution.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from pacbayes_jax._checks import InputError, check_count
from pacbayes_jax.architectures import _range, _surrogate
from pacbayes_jax.architectures._architecture import Architecture, Draw
from pacbayes_jax.architectures._convolutions import Layer, convolve, exact_dot
from pacbayes_jax.architectures.factored import spelled_out
from pacbayes_jax.gaussians import Gaussian


@dataclass(frozen=True)
class Layers(Architecture):
    """A built-in network."""

    channels: tuple[int, ...]
    hidden: tuple[int, ...]

    def init(self, key: Array, shape: tuple[int, ...], classes: int) -> list[Layer]:
        shapes = self._shapes(tuple(shape), check_count("classes", classes, at_least=2))
        return _init(key, tuple(shapes))

    def _shapes(self, shape: tuple[int, ...], classes: int) -> list[tuple[int, ...]]:
        shapes: list[tuple[int, ...]] = []
        if self.channels and len(shape) not in (2, 3):
            raise InputError(
                f"A cnn needs images, but each row of X has the shape {shape}. Reshape X to "
                "(rows, height, width) or (rows, height, width, channels)."
            )
        for channels in self.channels:
            shapes.append((3, 3, math.prod(shape[2:]), channels))
            shape = (math.ceil(shape[0] / 2), math.ceil(shape[1] / 2), channels)
        widths = (math.prod(shape), *self.hidden, classes)
        return [*shapes, *itertools.pairwise(widths)]

    def _check(self, params: Any, shape: tuple[int, ...]) -> None:
        found = jax.tree.map(jnp.shape, params)
        leaves = jax.tree.leaves(params)
        classes = jnp.shape(leaves[-1])[-1] if leaves and jnp.ndim(leaves[-1]) else 0
        if found != [{"w": w, "b": w[-1:]} for w in self._shapes(shape, classes)]:
            raise InputError(
                f"Weights of shape {found} do not fit this architecture and rows of shape {shape}. "
                "Start from architecture.init(key, X.shape[1:], classes)."
            )

    def _classes(self, params: Any, shape: tuple[int, ...]) -> int:
        return len(params[-1]["b"])

    def apply(self, params: list[Layer], x: Array) -> Array:
        return self._forward(params, jnp.asarray(x)[None])[0]

    def _forward(self, params: list[Layer], X: Array, *, fast: bool = False) -> Array:
        dot = _surrogate.dot if fast else exact_dot
        convolutions, dense = separate(params)
        h = convolve(convolutions, X.astype(dense[0]["w"].dtype), fast=fast)
        for layer in dense[:-1]:
            h = jax.nn.relu(dot(h, layer["w"]) + layer["b"][None])
        return exact_dot(h, dense[-1]["w"]) + dense[-1]["b"][None]

    def _sampler(self, posterior: Gaussian, X: Array) -> Callable[[Array], Draw]:
        convolutions, dense = separate(posterior.mean)
        spreads, dense_spreads = separate(jax.tree.map(jnp.exp, log_stds(posterior)))
        variances = jax.tree.map(jnp.square, dense_spreads)
        X = X.astype(dense[0]["w"].dtype)
        underflows = [
            _range.underflow(m["w"], v["w"]) for m, v in zip(dense, variances, strict=True)
        ]

        def moments(i: int, h: Array) -> tuple[Array, Array, Array]:
            # A dense layer uses each weight once, so given h its outputs are independent normals.
            variance = exact_dot(h * h, variances[i]["w"]) + variances[i]["b"][None]
            mean = exact_dot(h, dense[i]["w"]) + dense[i]["b"][None]
            return mean, jnp.sqrt(variance), underflows[i](h)

        def one_image(x: Array, key: Array) -> Array:
            # A convolution uses each weight at every pixel, so here the weights are really drawn.
            return convolve(_draw(convolutions, spreads, key), x[None], patches=True)[0]

        same_in_every_draw = None if convolutions else moments(0, X.reshape(len(X), -1))

        def draw(key: Array) -> Draw:
            first, *keys = jax.random.split(key, len(dense) + 1)
            mean, std, lost = same_in_every_draw or moments(
                0, jax.vmap(one_image)(X, jax.random.split(first, len(X)))
            )
            in_range = jnp.ones(len(X), bool)
            for i, key in enumerate(keys[:-1], 1):
                in_range &= _range.is_harmless(lost, std, jnp.abs(mean))
                mean, std, lost = moments(i, jax.nn.relu(_normal(key, mean, std)))
            # Beside large, equal means a small std would round away, and leave a tie where the
            # proof counts on a fair draw. A common shift changes no winner.
            mean -= mean.max(axis=1, keepdims=True)
            in_range &= _range.leaves_the_winner(lost, std, mean)
            scores = _normal(keys[-1], mean, std)
            return Draw(mean, jnp.where(in_range[:, None], std, jnp.nan), scores)

        return draw

    def _numbers_per_row(self, params: list[Layer], shape: tuple[int, ...]) -> int:
        convolutions, dense = separate(params)
        pixels = math.prod(shape[:2])
        return sum(layer["b"].size for layer in dense) + sum(
            layer["w"].size + pixels // 4**i * (layer["w"][..., 0].size + layer["b"].size)
            for i, layer in enumerate(convolutions)
        )

    def _log_right(self, mean: Any, log_std: Any, X: Array, y: Array, key: Array) -> Array:
        (convolutions, dense), (spreads, dense_spreads) = separate(mean), separate(log_std)
        first, key = jax.random.split(key)
        shared = _draw(convolutions, jax.tree.map(jnp.exp, spelled_out(spreads)), first)
        h = convolve(shared, X.astype(dense[0]["w"].dtype), fast=True)
        return _surrogate.log_right(dense, dense_spreads, h, y, key)


def mlp(hidden: Sequence[int] = (600, 600, 600)) -> Architecture:
    """Returns a dense network with ReLUs. It flattens each row.

    Args:
        hidden: The width of each hidden layer. With none, the network is linear.

    >>> params = mlp([600]).init(jax.random.key(0), shape=(28, 28), classes=10)
    >>> [layer["w"].shape for layer in params]
    [(784, 600), (600, 10)]
    """
    return Layers((), _widths("hidden", hidden))


def cnn(channels: Sequence[int] = (32, 64, 64), hidden: Sequence[int] = (128,)) -> Architecture:
    """Convolutions of 3 x 3, each with 2 x 2 max pooling and a ReLU, and then an `mlp`.

    Each row is an image of shape (height, width) or (height, width, channels).

    Args:
        channels: The width of each convolution.
        hidden: The width of each hidden dense layer.

    >>> params = cnn([8], hidden=[]).init(jax.random.key(0), shape=(28, 28), classes=10)
    >>> [layer["w"].shape for layer in params]
    [(3, 3, 1, 8), (1568, 10)]
    """
    return Layers(_widths("channels", channels), _widths("hidden", hidden))


def separate(layers: list[Layer]) -> tuple[list[Layer], list[Layer]]:
    """Returns the convolutions, and the dense layers."""
    count = sum(jax.tree.leaves(layer["w"])[0].ndim == 4 for layer in layers)
    return layers[:count], layers[count:]


def log_stds(posterior: Gaussian) -> Any:
    """Returns the log of each weight's std, shaped like the mean."""
    return posterior._log_stds()


def _draw(mean: list[Layer], std: list[Layer], key: Array) -> list[Layer]:
    leaves, tree = jax.tree.flatten(mean)
    keys = jax.tree.unflatten(tree, list(jax.random.split(key, len(leaves))))
    return jax.tree.map(_normal, keys, mean, std)


def _normal(key: Array, mean: Array, std: Array) -> Array:
    return mean + std * jax.random.normal(key, mean.shape, mean.dtype)


@jax.jit(static_argnums=1)
def _init(key: Array, shapes: tuple[tuple[int, ...], ...]) -> list[Layer]:
    """Returns weights by He's initialisation, and biases of 0."""
    sizes = [math.prod(shape) for shape in shapes]
    noise, layers = jax.random.normal(key, (sum(sizes),), jnp.float32), []
    for shape, size in zip(shapes, sizes, strict=True):
        w, noise = noise[:size].reshape(shape) * math.sqrt(2 * shape[-1] / size), noise[size:]
        layers.append({"w": w, "b": jnp.zeros(shape[-1], jnp.float32)})
    return layers


def _widths(name: str, widths: Any) -> tuple[int, ...]:
    if isinstance(widths, str) or not hasattr(widths, "__iter__"):
        raise InputError(f"{name} must list a width for each layer, got {widths!r}. Try [64].")
    return tuple(check_count(f"Each width in {name}", width) for width in widths)
