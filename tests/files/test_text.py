"""Delimited text as people save it."""

import csv
import gzip
import io
import lzma
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastclf import load, save
from fastclf.batch import train
from fastclf.io import DataError, _text, read, read_batches
from fastclf.io._source import Reading, Wanted
from fastclf.io._streams import Stored


def text_file(content, name="data.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def as_csv(table, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def grouped(table):
    return table.assign(price=[f"{value:,.2f}" for value in table.price])


SAVED = {
    "clean": as_csv,
    "semicolons and decimal commas": lambda t: as_csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: as_csv(t, decimal=","),
    "tabs": lambda t: as_csv(t, sep="\t"),
    "bars": lambda t: as_csv(t, sep="|"),
    "all quoted": lambda t: as_csv(t, quoting=csv.QUOTE_ALL),
    "thousands": lambda t: as_csv(grouped(t)),
    "BOM": lambda t: as_csv(t).encode("utf-8-sig"),
    "UTF-16": lambda t: as_csv(t, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "GBK": lambda t: as_csv(t).encode("gbk"),
    "CRLF": lambda t: as_csv(t, lineterminator="\r\n"),
    "CR": lambda t: as_csv(t, lineterminator="\r"),
    "no last newline": lambda t: as_csv(t).rstrip(),
    "title": lambda t: "Flowers, spring 2020\n\n" + as_csv(t),
    "padded title": lambda t: "Flowers,,,,\nYear,2020,,,\n,,,,\n" + as_csv(t),
    "sep line": lambda t: "sep=;\n" + as_csv(t, sep=";"),
    "empty rows": lambda t: as_csv(t).replace("tulip\n", "tulip\n\n,,,,\n  \n"),
    "spaces": lambda t: as_csv(t).replace(",", " , "),
    "spaces before quotes": lambda t: as_csv(t, quoting=csv.QUOTE_NONNUMERIC).replace(",", ", "),
    "margins": lambda t: "".join(f",{line},\n" for line in as_csv(t).splitlines()),
    "an index": lambda t: as_csv(t, index=True),
}


@pytest.mark.parametrize("piece", [1 << 12, 1 << 23])
@pytest.mark.parametrize("form", SAVED)
def test_the_clean_files_result(table, form, piece, monkeypatch):
    monkeypatch.setattr(_text, "PIECE_BYTES", piece)
    table = table.loc[np.arange(450) % 90].reset_index(drop=True)
    X, y, names = read(text_file(SAVED[form](table)))
    assert X.to_pydict() == table.iloc[:, :-1].to_dict("list")
    assert (y.tolist(), names) == (table.kind.tolist(), [*table.columns[:-1]])


def test_packed_files(table):
    content = as_csv(table).encode()
    packed = {"gz": gzip.compress(content), "xz": lzma.compress(content)}
    packed |= {"zst": pa.compress(content, "zstd", asbytes=True)}
    table.to_csv("data.csv.zip", index=False), table.to_csv("data.csv.bz2", index=False)
    names = [text_file(data, f"data.csv.{ending}") for ending, data in packed.items()]
    for name in [*names, "data.csv.zip", "data.csv.bz2"]:
        assert read(name).y.tolist() == table.kind.tolist()
    with pytest.raises(DataError, match=r"cut\.csv\.gz"):
        read(text_file(packed["gz"][:-30], "cut.csv.gz"))


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("1,2,a\n3,4,b\n", None, 2),
        ("1.5  2 a\n 3   4.5 b\n", None, 2),
        ("?,,a\n3,4,b\n5,6,b\n", None, 3),
        ("0,1,2\n.5,.25,1\n.1,.2,0\n", ["0", "1"], 2),
        ("x,2019,y\n1,5,a\n2,6,b\n", ["x", "2019"], 2),
        ("hue,kind\n" + "red,a\nblue,b\n" * 3, ["hue"], 6),
        ("red,a\nblue,b\n" * 3, None, 6),
    ],
)
def test_headers(content, names, rows):
    found = read(text_file(content))
    assert (found.feature_names, len(found.y)) == (names, rows)


