"""A route is a predictor together with every constant of its proof.

`fitting` builds routes, and they prove their own claims from the rows. So `fit` and `verify` run
the same proof, and neither takes a risk or a divergence from the search.
"""
