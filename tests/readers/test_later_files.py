"""Files read for a model that exists, files of predictions, and the CSV that is written."""

import csv
import dataclasses
import datetime
import io
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from readers.cells import columns, rows, stored

import pacbayes_jax as pb
from pacbayes_jax import InputError
from pacbayes_jax.cli._reading import reading_options
from pacbayes_jax.readers import Hints, Roles, Source, csv_bytes, read_answers
from pacbayes_jax.tables._reading import Layout

FITTED = """id;size;zip;city;day;y
1;1.234,5;007;Paris;31/01/2024;Yes
2;2;007;Paris;01/02/2024;No
3;3;120;Rome;02/02/2024;No
"""
ROW = {"size": 1234.0, "zip": "120", "city": "Paris", "day": datetime.datetime(2024, 4, 3)}


@pytest.fixture(scope="module")
def source(read):
    return read(FITTED, ignore=["id"]).source


def of_model(names=("a", "b"), categorical=("b",), named=True, dates=(), labels=None):
    layout = Layout(tuple(names), tuple(categorical), named, tuple(dates))
    return Source(columns=layout.names, named=named, labels=labels, exact_text=True, layout=layout)


@pytest.mark.parametrize(
    "content",
    [
        "DAY;extra;City;zip;size\n03/04/2024;?;PARIS;120;1.234\n",
        "id;size;zip;city;day;y\n;1.234;120.0;paris;03/04/2024;\n",
        "9;1.234;120;Paris;03/04/2024;No\n",
        "9;1.234;120;Paris;03/04/2024;\n",
        "9;1.234;120;Paris;03/04/2024\n",
        "1234,120,Paris,2024-04-03\n",
    ],
)
def test_one_row_is_read_as_the_fitted_file_was(content, source, read_later):
    data = read_later(content, source, labelled=False)
    assert (rows(data.X), data.y) == ([ROW], None)


def test_labels_take_the_fitted_spelling(source, read_later):
    lines = "".join(f"1,007,Rome,2024-01-01,{label}\n" for label in ("YES", "No.", "maybe"))
    data = read_later("Test rows\n" + lines, source)
    assert data.y.tolist() == ["Yes", "No", "maybe"]
    assert "The final dot was dropped from the labels 'No.'." in data.notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("size,zip,day,y\n1,1,2024-01-01,No\n", "no column 'city', which the model needs"),
        ("size,zip,city,day\n1,1,a,2024-01-01\n", "no column 'y'"),
        ("size,zip,city,day,y\nbig,1,a,2024-01-01,No\n", "'size' should hold numbers"),
        ("size,zip,city,day,y\n1,1,a,45300,No\n", "'day' should hold dates"),
        ("1,2,3\n", "3 columns, and matching by position needs 5 or 6"),
    ],
)
def test_mismatches(content, message, source, read_later):
    with pytest.raises(InputError, match=message):
        read_later(content, source)


def test_a_few_rows_of_words_keep_their_first(read, read_later):
    fitted = read("red,big,a\nblue,small,b\n" * 6).source
    assert len(read_later("red,big\n" + "blue,small\n" * 9, fitted, labelled=False).X) == 10


def test_a_cell_is_not_taken_for_an_unnamed_column(read, read_later):
    content = ",y\n" + "column 1,1\nb,0\n" * 3
    assert len(read_later(content, read(content).source).y) == 6


def test_a_blank_last_column_keeps_its_place(read, read_later):
    data = read_later("1,\n2,\n", read("1,5,a\n4,3,b\n").source, labelled=False)
    assert columns(data.X) == {"1": [1, 2], "2": [None, None]}


def test_groups_are_read_again_but_not_for_predicting(read, read_later):
    content = "1,p,5,a\n4,P,3,b\n7,p,3,b\n"
    first = read(content, groups="2")
    assert read_later(content, first.source).groups.tolist() == first.groups.tolist() == ["p"] * 3
    assert rows(read_later("1,5\n", first.source, labelled=False).X) == [{"1": 1, "3": 5}]


@pytest.mark.parametrize(
    ("labels", "cells", "y"),
    [
        ([False, True], ["TRUE", "0"], [True, False]),
        ([0.0, 1.0], ["1", "0"], [1.0, 0.0]),
        ([2, 4], ["2.0", "4"], [2, 4]),
        (["1", "a", "A"], ["1", "A"], ["1", "A"]),
        (["NA", "?"], ["NA", "?"], ["NA", "?"]),
    ],
)
def test_a_model_from_python_keeps_its_labels(labels, cells, y, read_later):
    source = of_model(labels=labels, dates=["a"])
    data = read_later("b,y,a\nRed,{},2024-01-01\nred,{},\n".format(*cells), source)
    assert (data.y.tolist(), type(data.y.tolist()[0])) == (y, type(y[0]))
    assert columns(data.X) == {"a": [datetime.datetime(2024, 1, 1), None], "b": ["Red", "red"]}


