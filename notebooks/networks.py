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
# # Certified neural networks
#
# One call takes a network and its data to a guarantee. This notebook compares the priors that it
# offers, and then certifies a function of our own. The data is the 8 x 8 handwritten digits
# (Alpaydin and Kaynak) that scikit-learn ships.

# %%
import os

import jax
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import pacbayes_jax as pb

SMALL = os.environ.get("PACBAYES_SMALL") == "1"

pixels, digits = load_digits(return_X_y=True)
kept, tested = pb.split_rows(pixels, digits, prior_fraction=0.85, seed=1)
# 16 is the format's largest value. A scale measured on the rows would leak them into the prior.
X, y, X_test, y_test = pixels[kept] / 16, digits[kept], pixels[tested] / 16, digits[tested]

# %% [markdown]
# ## A learned prior
#
# An ordinary network is trained on 70% of the rows. A narrow Gaussian around it is the prior, and
# the other rows train the posterior on its bound.

# %%
network = pb.networks.mlp([32])
quick = {"passes": 16} if SMALL else {}
models = {"learned": pb.networks.fit(network, X, y, **quick)}
print(models["learned"].certificate)

# %% [markdown]
# ## The other routes
#
# A data-free prior is centred on the initial weights, so all that is learned is paid for in KL. A
# recursive one learns in stages, and each pays only for its own step. A deterministic model is the
# ordinary network, with a hold-out test.
#
# Each certificate holds by itself. To deploy whichever of G comes out best, give each `delta / G`.

# %%
models["deterministic"] = pb.networks.fit(network, X, y, predictor="deterministic")
for prior in () if SMALL else ("recursive", "data-free"):
    models[prior] = pb.networks.fit(network, X, y, prior=prior)

bounds = np.array([model.certificate.bound for model in models.values()])
errors = np.array(
    [np.mean(model.predict(X_test, key=jax.random.key(0)) != y_test) for model in models.values()]
)
_, axes = plt.subplots(figsize=(6, 2.5), layout="constrained")
axes.barh(list(models), bounds, color="lightsteelblue", label="certified")
axes.plot(errors, list(models), "ko", label="on the test rows")
axes.set_xlabel("error rate")
axes.legend()

# %% [markdown]
# ## Any function
#
# `pb.risks.sampled` draws a whole set of weights for each row, so a function may use a weight as
# often as it likes. This one uses its only weight twice. With w ~ N(0, 1), the score w + w + 1 is
# negative with probability Φ(-1/2) = 0.3085. Independent noise at each use, as in local
# reparameterisation, would report 0.24.

# %%
risk = pb.risks.sampled(lambda w, x: w + w + x, lambda score, y: score * y <= 0)
weight, ones = pb.DiagonalGaussian(0.0, 1.0), np.ones(20_000)
shared = pb.certify(
    risk, weight, weight, ones, ones, prior_data="none", key=jax.random.key(0), **quick
)
print(f"measured {shared.parameters['mc_risk']:.4f}, certified {shared.bound:.4f}")
