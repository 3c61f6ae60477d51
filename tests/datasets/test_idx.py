import gzip
import struct
import tracemalloc

import numpy as np
import pytest
from dataset_files import IDX_CODES, idx_bytes, write_files
from numpy.testing import assert_array_equal

from fastclf.datasets import load_idx, load_mnist

IMAGES = np.arange(120, dtype=np.uint8).reshape(10, 3, 4)
LABELS = np.arange(10, dtype=np.uint8)
plain_and_gzip = pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])


def load(folder, content):
    return load_idx(write_files(folder, {"array": content}) / "array")


def mnist_files(pattern="{}-{}-idx{}-ubyte", test="t10k"):
    pack = gzip.compress if pattern.endswith(".gz") else bytes
    return {
        pattern.format(split, kind, array.ndim): pack(idx_bytes(array[rows]))
        for split, rows in [("train", slice(7)), (test, slice(7, None))]
        for kind, array in [("images", IMAGES), ("labels", LABELS)]
    }


@plain_and_gzip
@pytest.mark.parametrize("dtype", IDX_CODES)
@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (2, 3, 4, 5), (700, 500)])
def test_every_type(tmp_path, pack, dtype, shape):
    array = (np.arange(np.prod(shape, dtype=int)) % 999 - 3).astype(dtype).reshape(shape)
    loaded = load(tmp_path, pack(idx_bytes(array)))
    assert_array_equal(loaded, array, strict=True)
    assert loaded.flags.writeable
    assert loaded.flags.aligned


def test_values_are_big_endian(tmp_path):
    assert load(tmp_path, b"\0\0\x0b\x01\0\0\0\x02\x01\x00\xff\xfe").tolist() == [256, -2]


@plain_and_gzip
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an IDX file"),
        (b"label,pixel1", "not an IDX file: it starts with b'labe'"),
        (b"\0\0\x0a\x01\0\0\0\0", "not an IDX file"),
        (idx_bytes(IMAGES)[:9], "inside its header"),
        (idx_bytes(IMAGES)[:-1], r"truncated.*shape \(10, 3, 4\)"),
        (idx_bytes(IMAGES) + b"\0", "goes on after"),
    ],
    ids=["empty", "csv", "type", "header", "short", "long"],
)
def test_bad_files(tmp_path, pack, content, message):
    with pytest.raises(ValueError, match=f"array: .*{message}"):
        load(tmp_path, pack(content))


@plain_and_gzip
@pytest.mark.parametrize("shape", [(50_000_000,), (2**32 - 1,) * 3])
def test_false_promise_allocates_nothing(tmp_path, pack, shape):
    header = struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)
    content = pack(header + np.random.default_rng(0).bytes(100_000))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="header promises"):
            load(tmp_path, content)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_damaged_gzip(tmp_path):
    content = bytearray(gzip.compress(idx_bytes(IMAGES), compresslevel=0))
    with pytest.raises(ValueError, match="truncated"):
        load(tmp_path, content[:-4])
    content[50] ^= 1
    with pytest.raises(ValueError, match="CRC"):
        load(tmp_path, content)


@pytest.mark.parametrize(
    "files",
    [
        mnist_files(),
        mnist_files("{}-{}-idx{}-ubyte.gz"),
        mnist_files("{}-{}.idx{}-ubyte"),
        mnist_files("{}_{}_idx{}_ubyte.gz"),
        mnist_files("emnist-digits-{}-{}-idx{}-ubyte.gz", test="test"),
        mnist_files("raw/{}-{}-idx{}-ubyte") | mnist_files("raw/{}-{}-idx{}-ubyte.gz"),
        mnist_files("{0}-{1}-idx{2}-ubyte/{0}-{1}-idx{2}-ubyte"),
        mnist_files() | {"._train-images-idx3-ubyte": b"x", "train-images-idx3-ubyte.gz": b"x"},
    ],
)
def test_mnist_spellings(tmp_path, files):
    rows, labels = IMAGES.reshape(10, 12), LABELS.astype(np.int64)
    expected = rows[:7], labels[:7], rows[7:], labels[7:]
    for array, truth in zip(load_mnist(write_files(tmp_path, files)), expected, strict=True):
        assert_array_equal(array, truth, strict=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train-labels-idx1-ubyte": idx_bytes(LABELS)}, r"10 labels, but .*\(7, 3, 4\)"),
        ({"train-labels-idx1-ubyte": idx_bytes(IMAGES[:7])}, "one integer for each image"),
        ({"t10k-images-idx3-ubyte": idx_bytes(IMAGES[7:, :2])}, r"\(3, 4\), but .*\(2, 4\)"),
        ({"fashion-t10k-labels-idx1-ubyte": b""}, "t10k-labels-idx1-ubyte is there twice"),
    ],
)
def test_mnist_files_that_disagree(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        load_mnist(write_files(tmp_path, mnist_files() | change))


def test_missing_mnist_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="lacks t10k-images-idx3-ubyte, t10k-labels"):
        load_mnist(write_files(tmp_path, mnist_files(test="other")))


def test_fashion_mnist(fashion_folder):
    data = load_mnist(fashion_folder, flatten=False)
    assert data.X_train.shape == (60_000, 28, 28)
    assert np.bincount(data.y_train).tolist() == [6000] * 10
    assert np.bincount(data.y_test).tolist() == [1000] * 10
    packed = (fashion_folder / "t10k-images-idx3-ubyte.gz").read_bytes()
    assert data.X_test.tobytes() == gzip.decompress(packed)[16:]
