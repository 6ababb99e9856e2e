# ---
# jupyter:
#   jupytext:
#     text_representation:
#       extension: .py
#       format_name: percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The bounds compared
#
# Two hundred classifiers, whose true error rates run from 10% to 40%, are weighted by a Gibbs
# posterior. Since the truth is known, each theorem's certificate can be set beside it.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np

import pacbayes_jax as pb

SMALL = os.environ.get("PACBAYES_SMALL") == "1"

true_risks = np.linspace(0.1, 0.4, 200)
sizes = [100, 1000] if SMALL else [100, 300, 1000, 3000, 10_000, 30_000]
losses = np.random.default_rng(0).random((max(sizes), len(true_risks))) < true_risks

# %% [markdown]
# The posterior's lam may be anything. A theorem's own lam must be fixed without the data, so here
# it depends on n alone. "lever" has no KL term, and holds only for the Gibbs posterior at its lam.

# %%
theorems = ["seeger_exact_xi", "catoni", "quadratic", "mcallester", "empirical_bernstein", "lever"]
bounds, truths = {name: [] for name in theorems}, []
for n in sizes:
    lam = 10 * n**0.5
    posterior = pb.gibbs.finite(losses[:n].mean(axis=0), lam=lam)
    truths.append(np.asarray(posterior.weights) @ true_risks)
    for name in theorems:
        parameters = {"lam": lam} if name in ("catoni", "lever") else {}
        certificate = pb.gibbs.certify_finite(
            posterior, losses[:n], prior_data="none", theorem=name, **parameters
        )
        bounds[name].append(certificate.bound)

figure, axes = plt.subplots(num="bounds-compared", layout="constrained", figsize=(6.4, 4.2))
for name in theorems:
    axes.semilogx(sizes, bounds[name], ".-", label=name)
axes.semilogx(sizes, truths, "k--", label="the posterior's true risk")
axes.set(xlabel="rows, n", ylabel="error rate", ylim=(0, None))
axes.legend()

# %% [markdown]
# Catoni's bound wins where its lam is well placed, and the default is close behind with nothing to
# place. "lever" pays for lam in place of the KL, which is a poor trade over so few models.
#
# Choose the theorem before you look. To keep the best of G, pass `candidates=G`.
