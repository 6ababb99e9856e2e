"""What a cell means, and what is refused as ambiguous."""

import datetime

import pytest
from readers.cells import columns, rows

from pacbayes_jax import InputError

CASED = (
    ["AA", "Aa", "aa"],
    ["AABB", "Aabb", "aabb"],
    ["mW", "MW", "a", "A"],
    ["DCe", "DcE", "dce"],
)


def with_input(cells, separator="\t"):
    return f"x{separator}y\n" + "".join(f"{c}{separator}{i % 2}\n" for i, c in enumerate(cells))


def with_target(cells):
    return "x\ty\n" + "".join(f"{i}\t{cell}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1e3", "+2", ".5", "-", "NA", "none"], [1000, 2, 0.5, None, None, None]),
        (["(1.5)", "2-", "\u22123", "\uff14"], [-1.5, -2, -3, 4]),
        (["12%", "0.7 %"], [0.12, 0.007]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1,23,456.5", "1'000"], [123456.5, 1000]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["TRUE", "false", ""], [1, 0, None]),
        (["007", "7", "010"], ["007", "7", "010"]),
        (["FR", "NA", "DE", "n/a"], ["FR", "NA", "DE", None]),
        (["red", "NA", "None"], ["red", None, "None"]),
        (["red", "Red", "red ", "RED."], ["red"] * 4),
        (["no", "No", "no", "New York, NY", "NEW YORK, NY"], ["no"] * 3 + ["NEW YORK, NY"] * 2),
        *((cells, cells) for cells in CASED),
        (["0", "1", "2"] * 4 + ["3+"], ["0", "1", "2"] * 4 + ["3+"]),
        (["10-14", "5-9"], ["10-14", "5-9"]),
        (["?", ""], [None, None]),
        (["01.02.2024 9:05"], [datetime.datetime(2024, 2, 1, 9, 5)]),
        (["Sept 3, 2024 12:30 AM"], [datetime.datetime(2024, 9, 3, 0, 30)]),
        (["2024-01-01T23:00:00.5-0200"], [datetime.datetime(2024, 1, 2, 1, 0, 0, 500000)]),
    ],
)
def test_inputs(cells, values, read):
    assert columns(read(with_input(cells)).X)["x"] == values


@pytest.mark.parametrize(
    ("content", "flag", "options", "first"),
    [
        (with_input(["1,234", "5"]), "--decimal", {"decimal": "."}, 1234),
        (with_input(["1,234", "5"]), "--decimal", {"decimal": ","}, 1.234),
        (with_input(["1.234", "5"], ";"), "--decimal", {"decimal": ","}, 1234),
        (with_input(["1/2/2024"]), "--date-order", {"date_order": "mdy"}, "2024-01-02"),
        (with_input(["1/2/2024"]), "--date-order", {"date_order": "dmy"}, "2024-02-01"),
        (with_input(["1.5", "2,5"]), "--categorical", {"categorical": ["x"]}, "1.5"),
        (with_input([*range(20), "2O"]), "row 21 is '2O'", {"categorical": ["x"]}, "0"),
        (with_input([f"{i} kg" for i in range(20)]), "a unit", {"categorical": ["1"]}, "0 kg"),
        ("a,b\nc,d\ne,f\n", "--header", {"header": True}, "c"),
        ("a,b\nc,d\ne,f\n", "--no-header", {"header": False}, "a"),
        ("9,5,class\n" + "1,2,a\n" * 9, "--header", {"header": True}, 1),
        ("x:y\n1:a\n", "--separator", {"separator": ":"}, 1),
        ("9,8\n1,2,3\n4,5,6\n", "--skip-rows", {"skip_rows": 1}, 1),
        (
            "x,y\nЁЃ,1\nz,0".encode("cp1251"),
            "--encoding",
            {"encoding": "cp1251", "header": True},
            "ЁЃ",
        ),
    ],
)
def test_a_doubt_names_the_flag_that_settles_it(content, flag, options, first, read):
    with pytest.raises(InputError, match=flag):
        read(content)
    value, *_ = rows(read(content, **options).X)[0].values()
    assert (str(value.date()) if isinstance(value, datetime.datetime) else value) == first


