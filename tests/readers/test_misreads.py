"""Files whose right reading is easy to miss."""

import datetime
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from readers.cells import columns, rows, stored

from pacbayes_jax import InputError
from pacbayes_jax.readers import Hints, Roles, csv_bytes, read_answers
from pacbayes_jax.tables._table import as_table, as_table_like

LINES = ["x,town,y", *(f"{i},{'ab'[i % 2]},{['no', 'yes'][i % 3 == 0]}" for i in range(8))]


def with_line(place, line):
    return "\n".join([*LINES[:place], line, *LINES[place:]])


def arff(kind, lines):
    return f"@relation r\n@attribute a {kind}\n@attribute y {{p,P,NA}}\n@data\n" + "\n".join(lines)


@pytest.mark.parametrize(
    "content",
    [
        *(with_line(1, line) for line in ("-,,", "---,---,---", "----+----", "==========")),
        *(with_line(5, line) for line in (";;;", ".,.,.", "-,-,-", ",*,", ",,,,,;")),
        with_line(9, ";;\n" * 30),
        *("\n".join(line + end for line in LINES) for end in (";;;", ",.", ",;", "\t\t")),
        "\n".join(line.replace(",", ";") + ",," for line in LINES),
        "\n".join(f"*,{line}" for line in LINES),
        "\n".join(f"|{line}|" for line in with_line(1, "--:,:--,---").split()).replace(",", "|"),
    ],
)
def test_stray_punctuation_is_empty(content, read, read_later):
    clean, first = read("\n".join(LINES)), read(content)
    for data in (first, read_later(content, first.source)):
        assert (columns(data.X), data.y.tolist()) == (columns(clean.X), clean.y.tolist())


def test_only_a_line_of_units_gets_no_answer(read, read_later):
    source = read("\n".join(LINES)).source
    assert len(read_later(with_line(1, "-,,"), source, labelled=False).X) == 8
    assert columns(read_later(with_line(2, "-,,"), source, labelled=False).X)["x"][1] is None


@pytest.mark.parametrize("lines", ["1,a,-\n2,b,+\n3,a,-\n,,-\n", "*,.,-\n.,*,=\n*,*,-\n.,.,=\n"])
def test_symbols_that_are_categories_keep_their_rows(lines, read):
    assert len(read("a,b,y\n" + lines, header=True).y) == 4


def test_one_of_two_columns_with_a_name_can_be_ignored(read, read_later):
    content = "age,age,y\n1,2,a\n3,4,b\n"
    with pytest.raises(InputError, match=r"named 'age', at positions 1 and 2.*--ignore 2"):
        read(content)
    with pytest.raises(InputError, match="Give the position"):
        read(content, ignore=["age"])
    for ignored, ages in (("2", [1, 3]), ("1", [2, 4])):
        first = read(content, ignore=[ignored])
        for data in (first, read_later(content, first.source)):
            assert list(columns(data.X).values()) == [ages]
    with pytest.raises(InputError, match="The model needs that name"):
        read_later(content, read("age,y\n1,a\n3,b\n").source)


def test_a_value_can_be_declared_missing(read, read_later):
    content = "a;b;c;y\n-200,0;-200;void;1\n1,5;red;3;-200,0\n"
    first = read(content.replace(";-200,0", ";2"), missing=("-200", "void"))
    source = stored(first.source)
    for data in (first, read_later(content, source, labelled=False)):
        assert columns(data.X) == {"a": [None, 1.5], "b": [None, "red"], "c": [None, 3]}
    later = as_table_like({"a": -200.0, "b": -200, "c": "void"}, as_table(first.X).layout)
    assert (str(later.numbers.tolist()), later.categories.tolist()) == ("[[nan, nan]]", [[""]])
    with pytest.raises(InputError, match=r"'y' needs a value.*row 2 is '-200,0'.*--missing"):
        read_later(content, source)


