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
# # A first certificate
#
# One call turns a table into a model with a proved limit on its error rate. The table is the
# Wisconsin diagnostic breast-cancer data (Wolberg, Street and Mangasarian), from scikit-learn.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer

import pacbayes_jax as pb

SMALL = os.environ.get("PACBAYES_SMALL") == "1"

X, y = load_breast_cancer(return_X_y=True)
test_rows, rows = pb.split_rows(X, y, prior_fraction=0.25, seed=0)

model = pb.fit(X[rows], y[rows])
print(model.certificate)

# %% [markdown]
# The guarantee needs no test set. We kept a quarter of the rows back only for comparison. So few
# rows measure the true error roughly, and the measurement can land above a certificate that holds.
#
# ## More rows, a tighter certificate

# %%
sizes = [60, len(rows)] if SMALL else [60, 100, 150, 220, 320, len(rows)]
models = [pb.fit(X[rows[:n]], y[rows[:n]]) for n in sizes[:-1]] + [model]
bounds = [each.certificate.bound for each in models]
errors = np.array([each.risk(X[test_rows], y[test_rows]) for each in models])
margins = 2 * np.sqrt(errors * (1 - errors) / len(test_rows))

figure, axes = plt.subplots(num="first-certificate", layout="constrained", figsize=(6.4, 3.8))
axes.plot(sizes, bounds, "o-", label="certified, at 95%")
axes.plot(sizes, errors, "o-", label=f"measured on {len(test_rows)} other rows")
axes.fill_between(
    sizes, errors - margins, errors + margins, color="C1", alpha=0.15, label="± 2 standard errors"
)
axes.set(xlabel="rows given to fit", ylabel="error rate", ylim=(0, None))
axes.legend()

# %% [markdown]
# Each point holds with probability 95% by itself. To fit several models and keep the one with the
# best certificate, divide `delta` among them.