@pytest.mark.parametrize(
    ("content", "message", "option"),
    [
        ("id,2019,2020,2021\n1,5,6,0\n2,7,8,1\n", "line 1.*--no-header", {"header": True}),
        ("a;y\n1,234;p\n5,678;q\n", "line 2.*1,234.*--decimal", {"decimal": ","}),
        ("Title\n1,2,p\n3,4,q\n", "line 1.*--skip-rows", {"skip_rows": 1}),
        ('t,y\n"5 inch,p\nnail,q\n', "line 2.*--quote none", {"quote": "none"}),
        ("1 1:2\n-1 2:3\n", "--format libsvm", {"format": "libsvm"}),
        ("a,y\n1.5,p\nx,q\n", "line 3: column 'a'.*'x'", {"categorical": "a"}),
    ],
)
def test_an_ambiguous_file_names_its_option(content, message, option):
    with pytest.raises(DataError, match=message):
        read(text_file(content))
    assert len(read("data.csv", **option).y) == 2


@pytest.mark.parametrize("where", [3, 150_000])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (b"1,12kg,p", "column 'b' holds numbers, but here it has '12kg'"),
        (b"1,inf,p", "column 'b' is infinite"),
        (b"1,2", "2 cells, where 3"),
        (b"1,2,p,4", "4 cells, where 3"),
        (b"1,2,\xff\xfe", "this is not UTF-8"),
    ],
)
def test_a_bad_row_names_its_line(where, bad, message):
    lines = [b"a,b,y", b'0,0,"two\nlines"', b"", *(b"%d,%d,p" % (n, n) for n in range(150_000))]
    lines.insert(where, bad)
    with pytest.raises(DataError, match=re.escape(f"data.csv, line {where + 2}: {message}")):
        read(text_file(b"\n".join(lines)), encoding="utf-8")


def test_codes_labels_and_gaps_stay_as_written():
    rows = zip(
        ["07", "X1", "7"] * 4, ["?", "NA", "", "2.5"] * 3, ["1", "01", "NA"] * 4, strict=True
    )
    X, y, _ = read(text_file("code,size,y\n" + "\n".join(map(",".join, rows))))
    assert X["code"].to_pylist()[:3] == ["07", "X1", "7"]
    assert_array_equal(X["size"].to_numpy()[:4], [np.nan, np.nan, np.nan, 2.5])
    assert y[:3].tolist() == ["1", "01", "NA"]


def test_batches_keep_their_kinds(monkeypatch):
    monkeypatch.setattr(_text, "PIECE_BYTES", 1)
    parts = [*read_batches(text_file("a,y\n" + "X,p\n" * 3000 + "7,p\n" * 2000))]
    assert len(parts) > 2
    assert parts[-1].X["a"][-1].as_py() == "7"


def test_the_messages_with_stray_quotes(data_file):
    assert len(read(data_file("SMSSpamCollection"), label=0, text=1).y) == 5574


@pytest.mark.vectors
def test_numbers_are_the_nearest_floats():
    rng = np.random.default_rng(0)
    values = rng.normal(size=5000) * 10.0 ** rng.integers(-30, 30, 5000)
    plain = [form % value for form in ("%r", "%.18e", "%.3g") for value in values.tolist()]
    hard = ["9007199254740993", "9007199254740993.0", "1e-320", "1" * 30, "-0.0", "1.7e308"]
    for cells in (plain[:5000], plain[5000:], *([cell] for cell in hard)):
        X = read(text_file("a,y\n" + ",p\n".join([*cells, ""]))).X
        assert X[:, 0].tobytes() == np.array([*map(float, cells)]).tobytes()


PIECES = [*'0019.,-+e "?x\r\n', '""', "NA", "nan", "é", "\t", ",", ",", "1.5", "\0"]


@pytest.mark.vectors
@settings(max_examples=1500)
@given(
    st.lists(
        st.lists(st.lists(st.sampled_from(PIECES), max_size=3), min_size=3, max_size=3), max_size=2
    )
)
def test_the_shortcut_reads_what_arrow_reads(rows):
    content = "".join(",".join(map("".join, row)) + "\n" for row in rows).encode()
    outcomes, wanted = [], Wanted([1], [0, 1, 2])
    with _text.TextSource("data", Reading(sep=",", encoding="utf-8"), None) as source:
        source.open(Stored(Path(text_file("a,b,c\nx,1.5,y\n"))))
        for source._has_shortcut in (True, False):
            source._unread = io.BytesIO(b"a,b,c\nx,1.5,y\n" + content)
            try:
                (batch,) = (piece() for piece in source.pieces(wanted))
                outcomes.append(
                    (repr(batch.numbers), [c.to_pylist() for c in batch.cells.values()])
                )
            except DataError as error:
                outcomes.append(str(error))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_times_are_the_same_numbers_in_any_format(zone):
    times = pd.DataFrame({"at": pd.date_range("2020-02-28", periods=4, tz=zone), "y": [*"abab"]})
    times.loc[1, "at"] = None
    times.to_csv("t.csv", index=False), times.to_parquet("t.parquet")
    assert_array_equal(read("t.csv").X, read("t.parquet").X)


