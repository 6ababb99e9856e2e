"""The convolutional layers: 3 x 3 with zero padding, then 2 x 2 max pooling, then a ReLU."""

import jax
import jax.numpy as jnp
from jax import Array

Layer = dict[str, Array]

_THIN = 4  # channels. Up to here, a product with patches is several times faster than XLA's.


def convolve(layers: list[Layer], X: Array, *, patches: bool = False, fast: bool = False) -> Array:
    """Runs the layers, if there are any, and flattens each row.

    `patches` suits a vmap over the weights, and `fast` a gradient inside a loop.
    """
    h = X.reshape(*X.shape[:3], -1) if layers else X
    for layer in layers:
        w = layer["w"]
        if patches or w.shape[2] <= _THIN:
            h = _by_patches(h, w)
        else:
            h = (_trainable if fast else _plain)(h, w)
        h = jax.nn.relu(_pool(h) + layer["b"][None, None, None])
    return h.reshape(len(h), -1)


def exact_dot(a: Array, b: Array) -> Array:
    # Accelerators would otherwise multiply in fewer bits.
    return jnp.dot(a, b, precision="highest")


def _plain(h: Array, w: Array) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        h, w, (1, 1), ((1, 1), (1, 1)), dimension_numbers=layout, precision="highest"
    )


def _backward(saved: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    """Returns both gradients as forward convolutions, which XLA runs far faster in a CPU loop."""
    h, w = saved
    flipped, by_channel, as_kernel = jax.lax.optimization_barrier(
        (w[::-1, ::-1].swapaxes(2, 3), h.swapaxes(0, 3), slope.transpose(1, 2, 0, 3))
    )
    by_weights = jax.lax.optimization_barrier(_plain(by_channel, as_kernel))
    return _plain(slope, flipped), by_weights.transpose(1, 2, 0, 3)


_trainable = jax.custom_vjp(_plain)
_trainable.defvjp(lambda h, w: (_plain(h, w), (h, w)), _backward)


def _by_patches(h: Array, w: Array) -> Array:
    rows, height, width, channels = h.shape
    padded = jnp.pad(h, ((0, 0), (1, 1), (1, 1), (0, 0)))
    views = [padded[:, i : i + height, j : j + width] for i in range(3) for j in range(3)]
    columns = jnp.concatenate(views, axis=-1).reshape(-1, 9 * channels)
    return exact_dot(columns, w.reshape(9 * channels, -1)).reshape(rows, height, width, -1)


def _pool(h: Array) -> Array:
    rows, height, width, channels = h.shape
    h = jnp.pad(h, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)), constant_values=-jnp.inf)
    return h.reshape(rows, h.shape[1] // 2, 2, h.shape[2] // 2, 2, channels).max(axis=(2, 4))
