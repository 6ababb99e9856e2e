"""Random distortions of images, for the training of a prior."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.ndimage import map_coordinates

from pacbayes_jax._checks import InputError, check_number

Augment = Callable[[Array, Array], Array]


def jitter(
    *, shift: float = 2.0, rotate: float = 10.0, zoom: float = 0.1, flip: bool = False
) -> Augment:
    """Returns an `augment(key, image)` for `fit`. What comes in from beyond the edge is 0.

    Args:
        shift: The largest move along each axis, in pixels.
        rotate: The largest turn, in degrees.
        zoom: The largest stretch of each axis, as a fraction.
        flip: Whether to mirror half of the images, left to right.

    >>> print(jitter(shift=0, rotate=0, zoom=0)(jax.random.key(0), jnp.eye(2)))
    [[1. 0.]
     [0. 1.]]
    """
    for name, value in (("shift", shift), ("rotate", rotate), ("zoom", zoom)):
        if check_number(name, value) < 0:
            raise InputError(f"{name} must be at least 0, got {value}. Pass 0 for none.")

    def augment(key: Array, image: Array) -> Array:
        if image.ndim not in (2, 3):
            raise InputError(
                f"jitter needs images, but each row of X has the shape {image.shape}. Reshape X to "
                "(rows, height, width) or (rows, height, width, channels)."
            )
        down, right, turn, taller, wider, side = jax.random.uniform(key, (6,), jnp.float32, -1, 1)
        middle = [(size - 1) / 2 for size in image.shape[:2]]
        i, j = jnp.indices(image.shape[:2], jnp.float32)
        i = (i - middle[0]) * (1 + zoom * taller)
        j = (j - middle[1]) * (1 + zoom * wider) * jnp.where(flip & (side < 0), -1, 1)
        cos, sin = jnp.cos(math.radians(rotate) * turn), jnp.sin(math.radians(rotate) * turn)
        # Whole pixels, so that an image that is only shifted is not blurred.
        places = (
            cos * i - sin * j + middle[0] + jnp.round(shift * down),
            sin * i + cos * j + middle[1] + jnp.round(shift * right),
        )
        each_channel = jax.vmap(lambda plane: map_coordinates(plane, places, order=1), 2, 2)
        return each_channel(jnp.atleast_3d(image)).reshape(image.shape)

    return augment
