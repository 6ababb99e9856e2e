"""A certified head on a frozen ResNet-18, for scikit-learn's handwritten digits.

    pip install huggingface_hub
    python examples/pretrained_encoder.py

The encoder is downloaded by name (47 MB). It was trained on ImageNet, and so never saw these rows.
The certificate lists that among its assumptions: with a public benchmark that an encoder may have
been trained on, it would be void.
"""

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from sklearn.datasets import load_digits

import pacbayes_jax as pb

NAME = "timm/resnet18.a1_in1k"
SIDE = 64  # pixels
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])  # ImageNet's


@jax.jit
def resnet18(weights, images):
    """The pooled output of the first three stages. The fourth is too specific to photographs."""

    def layer(h, convolution, norm, stride=1):
        w = weights[f"{convolution}.weight"].transpose(2, 3, 1, 0)
        padding, layout = [(len(w) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        h = jax.lax.conv_general_dilated(h, w, (stride,) * 2, padding, dimension_numbers=layout)
        # Stored statistics, never the batch's: a row's features must not depend on other rows.
        h = (h - weights[f"{norm}.running_mean"]) / jnp.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        return h * weights[f"{norm}.weight"] + weights[f"{norm}.bias"]

    h = jax.image.resize(images, (len(images), SIDE, SIDE), "linear")[..., None]
    h = jax.nn.relu(layer((h - MEAN) / STD, "conv1", "bn1", stride=2))
    window, strides, padding = (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0))
    h = jax.lax.reduce_window(h, -jnp.inf, jax.lax.max, window, strides, padding)
    for name in (f"layer{stage}.{block}" for stage in (1, 2, 3) for block in (0, 1)):
        stride = 2 if f"{name}.downsample.0.weight" in weights else 1
        inner = jax.nn.relu(layer(h, f"{name}.conv1", f"{name}.bn1", stride))
        if stride == 2:
            h = layer(h, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        h = jax.nn.relu(h + layer(inner, f"{name}.conv2", f"{name}.bn2"))
    return h.reshape(len(h), 2, 2, 2, 2, -1).mean(axis=(2, 4)).reshape(len(h), -1)


def main():
    weights = jax.device_put(load_file(hf_hub_download(NAME, "model.safetensors")))

    def encoder(X):
        images = np.asarray(X, np.float32).reshape(-1, 8, 8) / 16
        # Blocks of one size, so that the network is compiled once.
        padded = np.resize(images, (-(-len(images) // 64), 64, 8, 8))
        return np.concatenate([resnet18(weights, block) for block in padded])[: len(images)]

    X, y = load_digits(return_X_y=True)
    model = pb.fit(X, y, features=encoder)
    print(model.certificate)


if __name__ == "__main__":
    main()
