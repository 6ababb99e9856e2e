"""A certificate for people: one self-contained HTML page, or its plots as one picture."""

from ._report import render, report
