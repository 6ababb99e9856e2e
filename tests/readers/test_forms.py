"""One table, saved in every form, gives the same rows."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import sys
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from readers.cells import columns, stored

import pacbayes_jax as pb
from pacbayes_jax.readers import Hints, read_first
from pacbayes_jax.tables._table import as_table

N = 60
rng = np.random.default_rng(0)
income = rng.integers(50_000, 900_000_000, N) / 100
FRAME = pd.DataFrame(
    {
        "age": rng.integers(18, 80, N).astype(float),
        "income": income,
        "city": rng.choice(["Paris", "Zürich", "New York, NY"], N),
        "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, N), "D"),
        "member": rng.random(N) < 0.5,
        "label": np.where(income > 4e6, "sí", "no"),
    }
)
FRAME.loc[3, "age"] = FRAME.loc[5, "city"] = None
X = pa.Table.from_pandas(FRAME.drop(columns="label")).cast(
    pa.schema(
        {
            "age": "f8",
            "income": "f8",
            "city": "string",
            "joined": pa.timestamp("us"),
            "member": "f8",
        }
    )
)


def text(frame=FRAME, **options):
    return frame.to_csv(**{"index": False} | options)


def saved(write, **options):
    file = io.BytesIO()
    write(file, **options)
    return file.getvalue()


def zipped(file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table.csv", text())


def amounts(template, swap=("", ""), **options):
    written = [template.format(value).translate(str.maketrans(*swap)) for value in income]
    return text(FRAME.assign(income=written), **options)


def respelt(change):
    frame = FRAME.copy()
    for name in ("city", "label"):
        frame.loc[10:14, name] = frame.loc[10:14, name].map(change)
    return text(frame)


def arff():
    types = ["real", "numeric", "string", "date 'yyyy-MM-dd'", "integer", "{sí, no}"]
    head = "".join(f"@ATTRIBUTE '{name}' {kind}\n" for name, kind in zip(FRAME, types, strict=True))
    body = text(FRAME.astype({"member": int}), header=False, quotechar="'", na_rep="?")
    return f"% A note\n@relation people\n{head}@data\n{body}%\n"


FORMS = {
    "clean": text,
    "tabs": lambda: text(sep="\t"),
    "semicolons": lambda: text(sep=";"),
    "bars": lambda: text(sep="|"),
    "spaces": lambda: text(sep=" ", na_rep="?").replace(" True", "   True"),
    "space after commas": lambda: text(sep=";", quoting=csv.QUOTE_ALL).replace(";", ", "),
    "space around quotes": lambda: text(sep=";", quoting=csv.QUOTE_ALL).replace(";", " ; "),
    "single quotes": lambda: text(quotechar="'", quoting=csv.QUOTE_NONNUMERIC),
    "sep line": lambda: "sep=;\n" + text(sep=";"),
    "decimal commas": lambda: text(sep=";", decimal=","),
    "decimal commas, no header": lambda: text(sep=";", decimal=",", header=False),
    "thousands commas": lambda: amounts("{:,.2f}"),
    "thousands points": lambda: amounts("{:,.2f}", (",.", ".,"), sep=";"),
    "thousands spaces": lambda: amounts("{:,.2f} €", (",.", "\u202f,"), sep=";"),
    "dollars": lambda: amounts("${:,.2f}"),
    "BOM": lambda: text().encode("utf-8-sig"),
    "UTF-16": lambda: text(sep="\t").encode("utf-16"),
    "UTF-16 with no BOM": lambda: text().encode("utf-16-be"),
    "Windows-1252": lambda: text().encode("cp1252"),
    "CRLF": lambda: text(lineterminator="\r\n"),
    "CR": lambda: text(lineterminator="\r"),
    "no header": lambda: text(header=False),
    "title": lambda: "Members, by city\nSource: the club\n\n" + text(),
    "padded title": lambda: "Members,,,,,\n,,,,,\n" + text(),
    "title, no header": lambda: "Members\n" + text(header=False),
    "comments": lambda: "# a, b\n" + text().replace("no\n", "no\n# checked\n", 1),
    "units": lambda: text().replace("label\n", "label\nyears,EUR,,,,\n"),
    "joined files": lambda: text(FRAME[:30]) + text(FRAME[30:]),
    "empty rows": lambda: text().replace("no\n", "no\n\n,,,,,\n  \n", 3),
    "trailing separators": lambda: text().replace("\n", ",\n"),
    "trailing separators in rows": lambda: text().replace("\n", ",\n").replace("label,", "label"),
    "index": lambda: text(index=True),
    "R's row names": lambda: text(index=True, index_label=False),
    **{f"missing as {na}": lambda na=na: text(na_rep=na) for na in ("NA", "?", "#N/A", "NULL")},
    "day first": lambda: text(date_format="%d/%m/%Y"),
    "month first": lambda: text(date_format="%m/%d/%y"),
    "month names": lambda: text(date_format="%d %b %Y"),
    "offsets": lambda: text(date_format="%Y-%m-%dT05:30:00+05:30"),
    "case": lambda: respelt(str.upper),
    "stray spaces": lambda: respelt(lambda word: f" {word.replace(' ', chr(160))} "),
    "decomposed accents": lambda: respelt(lambda word: unicodedata.normalize("NFD", word)),
    "gzip": lambda: gzip.compress(text().encode()),
    "bzip2": lambda: bz2.compress(text().encode()),
    "xz": lambda: lzma.compress(text().encode()),
    "zip": lambda: saved(zipped),
    "Parquet": lambda: saved(FRAME.to_parquet),
    "Parquet with an index": lambda: saved(FRAME.set_axis(np.arange(N) ** 2).to_parquet),
    "Parquet categories": lambda: saved(FRAME.astype({"city": "category"}).to_parquet),
    "xlsx": lambda: saved(FRAME.to_excel, index=False),
    "xlsx with an index, off the corner": lambda: saved(FRAME.to_excel, startrow=3, startcol=2),
    "ARFF": arff,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(form, read, read_later):
    content = FORMS[form]()
    first = read(content)
    source = stored(first.source)
    assert source == first.source
    for data in (
        first,
        read_later(content, source),
        read_later(text(), source),
        read_later(content, read(text()).source),
    ):
        assert list(columns(data.X).values()) == list(X.to_pydict().values())
        assert data.y.tolist() == FRAME.label.tolist()


def test_forms_give_the_same_bound(read):
    forms = ("clean", "decimal commas, no header", "case", "xlsx", "Parquet", "ARFF")
    datasets = [read(FORMS[form]()) for form in forms]
    bounds = {pb.fit(data.X, data.y, features="linear").certificate.bound for data in datasets}
    assert bounds == {pb.fit(X, FRAME.label, features="linear").certificate.bound}
    assert bounds.pop() < 0.5


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"]())))
    data = read_first(Path("-"), Hints(), target=None)
    assert list(columns(data.X).values()) == list(X.to_pydict().values())
    assert data.notes[0].startswith("Standard input was read as text separated by commas: 60 rows")


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("clean", "The target is 'label', the last column"),
        ("Windows-1252", "Windows-1252"),
        ("title", "'Source: the club'"),
        ("no header", "no header"),
        ("index", "taken for an index"),
        ("decimal commas", "decimal comma"),
        ("month first", "month first"),
        ("case", "were merged"),
        ("comments", "skipped as comments"),
    ],
)
def test_guesses_are_told(form, note, read):
    assert note in " ".join(read(FORMS[form]()).notes)


WORDS = st.text("ab ,;|\t\"'\né#", max_size=6).map(lambda middle: f"w{middle}w")
ROWS = st.lists(
    st.tuples(
        st.none() | st.floats(allow_nan=False, allow_infinity=False),
        WORDS,
        st.datetimes(datetime.datetime(1000, 1, 1)),
        st.integers(-(10**9), 10**9),
    ),
    min_size=1,
    max_size=12,
)


@given(
    ROWS,
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["", "A title\n", "\n  \n"]),
)
def test_any_table_survives_any_dialect(read, rows, separator, decimal, quoting, encoding, above):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=quoting)
    writer.writerow(["x", "word", "when", "y"])
    for x, *rest in [(0.5, "first", datetime.datetime(2020, 1, 1), 0), *rows]:
        writer.writerow(["" if x is None else repr(x).replace(".", decimal), *rest])
    data = read((above + file.getvalue()).encode(encoding), exact_text=True)
    xs, words, times, ys = zip(*rows, strict=True)
    given = as_table({"x": [0.5, *xs], "when": [datetime.datetime(2020, 1, 1), *times]})
    np.testing.assert_array_equal(data.X.numbers, given.numbers)
    assert (tuple(data.X.categories[1:, 0]), tuple(data.y[1:])) == (words, ys)


@given(st.data(), st.sampled_from(["clean", "ARFF", "gzip", "Parquet", "xlsx", "single quotes"]))
def test_damage_is_read_or_refused_but_never_crashes(read, data, form):
    content = FORMS[form]()
    content = content.encode() if isinstance(content, str) else content
    at = int(data.draw(st.floats(0, 1)) * len(content))
    rest = content[at + data.draw(st.sampled_from([0, 1, 10**6])) :]
    try:
        dataset = read(content[:at] + data.draw(st.binary(max_size=3)) + rest)
    except pb.InputError as error:
        message = str(error)
    else:
        message = dataset.notes[0]
        assert len(dataset.X) == len(dataset.y)
    assert "\n" not in message