def test_one_column_settles_another(read):
    data = read("a;b;c;d;y\n1.234;0,5;1/2/2024;13/2/2024;1\n5;1;1/3/2024;1/2/2024;0\n")
    assert columns(data.X)["a"] == [1234, 5]
    assert columns(data.X)["c"][0] == datetime.datetime(2024, 2, 1)


def test_flags_override_a_guess(read):
    assert columns(read(with_input(["007", "10"]), numeric=("x",)).X)["x"] == [7, 10]
    assert columns(read(with_input(["a", "A", "?"]), exact_text=True).X)["x"] == ["a", "A", "?"]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["+1", "-1", "1.0"], [1, -1, 1]),
        (["1,5", "2"], [1.5, 2.0]),
        (["+", "-"], ["+", "-"]),
        (["01", "1"], ["01", "1"]),
        (["Yes", "yes ", "yes", "no", "no."], ["yes", "yes", "yes", "no", "no"]),
        (["NA", "EU", "None", "AS"], ["NA", "EU", "None", "AS"]),
        ([str(2**53), str(2**53 + 1)] * 2, [str(2**53), str(2**53 + 1)] * 2),
    ],
)
def test_targets(cells, labels, read):
    y = read(with_target(cells)).y.tolist()
    assert (y, type(y[0])) == (labels, type(labels[0]))


def test_labels_that_are_one_number(read):
    content = with_target(["1.1", "1.10", "1.2"] * 2)
    with pytest.raises(InputError, match="--numeric 'y' or --categorical 'y'"):
        read(content)
    assert read(content, categorical=["y"]).y[:2].tolist() == ["1.1", "1.10"]
    assert read(content, numeric=("y",)).y[:2].tolist() == [1.1, 1.1]


def test_an_alphabet_in_both_cases_is_not_merged(read):
    content = with_target("abcdefghijkABCDEFGHIJK")
    assert len(set(read(content).y)) == 22
    assert "were kept apart: 'A', 'B'" in read(content).notes[-1]
    assert len(set(read(content, exact_text=True).y)) == 22


@pytest.mark.parametrize("cells", [["a", ""], ["1", "?"], ["YES", "NA", "NO"], ["1.5", "nan"]])
def test_a_missing_target_names_its_row(cells, read):
    with pytest.raises(InputError, match="'y' needs a value in each row, but row 2 is"):
        read(with_target(cells))


@pytest.mark.parametrize("first", [",,,a", "?,?,?,a", "1,2,3,a", "0,1,2,a"])
def test_no_first_row_is_lost(first, read):
    assert len(read(f"{first}\n" + "5,4,6,a\n7,1,2,b\n" * 6).y) == 13


@pytest.mark.parametrize("header", ["0,1,2,3", "id,2019,2020,y", "4.5,5,6,7,8,9,y"])
def test_numbers_as_names(header, read):
    more = "1," * (header.count(",") - 3)
    data = read(f"{header}\n" + f"{more}5,4,3,1\n{more}7,1,2,0\n" * 6)
    assert (len(data.y), data.source.columns) == (12, tuple(header.split(",")))


def test_roles(read):
    content = ",id,Who,x,y\n0,1,9007199254740993,5,a\n1,2,9007199254740992,6,b\n"
    data = read(content, target="4", ignore=["ID"], groups="who")
    assert (data.source.inputs, data.y.tolist()) == (("y",), [5, 6])
    assert data.groups.tolist() == ["9007199254740993", "9007199254740992"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "z"}, "no column 'z'. Give one of 'x', 'y'"),
        ({"target": "3"}, "a position from 1 to 2"),
        ({"ignore": ["y"]}, "--ignore names the target"),
        ({"groups": "y"}, "--groups names the target"),
        ({"ignore": ["x"]}, "No column is left"),
        ({"encoding": "klingon"}, "is unknown"),
        ({"separator": "ab"}, "one character"),
        ({"decimal": ","}, "row 1 is '1.5', which is no number"),
    ],
)
def test_bad_options(options, message, read):
    with pytest.raises(InputError, match=message):
        read("x,y\n1.5,a\n2,b\n", **options)
