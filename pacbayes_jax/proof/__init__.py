"""The proof: float64 NumPy with error budgets, then ball arithmetic, always rounded against us.

It takes nothing from the search but the posterior's leaves, and runs no JAX, whose compiler
rewrites expressions. docs/soundness.md derives each budget.
"""