@pytest.mark.parametrize(
    ("dates", "cell", "kind"), [(["a"], "45300", "dates"), ([], "2024-01-01", "numbers")]
)
def test_a_model_from_python_keeps_dates_and_numbers_apart(dates, cell, kind, read_later):
    with pytest.raises(InputError, match=f"'a' should hold {kind}"):
        read_later(f"a,b\n{cell},x\n", of_model(dates=dates), labelled=False)


@pytest.mark.parametrize("spacer", ["", " \n"])  # a line of spaces takes the slower parser
def test_a_blank_row_keeps_its_place_when_predicting(spacer, read_later):
    content = f"a,b,y\n,,\n1,x,0\n{spacer}a,b,y\n,,\n,,\n2,x,1\n,,\n"
    data = read_later(content, of_model(), labelled=False)
    assert columns(data.X)["a"] == [None, 1, None, None, 2]
    assert "Rows with nothing in any cell were skipped: 1." in data.notes
    data = read_later(content, of_model())
    assert columns(data.X)["a"] == [1, 2]
    assert "Rows with nothing in any cell were skipped: 4." in data.notes


def test_a_model_of_an_array_goes_by_position(read_later):
    source = of_model(names=["0", "1"], categorical=[], named=False)
    assert read_later("p,q,r\n1,2,3\n", source).y.tolist() == [3]
    assert rows(read_later("p,q,r\n1,2,3\n", source, target="p").X) == [{"0": 2, "1": 3}]


def test_an_unknown_target_is_not_guessed_among_several(read_later):
    with pytest.raises(InputError, match="Any of 'id', 'y' could be the target"):
        read_later("id,a,b,y\n1,2,x,3\n", of_model())


def test_the_stored_form(source):
    assert source.to_dict() == {
        "target": "y",
        "columns": ["id", "size", "zip", "city", "day", "y"],
        "ignored": ["id"],
        "named": True,
        "labels": ["No", "Yes"],
    }
    assert stored(source) == source
    assert source.reading.spellings == {"zip": ("007",), "city": ("Paris",)}


def test_format_1_stored_how_its_text_was_read(source, read_later):
    record = source.to_dict() | {"text": {"zip": [], "city": ["Paris", "AA"]}, "dates": ["day"]}
    record |= {"decimal": ",", "date_order": "dmy"}
    old = Source.from_dict(record, dataclasses.replace(source.layout, reading=None), format_1=True)
    content = "size;zip;city;day\n1.234;120;PARIS;03/04/2024\n1.234;120;aa;03/04/2024\n"
    assert rows(read_later(content, old, labelled=False).X) == [ROW, ROW | {"city": "AA"}]


@pytest.mark.parametrize(
    "record", [[], None, {"columns": "a"}, {"image": [10**6] * 2}, {"other": 1}, {"labels": [[1]]}]
)
def test_a_damaged_stored_form(record, source):
    with pytest.raises(InputError, match="damaged"):
        Source.from_dict(record and source.to_dict() | record, source.layout)


def test_predictions_are_typed_and_spelt_as_the_target(save):
    def audit(content, **roles):
        X = read_answers(save(content), Hints(), Roles(target="y", prediction="p", **roles))[0].X
        return X | {name: X[name].rows() for name in ("y", "predictions")}

    data = audit("y,p,s\nYes,yes,1\nNo,maybe,0.25\n", score="s")
    assert data["predictions"].tolist() == ["Yes", "maybe"]
    assert data["scores"].tolist() == [1, 0.25]
    data = audit("y,p\n1,1.5\n2,2\n")
    assert (data["y"].dtype, data["predictions"].dtype, "scores" in data) == (float, float, False)
    with pytest.raises(InputError, match="'p' needs a value in each row, but row 2"):
        audit("y,p\n1,1\n2,\n")
    with pytest.raises(InputError, match="No prediction is one of the classes"):
        pb.audit_predictions(**audit("y,p,s\nYes,1,1\nNo,0,1\n"))


def written(cell):
    return list(csv.reader(io.StringIO(csv_bytes({"=a": [cell]}).decode(), newline="")))


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\tx", "\rx", " =1", "-2-3"])
def test_formulas_stay_text(cell):
    assert written(cell) == [["'=a"], [f"'{cell}"]]


@pytest.mark.parametrize("cell", [-1, -3.5, "-1e-07", "+1", "+", "-", "<=50K", "<script>", ""])
def test_numbers_and_plain_labels_are_unchanged(cell):
    assert written(cell)[1] == [str(cell)]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_any_text_stays_one_cell(cell):
    assert written(cell)[1:] in ([[cell]], [[f"'{cell}"]])


def test_the_flags_become_hints():
    @click.command()
    @reading_options
    @click.option("--other")
    def command(other, hints):
        return other, hints

    def run(line):
        return CliRunner().invoke(command, line, standalone_mode=False).return_value

    assert run("") == (None, Hints())
    expected = Hints(separator="\t", header=False, numeric=("a",))
    assert run("--separator tab --no-header --numeric a --other 1") == ("1", expected)


def test_the_flags_import_nothing_heavy():
    code = "import sys, pacbayes_jax.cli._reading; print({'numpy', 'pyarrow'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
