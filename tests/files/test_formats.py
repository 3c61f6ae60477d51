"""The formats other than delimited text."""

import contextlib
import gzip
import io
import struct
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.datasets import dump_svmlight_file

from fastclf import batch
from fastclf.io import DataError, _arrays, read

IMAGES = np.random.default_rng(0).integers(256, size=(12, 32, 32, 3), dtype=np.uint8)
ROWS, LABELS = IMAGES.reshape(12, -1), np.arange(12) // 4


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + struct.pack(f">{array.ndim}I", *array.shape)
        + array.astype("u1").tobytes()
    )


def write_all():
    """Each file's name and options."""
    np.save("table.npy", np.asfortranarray(np.column_stack([ROWS, LABELS]).astype(">f4")))
    np.save("x.npy", IMAGES), np.save("y.npy", LABELS)
    np.savez_compressed("one.npz", images=IMAGES, labels=LABELS[:, None])
    np.savez("two.npz", a=np.asfortranarray(ROWS), b=ROWS + 1, c=LABELS, d=LABELS + 1)
    with h5py.File("set.h5", "w") as file:
        file["set/x"], file["set/y"], file["names"] = IMAGES, LABELS[None], [b"a", b"b"]
    Path("t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(IMAGES)))
    Path("t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(LABELS)))
    planes = IMAGES.transpose(0, 3, 1, 2).reshape(12, -1)
    Path("test_batch.bin").write_bytes(np.column_stack([LABELS, planes]).astype("u1").tobytes())
    dump_svmlight_file(ROWS * 1.0, LABELS, "rows.svm", zero_based=False)
    for at, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        Path("photos", str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{label}/{at:02}.png")
    Path("photos/.DS_Store").touch()
    plain = "table.npy one.npz set.h5 t10k-images-idx3-ubyte.gz test_batch.bin rows.svm photos"
    return {name: {} for name in plain.split()} | {
        "x.npy": {"y": "y.npy"},
        "two.npz": {"x": "a", "y": "c"},
    }


def test_every_array_format_gives_the_same_rows(monkeypatch):
    monkeypatch.setattr(_arrays, "PIECE_BYTES", 1), monkeypatch.setattr(_arrays, "_LEAST_ROWS", 5)
    files, model = write_all(), batch.train("knn", "one.npz", parameters={"n_neighbors": 1})
    for name, options in files.items():
        X, y, _ = read(name, **options)
        assert_array_equal(X.toarray() if sp.issparse(X) else X, ROWS)
        assert_array_equal(y.astype(float), LABELS)
        assert batch.evaluate(model, name, **options).accuracy == 1
    assert_array_equal(model.predict("x.npy"), LABELS)
    batch.predict(model, "photos", "out.csv", keep="file")
    assert Path("out.csv").read_text().startswith("file,prediction\n0/00.png,0\n")


def test_damaged_files_are_refused_by_name(table):
    files, rng = write_all(), np.random.default_rng(0)
    table.to_parquet("t.parquet"), table.to_excel("t.xlsx", index=False)
    Path("t.arff").write_text(ARFF)
    for name in {*files, "t.parquet", "t.xlsx", "t.arff"} - {"photos"}:
        whole = Path(name).read_bytes()
        for size in (0, 9, len(whole) // 2 + 1) if not name.endswith((".svm", ".arff")) else (0,):
            Path(name).write_bytes(whole[:size])
            with pytest.raises(DataError, match=name):
                read(name, **files.get(name, {}))
        for _ in range(0 if name == "set.h5" else 15):
            altered = bytearray(whole)
            altered[rng.integers(min(200, len(whole)))] = rng.integers(256)
            Path(name).write_bytes(altered)
            with contextlib.suppress(DataError):
                read(name, **files.get(name, {}))


def test_array_files_that_need_help():
    write_all()
    with pytest.raises(DataError, match=r"--x.*'a', 'b'"):
        read("two.npz")
    with pytest.raises(DataError, match="without labels"):
        read("x.npy")
    np.savez("pickled.npz", x=ROWS, y=LABELS.astype(object))
    with pytest.raises(DataError, match="pickled objects"):
        read("pickled.npz")
    with open("huge.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**12, 9)}
        )
    with pytest.raises(DataError, match="too small"):
        read("huge.npy")
    Image.new("RGB", (5, 9)).save("photos/2/odd.png")
    with pytest.raises(DataError, match=r"2/odd\.png: it has 5 x 9 pixels"):
        read("photos")


def test_typed_tables(table):
    table.set_axis(np.arange(90) * 7).astype({"颜色": "category"}).to_parquet("t.parquet")
    with pd.ExcelWriter("t.xlsx", engine="openpyxl") as book:
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="notes", index=False, header=False)
        table.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
        book.sheets["data"]["A1"] = "Flowers"
    for name in ("t.parquet", "t.xlsx"):
        X, y, _ = read(name)
        assert (X.to_pydict(), y.tolist()) == (
            table.iloc[:, :-1].to_dict("list"),
            table.kind.tolist(),
        )
    with pytest.raises(DataError, match="'notes', 'data'"):
        read("t.xlsx", sheet="other")


ARFF = """% a comment
@RELATION\tthings
@attribute 'whole number' INTEGER
@attribute size real
@attribute 类 {是, '否 no'}
@data
1.5, ?, '否 no'
{1 2.5}
"""


def test_arff():
    Path("t.arff").write_text(ARFF, "utf-8")
    X, y, names = read("t.arff")
    assert_array_equal(X, [[1.5, np.nan], [0, 2.5]])
    assert (y.tolist(), names) == (["否 no", "是"], ["whole number", "size"])
    Path("t.arff").write_text(ARFF + "1,2,other\n", "utf-8")
    with pytest.raises(DataError, match=r"line 9.*other"):
        read("t.arff")
    for row in ("12%,2,是", "1,2,'\\k'"):
        Path("t.arff").write_text(f"{ARFF}{row}\n", "utf-8")
        with pytest.raises(DataError, match="line 9"):
            read("t.arff")


def test_libsvm_lines():
    Path("a.svm").write_text("1 3:2 1:4\n\n# note\n-1 qid:7 2:1e1 # more\n+1\n")
    X, y, _ = read("a.svm")
    assert (X.toarray().tolist(), y.tolist()) == (
        [[4, 0, 2], [0, 10, 0], [0, 0, 0]],
        ["1", "-1", "+1"],
    )
    for bad in ("1 2:x", "1 2", "1 -1:3", "1 2:1 2:1", "1 9999999999:1", "1 1:inf"):
        Path("b.svm").write_text(f"1 1:1\n\n{bad}\n")
        with pytest.raises(DataError, match="line 3"):
            read("b.svm")


@pytest.mark.parametrize("base", [0, 1])
def test_libsvm_columns_are_fixed_at_training(base):
    Path("train").write_text("".join(f"{n} {n + base}:1\n" for n in range(3)))
    model = batch.train("knn", "train", format="libsvm", parameters={"n_neighbors": 1})
    Path("test").write_text(f"{1 + base}:1\n")
    assert model.predict("test").tolist() == ["1"]
    Path("test").write_text(f"0 {2 + base}:1 9:1\n")
    with pytest.warns(UserWarning, match="left out"):
        assert model.predict("test").tolist() == ["2"]
    Path("test").write_text("0 0:1\n")
    with pytest.raises(DataError, match="index 0") if base else contextlib.nullcontext():
        batch.predict(model, "test", io.BytesIO())


def test_a_named_index_is_neither_label_nor_feature(table):
    table.set_axis(pd.Index(np.arange(90) % 7, name="id")).to_parquet("t.parquet")
    _, y, names = read("t.parquet")
    assert (y.tolist(), names) == (table.kind.tolist(), [*table.columns[:-1]])
    assert read("t.parquet", numeric="id").feature_names[0] == "id"
    batch.predict(batch.train("nb", table), "t.parquet", "out.csv", keep="id")
    assert_array_equal(pd.read_csv("out.csv").id, np.arange(90) % 7)


def test_a_frame_with_columns_of_mixed_types(table):
    X = read(table.assign(leaves=[7, "X", None] * 30, price=[1, "2.5"] * 45)).X
    assert X["leaves"].to_pylist()[:3] == ["7", "X", None]
    assert X["price"].to_pylist()[:2] == [1, 2.5]
    binned = read(table.assign(leaves=pd.cut(table.leaves, [-1, 9, 99]))).X
    assert {*binned["leaves"].to_pylist()} == {"(-1, 9]", "(9, 99]"}


def test_labels_beside_data_in_memory(table):
    rows = table[["stem length", "leaves"]].to_numpy()
    X, y, _ = read(rows, y=table.kind)
    assert_array_equal(X, rows)
    assert y.tolist() == table.kind.tolist()
    for data, labels in (table, table.kind), (table, "kind"), (rows, "kind"):
        with pytest.raises(DataError, match="column with label"):
            read(data, y=labels)
    with pytest.raises(DataError, match="not dict"):
        read({"leaves": [3]})


@pytest.mark.parametrize("kind", ["<f8", ">i2", "<c8", "<U0", "|S3", "|V4", "|O", [("a", "|O")]])
def test_any_npy_header_is_read_or_refused(kind):
    np.save("x.npy", np.ones((4, 3)))
    read_as = set()
    for shape in (4, 3), (4,), (), (2**40, 0), (0, 2**40), (-4, -3), (2**62, 4):
        for by_column in (False, True):
            with open("odd.npy", "wb") as file:
                header = {"descr": kind, "fortran_order": by_column, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                file.write(bytes(range(1, 100)))
            for name, options in ("odd.npy", {}), ("x.npy", {"y": "odd.npy"}):
                with contextlib.suppress(DataError):
                    assert len(read(name, **options).y) == 4
                    read_as.add(name)
    assert ("odd.npy" in read_as) == (kind in ("<f8", ">i2"))


def test_labels_that_pandas_saved_as_objects():
    np.save("x.npy", ROWS), np.save("y.npy", LABELS.astype(str).astype(object))
    with pytest.raises(DataError, match=r"y\.npy: it holds pickled objects"):
        read("x.npy", y="y.npy")
