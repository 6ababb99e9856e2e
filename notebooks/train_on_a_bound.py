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
# # Train on a bound, and certify
#
# This notebook builds a certified classifier from the library's parts: a prior, an objective,
# `train` and `certify`. The data is the Wisconsin diagnostic breast-cancer table (Wolberg, Street
# and Mangasarian), which scikit-learn ships.

# %%
import os

import jax
import matplotlib.pyplot as plt
import numpy as np
import optax
from sklearn.datasets import load_breast_cancer

import pacbayes_jax as pb

SMALL = os.environ.get("PACBAYES_SMALL") == "1"

columns, y = load_breast_cancer(return_X_y=True)
risk = pb.risks.linear_zero_one()

# %% [markdown]
# ## Split first
#
# A certificate is true only if the prior did not depend on the rows that are scored. The scaling of
# the columns is part of the prior, so its means and deviations come from the prior's rows alone.

# %%
prior_rows, bound_rows = pb.split_rows(columns, y, prior_fraction=0.3, seed=0)
centre, spread = columns[prior_rows].mean(axis=0), columns[prior_rows].std(axis=0)
X = np.column_stack([(columns - centre) / spread, np.ones(len(y))])

# %% [markdown]
# ## Learn a prior
#
# The prior is a Gaussian over the weights of a linear classifier. To find a good centre for it,
# train on the prior's rows, starting from N(0, I). Its width stays at 1, which leaves the posterior
# room to move.

# %%
blank = pb.DiagonalGaussian(mean=np.zeros(X.shape[1]), std=1.0)
first_fit = pb.objective(risk, blank, n=len(prior_rows), lam=1000.0)
learned, _ = pb.train(first_fit, blank, X[prior_rows], y[prior_rows])
prior = pb.DiagonalGaussian(mean=learned.mean, std=1.0)

# %% [markdown]
# ## Train on the bound
#
# The objective is the kl bound itself, and `n` counts only the rows that the prior never saw. The
# start sets the posterior's family: here, a full covariance.

# %%
X_bound, y_bound, n = X[bound_rows], y[bound_rows], len(bound_rows)
start = pb.FullGaussian.from_diagonal(prior)
bound = pb.objective(risk, prior, n=n, theorem="seeger", delta=0.05)
posterior, history = pb.train(bound, start, X_bound, y_bound)
print(f"The bound fell from {history.objective[0]:.4f} to {history.objective[-1]:.4f}.")

# %% [markdown]
# ## Your own loop, for every lam at once
#
# Minimising risk + KL / lam gives one posterior for each lam: a small lam stays near the prior, and
# a large one fits the rows. An objective is a pure function and a Gaussian is a pytree, so a plain
# optax loop trains one, `jit` compiles the loop, and `vmap` runs it for all the lams together.

# %%
steps = 300 if SMALL else 1000
optimizer = optax.adam(optax.cosine_decay_schedule(0.05, steps))


def risk_and_kl(lam):
    penalised = pb.objective(risk, prior, n=n, lam=lam)

    def step(_, carry):
        posterior, state = carry
        updates, state = optimizer.update(jax.grad(penalised)(posterior, X_bound, y_bound), state)
        return optax.apply_updates(posterior, updates), state

    trained, _ = jax.lax.fori_loop(0, steps, step, (start, optimizer.init(start)))
    return risk(trained, X_bound, y_bound), pb.kl(trained, prior)


lams = np.geomspace(10, 10_000, 7 if SMALL else 13)
risks, kls = jax.jit(jax.vmap(risk_and_kl))(lams)
bounds = pb.bounds.seeger(risks, kls, n=n, delta=0.05)

figure, axes = plt.subplots(num="train-on-a-bound", layout="constrained", figsize=(6.4, 3.8))
axes.semilogx(lams, bounds, "o-", label="kl bound")
axes.semilogx(lams, risks, "o-", label="error on the scored rows")
axes.axhline(history.objective[-1], color="grey", linestyle="--", label="trained on the bound")
axes.set(xlabel="lam", ylabel="error rate", ylim=(0, None))
axes.legend()

# %% [markdown]
# The measured error keeps falling with lam, but the bound turns back up once the KL costs more than
# the fit gains. Training on the bound finds the bottom of that curve in one run.
#
# Looking at the curve costs nothing, because the kl bound holds for all posteriors at once. Trying
# several priors or splits is different: to keep the best of G, pass `candidates=G` below.
#
# ## Certify
#
# So far every number is a float32 estimate. `certify` recomputes the risk and the KL from the
# posterior alone and rounds each step upwards. It takes the whole table, and leaves out the rows
# named in `prior_data`.

# %%
certificate = pb.certify(
    risk, posterior, prior, X, y, delta=0.05, prior_data=prior_rows, theorem="seeger"
)
print(certificate)
