"""Adjusts what mkdocstrings reads from the source."""

import re
from typing import Any

import griffe


class Formulas(griffe.Extension):
    """Shows a theorem as it is called: `@formula` supplies its first argument."""

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        if any(mark.callable_path.endswith(".formula") for mark in func.decorators):
            del func.parameters[0]
            for parameter in func.parameters:
                parameter.annotation = None
            func.returns = "Array"


class Doctests(griffe.Extension):
    """Shows a doctest as code. Markdown would take it for a quotation."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(
                r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", obj.docstring.value, flags=re.M
            )


class Results(griffe.Extension):
    """Hides a constructor that takes private fields: such an object only comes from a function."""

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        if "__init__" in cls.members and any(p.name.startswith("_") for p in cls.parameters):
            del cls.members["__init__"]
