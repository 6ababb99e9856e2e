"""A table's cells in a form that tests can compare."""

import json

import numpy as np

from pacbayes_jax.readers import Source


def columns(table):
    """Each column as a list of floats, datetimes or text, with None where a cell is missing."""
    layout, found = table.layout, {}
    for name, numbers in zip(layout.numeric, table.numbers.T, strict=True):
        values = [None if np.isnan(number) else number for number in numbers.tolist()]
        if name in layout.dates:
            ticks = [None if value is None else round(value * 1e6) for value in values]
            values = np.array(ticks, "datetime64[us]").tolist()
        found[name] = values
    for name, cells in zip(layout.categorical, table.categories.T, strict=True):
        found[name] = [cell or None for cell in cells]
    return {name: found[name] for name in layout.names}


def rows(table):
    found = columns(table)
    return [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]


def stored(source):
    """The source as it comes back from a model file."""
    return Source.from_dict(json.loads(json.dumps(source.to_dict())), source.layout)
