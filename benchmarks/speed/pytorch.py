"""The PyTorch baselines. They run in a process of their own."""

import functools
import math
import time

import numpy as np
import torch
from remote import serve


@functools.cache
def random_rows(n, d):
    X = torch.from_numpy(np.random.default_rng(0).random((n, d), np.float32))
    return X, X * X, torch.randint(2, (n,)) * 2.0 - 1


def step(n, d):
    """The seconds for the value and the gradient by autograd, with the squares of X stored."""
    X, squares, signs = random_rows(n, d)
    mean, log_std = torch.randn(d).requires_grad_(), torch.zeros(d, requires_grad=True)
    began = time.perf_counter()
    variance = torch.exp(2 * log_std)
    risk = torch.special.ndtr(-signs * (X @ mean) / torch.sqrt(squares @ variance)).mean()
    kl = ((variance + mean**2 - 1) / 2 - log_std).sum()
    torch.autograd.grad(risk + kl / len(X), (mean, log_std))
    return time.perf_counter() - began


def kl_inverse(q, c):
    low, high = q, 1.0
    for _ in range(40):
        p = (low + high) / 2
        inside = q * math.log(q / p) + (1 - q) * math.log((1 - q) / (1 - p)) < c
        low, high = (p, high) if inside else (low, p)
    return min(high, 1 - 1e-9)


def adam(path, family, goal, rates, most_seconds):
    """Seconds until the kl bound is under `goal`, or else the bound reached in the time allowed."""
    with np.load(path) as data:
        X, signs = torch.from_numpy(data["X"]), torch.from_numpy(data["y"]) * 2.0 - 1
    (n, d), (rate, rate_below) = X.shape, rates
    mean, log_std, lower = (torch.zeros(s, requires_grad=True) for s in (d, d, (d, d)))
    groups = [{"params": [mean, log_std], "lr": rate}, {"params": [lower], "lr": rate_below}]
    optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99))
    squares, least, began = X * X, 1.0, time.perf_counter()
    while time.perf_counter() - began < most_seconds:
        if family == "full":
            factor = torch.tril(lower, -1) + torch.diag(torch.exp(log_std))
            std, spread = torch.linalg.vector_norm(X @ factor, dim=1), (factor**2).sum()
        else:
            variance = torch.exp(2 * log_std)
            std, spread = torch.sqrt(squares @ variance), variance.sum()
        risk = torch.special.ndtr(-signs * (X @ mean) / std).mean()
        kl = (spread + (mean**2).sum() - d) / 2 - log_std.sum()
        q = risk.item()
        bound = kl_inverse(q, (kl.item() + math.log(2 * math.sqrt(n) / 0.05)) / n)
        least = min(least, bound)
        if bound <= goal:
            break
        # At this lam, risk + KL / lam falls along the bound's own gradient.
        lam = n * (math.log(bound / (1 - bound)) - math.log(q / (1 - q)))
        optimizer.zero_grad()
        (lam * risk + kl).backward()
        optimizer.step()
    return {"seconds": time.perf_counter() - began, "bound": least, "version": torch.__version__}


if __name__ == "__main__":
    serve(globals())
