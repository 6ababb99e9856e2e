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
# # Evidence and bounds in linear regression
#
# The two experiments of Germain, Bach, Lacoste and Lacoste-Julien, *PAC-Bayesian Theory Meets
# Bayesian Inference* (2016). For the negative log-likelihood, the Gibbs posterior at lam = n is
# Bayes' posterior, and the negative log evidence is n times its risk plus its KL.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np

import pacbayes_jax as pb

SMALL = os.environ.get("PACBAYES_SMALL") == "1"

# %% [markdown]
# ## Selecting a model
#
# Fifteen noisy points of a sine are fitted by polynomials of degree 1 to 7.

# %%
rng = np.random.RandomState(42)
x = rng.rand(15, 1) * 2 * np.pi
y = np.sin(x[:, 0]) + rng.normal(0, 0.25, 15)

degrees = np.arange(1, 8)
powers = [np.arange(degree + 1) for degree in degrees]
models = [pb.gibbs.linear_regression(x**p, y, sigma=0.25, sigma_prior=200**0.5) for p in powers]
evidences, risks, kls = np.array([(m.neg_log_evidence, m.risk, m.kl) for m in models]).T
average = pb.gibbs.model_average(models)
for row in zip(degrees, evidences, kls, np.asarray(average.weights), strict=True):
    print("degree {}:  -ln Z {:.4f}   KL {:.4f}   weight {:.4f}".format(*row))

figure, (left, right) = plt.subplots(
    1, 2, num="evidence-selection", layout="constrained", figsize=(9, 3.8)
)
grid = np.linspace(0, 2 * np.pi, 200)[:, None]
for degree in (1, 3, 7):
    curve = grid ** powers[degree - 1] @ np.asarray(models[degree - 1].posterior.mean)
    left.plot(grid, curve, label=f"degree {degree}")
left.plot(grid, np.sin(grid), "k:", label="sin x")
left.plot(x, y, "k.")
left.set(xlabel="x", ylabel="posterior mean", ylim=(-2, 2))
left.legend()
right.plot(degrees, evidences, "ko-", label="-ln Z")
right.plot(degrees, 15 * risks, ".--", color="C3", label="n times the risk")
right.plot(degrees, kls, ".--", color="C4", label="KL")
right.set(xlabel="degree", ylabel="nats", ylim=(0, None))
right.legend()

# %% [markdown]
# The fit stops improving at degree 3 and the KL keeps growing, so degree 3 wins.
#
# ## Bounds against n
#
# Twenty Gaussian features, and a true weight vector of norm 1/2. **The authors' curves are not
# guarantees.** Three of them assume a loss in [1, 4], and a Gaussian negative log-likelihood has no
# upper limit. The sub-gamma curve needs every predictor to be sub-gamma, and this model is so only
# on average. A clipped loss gives a real certificate for the same posterior.

# %%
d, delta, a, b = 20, 0.05, 1, 4
sizes = 10 ** np.arange(1, 5 if SMALL else 7)
rng = np.random.default_rng(0)
features = rng.normal(size=(sizes[-1], d))
targets = features @ np.full(d, 0.5 / d**0.5) + rng.normal(0, 1 / 3, sizes[-1])

fits, certificates = [], []
for n in sizes:
    rows = features[:n], targets[:n]
    fits.append(pb.gibbs.linear_regression(*rows, sigma=2**0.5, sigma_prior=0.1))
    clipped = pb.losses.squared(clip=1.0)
    certificates.append(
        pb.gibbs.certify_regression(fits[-1], *rows, loss=clipped, prior_data="none")
    )
neg_log_z, risk, kl = np.array([(fit.neg_log_evidence, fit.risk, fit.kl) for fit in fits]).T


def alquier(lam):
    # The authors' constant. Hoeffding's lemma allows 8 in place of 2.
    return pb.bounds.alquier(risk, kl, delta=delta, lam=lam, psi=(lam * (b - a)) ** 2 / (2 * sizes))


curves = {
    "Alquier, lam = n": alquier(1.0 * sizes),
    "Alquier, lam = √n": alquier(sizes**0.5),
    "Catoni": pb.bounds.evidence_bounded(-neg_log_z, n=sizes, delta=delta, a=a, b=b),
    "sub-gamma": pb.bounds.evidence_sub_gamma(
        -neg_log_z, n=sizes, delta=delta, s2=0.280278, c=0.005
    ),
}
print(f"At n = {sizes[-1]:,} the risk is {risk[-1]:.4f}.")
print({name: round(float(curve[-1]), 4) for name, curve in curves.items()})

figure, (left, right) = plt.subplots(
    1, 2, num="evidence-bounds", layout="constrained", figsize=(9, 3.8)
)
for name, curve in curves.items():
    left.semilogx(sizes, curve, "--", label=name)
left.semilogx(sizes, risk, "k", label="empirical risk")
left.set(title="Not guarantees: their hypotheses fail", ylabel="negative log-likelihood")
right.semilogx(sizes, [each.bound for each in certificates], "o-", label="certified, at 95%")
right.semilogx(sizes, [each.empirical_risk for each in certificates], "k", label="empirical risk")
right.set(title="Guarantees", ylabel="squared error, clipped at 1", ylim=(0, None))
for axes in (left, right):
    axes.set_xlabel("rows, n")
    axes.legend()