def test_columns_that_disagree_each_keep_their_own_mark(read, read_later):
    first = read("a;b;c;d;y\n1,5;1.5;31/01/2024;01/31/2024;p\n")
    source = stored(first.source)
    later = read_later("A;b;c;d\n1.234;2.5;01/02/2024;01/02/2024\n", source, labelled=False)
    a, b, c, d = rows(later.X)[0].values()
    assert (a, b, c.month, d.month) == (1234, 2.5, 2, 1)


def test_int96_times_do_not_wrap(read):
    file, days = io.BytesIO(), [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)]
    pq.write_table(pa.table({"t": days, "y": [0, 1]}), file, use_deprecated_int96_timestamps=True)
    assert columns(read(file.getvalue()).X)["t"] == days


def test_a_qid_between_tabs_is_not_dropped(read):
    with pytest.raises(InputError, match="qid fields"):
        read("1\tqid:1\t1:2\n0\tqid:2\t1:3\n")


def test_arff_values_are_as_declared(read, read_later):
    content = arff("{a,A,b,NA}", ["a,p", "A,P", "a,NA", "NA,p", "B,p", "?,p"])
    first = read(content)
    for data in (first, read_later(content, first.source)):
        table = as_table_like(data.X, as_table(first.X).layout)
        assert table.categories[:, 0].tolist() == ["a", "A", "a", "NA", "b", ""]
        assert data.y[:3].tolist() == ["p", "P", "NA"]


@pytest.mark.parametrize(
    ("pattern", "cell", "hour"),
    [
        ("'yyyy-dd-MM'", "2024-01-02", 0),
        ("yy-MM-dd % a note", "24-02-01", 0),
        ("yyyyMMdd", "20240201", 0),
        ("\"d MMM yyyy 'at' h a Z\"", "'1 Feb 2024 at 3 PM +0100'", 14),
        ("", "2024-02-01T09:00:00", 9),
        ("yyyy-MM-dd", "'2024-02-01 09:00'", 9),
    ],
)
def test_arff_dates_follow_their_pattern(pattern, cell, hour, read):
    data = read(arff(f"date {pattern}", [f"{cell},p", "?,P"]))
    assert columns(data.X)["a"] == [datetime.datetime(2024, 2, 1, hour), None]


def test_an_arff_date_that_defies_its_pattern(read):
    with pytest.raises(InputError, match="'yyyy-dd-MM', but row 1 is '2024-01-31'"):
        read(arff("date yyyy-dd-MM", ["2024-01-31,p"]))


@pytest.mark.parametrize(
    "row", ["'b, c'\t'P'", "'b, c' \t P\t% a note", "{0 'b, c', 1 P} % a {note}"]
)
def test_arff_rows_with_tabs_or_comments(row, read):
    data = read(arff("string", [row]))
    assert (columns(data.X)["a"], data.y.tolist()) == (["b, c"], ["P"])


def test_a_guarded_label_is_read_back(save, read, read_later):
    labels = ["+ve", "-ve", "=a", "'b"]
    written = csv_bytes({"x": range(4), "prediction": labels}).decode().split()
    assert written[1] == "0,'+ve"
    content = "".join(f"{row},{y}\n" for row, y in zip(written, ["y", *labels], strict=True))
    X = read_answers(save(content), Hints(), Roles(target="y", prediction="prediction"))[0].X
    assert X["predictions"].rows().tolist() == X["y"].rows().tolist() == labels
    source = read(content, ignore=["prediction"]).source
    assert read_later(content, source, target="prediction").y.tolist() == labels


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-32"])
def test_one_late_accent_settles_the_encoding(encoding, read):
    data = read(("x,y\n" + f"1,{'a' * 99}\n" * 2100 + "2,é\n\x1a").encode(encoding))
    assert data.y[-1] == "é"
    assert ("(--encoding)" in " ".join(data.notes)) == (encoding == "cp1252")


def test_a_control_character_may_be_the_separator(read):
    data = read("x\x1fy\n1\x1fa\n2\x1fb\n", separator="\x1f")
    assert (data.y.tolist(), len(data.notes)) == (["a", "b"], 2)
