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
# # Samplers and sparse regression
#
# Most Gibbs posteriors have no closed form, and a Markov chain can draw from them. Its draws
# certify nothing, but their mean is often an excellent predictor. `sample` needs blackjax, from
# the extra "samplers".

# %%
import os

import jax
import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LassoCV

import pacbayes_jax as pb

SMALL = os.environ.get("PACBAYES_SMALL") == "1"
key = jax.random.key(0)

# %% [markdown]
# ## What the Metropolis correction buys
#
# On N(0, 1), the unadjusted Langevin sampler with step size h has the variance 1 / (1 - h/2). The
# adjusted one is exact at every h, and pays in rejections. `vmap` runs all the step sizes at once.

# %%
step_sizes = np.linspace(0.1, 1.3, 7)


def variances(method):
    def one(h):
        options = {"method": method, "step_size": h, "steps": 2000 if SMALL else 20_000}
        return pb.gibbs.sample(lambda w: -(w**2) / 2, 0.0, key=key, **options).samples.var()

    return np.asarray(jax.jit(jax.vmap(one))(step_sizes))


unadjusted, adjusted = variances("ula"), variances("mala")

figure, axes = plt.subplots(num="samplers-bias", layout="constrained", figsize=(6.4, 3.8))
fine = np.linspace(0, 1.35)
axes.plot(fine, 1 / (1 - fine / 2), "C0:", label="1 / (1 - h/2)")
axes.plot(step_sizes, unadjusted, "C0o", label='method="ula"')
axes.axhline(1, color="C1", linestyle=":", label="the target's variance")
axes.plot(step_sizes, adjusted, "C1o", label='method="mala"')
axes.set(xlabel="step size, h", ylabel="variance of the draws")
axes.legend()

# %% [markdown]
# ## Five columns among five hundred
#
# There are 100 rows, and the noise has the standard deviation 1. `benchmarks/sparse.py` repeats
# this on many data sets, with the noise level unknown.

# %%
rng = np.random.default_rng(0)
X, truth = rng.normal(size=(100, 500)), np.zeros(500)
truth[[40, 130, 250, 310, 460]] = [1.0, -1.0, 0.7, 1.5, -0.7]
y = X @ truth + rng.normal(size=100)

draws = pb.gibbs.sparse_regression(X, y, key=key, sigma=1.0, steps=50 if SMALL else 500)
print(draws)
estimates = {
    "aggregate over subsets": np.asarray(draws.mean),
    "cross-validated lasso": LassoCV(cv=5, eps=0.02, fit_intercept=False).fit(X, y).coef_,
}
errors = {name: np.sum((weights - truth) ** 2) for name, weights in estimates.items()}

figure, panels = plt.subplots(
    1, 2, num="samplers-sparse", layout="constrained", figsize=(9, 3.4), sharey=True
)
for axes, (name, weights) in zip(panels, estimates.items(), strict=True):
    axes.plot(weights, ".", label="estimate")
    axes.plot(np.flatnonzero(truth), truth[truth != 0], "kx", label="true weight")
    axes.set(xlabel="column", title=f"{name}: squared error {errors[name]:.2f}")
panels[0].set_ylabel("weight")
panels[0].legend()

# %% [markdown]
# The lasso shrinks the true weights in order to keep the false ones small. The prior over subsets
# has no such trade to make.
