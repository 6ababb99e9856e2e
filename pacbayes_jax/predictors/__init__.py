"""Predictors: each answers for rows, and bounds its own loss on them, whatever the route."""
