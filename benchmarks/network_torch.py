"""The PyTorch side of network_speed.py. It prints median times in seconds, as JSON."""

import itertools
import json
import math
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch

WIDTHS, BATCH, STD = (784, 600, 600, 600, 10), 250, 0.03


class Layer(torch.nn.Module):
    """Independent Gaussian weights. Factored stds are one for each input times one per output."""

    def __init__(self, inputs, outputs, factored):
        super().__init__()
        self.centre = torch.randn(inputs, outputs) * math.sqrt(2 / inputs)
        self.w = torch.nn.Parameter(self.centre.clone())
        self.b = torch.nn.Parameter(torch.zeros(outputs))
        self.log_b = torch.nn.Parameter(torch.full((outputs,), math.log(STD)))
        self.log_w = torch.nn.Parameter(
            torch.full((inputs, 1 if factored else outputs), math.log(STD))
        )
        self.log_out = torch.nn.Parameter(torch.zeros(outputs)) if factored else None

    def with_drawn_weights(self, h):
        w = self.w + self.log_w.exp() * torch.randn_like(self.w)
        return torch.addmm(self.b + self.log_b.exp() * torch.randn_like(self.b), h, w)

    def with_drawn_outputs(self, h):
        variance = (h * h) @ (2 * self.log_w).exp()
        if self.log_out is not None:
            variance = variance * (2 * self.log_out).exp()
        std = (variance + (2 * self.log_b).exp()).sqrt()
        return torch.addmm(self.b, h, self.w) + std * torch.randn_like(std)

    def kl(self):
        """Up to a constant."""
        squares, logs = (2 * self.log_w).exp().sum(), self.log_w.sum()
        if self.log_out is not None:
            squares = squares * (2 * self.log_out).exp().sum()
            logs = logs * len(self.log_out) + self.log_out.sum() * len(self.log_w)
        squares = squares + (self.w - self.centre).square().sum()
        squares = squares + (self.b.square() + (2 * self.log_b).exp()).sum()
        return squares / (2 * STD**2) - logs - self.log_b.sum()


def network(factored):
    return torch.nn.ModuleList(Layer(*pair, factored) for pair in itertools.pairwise(WIDTHS))


def scores(layers, draw, h):
    for layer in layers[:-1]:
        h = draw(layer, h).relu()
    return draw(layers[-1], h)


def median_time(call, repeats):
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def step_time(X, y, draw, *, factored=False, bfloat16=False):
    layers = network(factored)
    optimizer = torch.optim.Adam(layers.parameters(), 1e-3, fused=True)

    def step():
        rows = torch.randint(len(y), (BATCH,))
        with torch.autocast("cpu", enabled=bfloat16):
            loss = torch.nn.functional.cross_entropy(scores(layers, draw, X[rows]), y[rows])
        optimizer.zero_grad()
        (loss + sum(layer.kl() for layer in layers) / len(y)).backward()
        optimizer.step()

    return median_time(step, 200)


@torch.inference_mode()
def pass_time(X, y):
    """One draw of the weights, scored on every row."""
    layers = network(factored=False)

    def one_pass():
        drawn = {
            layer: [
                m + s.exp() * torch.randn_like(m)
                for m, s in ((layer.b, layer.log_b), (layer.w, layer.log_w))
            ]
            for layer in layers
        }

        def apply(layer, h):
            return torch.addmm(drawn[layer][0], h, drawn[layer][1])

        blocks = zip(X.split(2000), y.split(2000), strict=True)
        return sum((scores(layers, apply, h).argmax(1) != labels).sum() for h, labels in blocks)

    return median_time(one_pass, 5)


def main():
    with np.load(Path(sys.argv[1]) / "mnist.npz") as data:
        X = torch.from_numpy(data["x_train"].reshape(-1, 784) / np.float32(255))
        y = torch.from_numpy(data["y_train"].astype(np.int64))
    local = Layer.with_drawn_outputs
    times = {
        "one draw of the weights for each batch": step_time(X, y, Layer.with_drawn_weights),
        "local reparameterisation": step_time(X, y, local),
        "that, with factored stds and bfloat16 as here": step_time(
            X, y, local, factored=True, bfloat16=True
        ),
        "pass": pass_time(X, y),
    }
    print(json.dumps(times))


if __name__ == "__main__":
    main()