SOUP = [
    *PIECES,
    *"\n\n;:{}'%#",
    " 1:2",
    "@data\n",
    "@attribute a real\n",
    "@relation r\n",
    "1,2,a\n",
]


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=400)
@given(st.lists(st.sampled_from(SOUP), max_size=25), st.sampled_from(["csv", "libsvm", "arff"]))
def test_any_text_is_read_or_refused(pieces, form):
    content = "@relation r\n@attribute a real\n@attribute b {x,1}\n@data\n" * (form == "arff")
    try:
        X, y, _ = read(text_file(content + "".join(pieces)), format=form, encoding="utf-8")
    except DataError as error:
        # A library's own complaint would mean that no check of ours has named the cause.
        assert "cannot be read as" not in str(error)  # noqa: PT017
    else:
        assert X.shape[0] == len(y) > 0


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("soon", "times without a zone, but here it has 'soon'"),
        ("2023-02-30", "times without a zone, but here it has '2023-02-30'"),
        ("2023-02-03T10:00Z", "times without a zone"),
        ("20230203", "times without a zone"),
    ],
)
def test_a_bad_date_names_its_own_line(bad, message):
    rows = [f"2023-01-{day:02},p" for day in range(1, 30)]
    rows[20] = f"{bad},p"
    with pytest.raises(DataError, match=f"line 22: column 'at' holds {message}"):
        read(text_file("\n".join(["at,y", *rows])))


@pytest.mark.parametrize("stream", [False, True])
def test_dates_and_a_spreadsheets_days_do_not_pass_for_each_other(stream):
    dates = pd.date_range("2024-03-01", periods=40)
    forms = {
        "dates": dates,
        "days": 45352 + np.arange(40),
        "seconds": dates.map(pd.Timestamp.timestamp),
    }
    labels = ["early"] * 20 + ["late"] * 20
    for name, column in forms.items():
        pd.DataFrame({"n": 1.5, "at": column, "y": labels}).to_csv(f"{name}.csv", index=False)
        save(train("gaussian-nb", f"{name}.csv", stream=stream), f"{name}.npz")
    for trained, asked in [("dates", "seconds"), ("seconds", "dates"), ("days", "days")]:
        assert load(f"{trained}.npz").predict(f"{asked}.csv").tolist() == labels
    with pytest.raises(DataError, match=r"line 2: column 'at' held dates .* number 45352\."):
        load("dates.npz").predict("days.csv")
    with pytest.raises(DataError, match="'at' holds dates, but in training it held numbers"):
        load("days.npz").predict("dates.csv")


def test_each_piece_of_a_date_column_is_checked_and_early_seconds_pass():
    dates = pd.date_range("1969-12-20", periods=40)
    labels = ["early"] * 20 + ["late"] * 20
    model = train("gaussian-nb", pd.DataFrame({"at": dates, "y": labels}))
    assert model.predict(pd.DataFrame({"at": dates.map(pd.Timestamp.timestamp)})).tolist() == labels
    with pytest.raises(DataError, match="number 19700105"):
        model.predict(pa.table({"at": pa.chunked_array([["1970-01-05"], ["19700105"]])}))


def test_joined_files_are_told_by_their_second_header(table):
    with pytest.raises(DataError, match="line 92: this repeats the header"):
        read(text_file(as_csv(table) * 2))
    with pytest.warns(UserWarning, match="line 92: this repeats the header"):
        found = read(text_file(as_csv(table[["颜色", "kind"]]) * 2))
    assert found.feature_names == ["颜色"]


@pytest.mark.filterwarnings("error")  # pytest warns of a traceback that Arrow prints
def test_an_uneven_row_that_is_not_utf8():
    with pytest.raises(DataError, match="line 4: this is not UTF-8"):
        read(text_file(b"a,y\n1,p\n2,q\n\xff\n"), encoding="utf-8")
