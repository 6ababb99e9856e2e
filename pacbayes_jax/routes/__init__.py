"""Routes: why a number holds. A route is a predictor together with every constant of its proof.

`fitting` and `networks` build routes, and each proves its own statement from the rows. So fitting
and `verify` run the same proof, and neither takes a risk or a divergence from the search.
"""
