"""From a table to the vectors that a linear model sees. Each row is mapped by itself.

Whatever here is built from data is handed the prior's rows, and never any other.
"""
