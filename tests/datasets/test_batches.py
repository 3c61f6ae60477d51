import contextlib
import os
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from dataset_files import binary_batch, planes, python2_batch, random_images
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastclf.datasets import load_cifar10_batch

IMAGES, LABELS = random_images(3)
ENTRIES = {"data": planes(IMAGES), "labels": LABELS.tolist(), "filenames": [b"", b"b", "c"]}
PYTHON2 = python2_batch(IMAGES, LABELS)
every_protocol = pytest.mark.parametrize("protocol", range(6))


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("batches") / "some_batch"

    def load(content, **options):
        path.write_bytes(content)
        return load_cifar10_batch(path, **options)

    return load


def assert_same(batch):
    assert_array_equal(batch[0], IMAGES.reshape(3, -1), strict=True)
    assert_array_equal(batch[1], LABELS, strict=True)


def test_official_formats(load):
    assert_same(load(PYTHON2))
    assert_same(load(binary_batch(IMAGES, LABELS)))


def test_layout_follows_the_formats_description(load):
    record = bytearray(3073)
    record[0], record[1 + 1024 * 2 + 32 * 5 + 7] = 4, 255  # blue, row 5, column 7
    X, y = load(record, flatten=False)
    assert np.argwhere(X).tolist() == [[0, 5, 7, 2]]
    assert y.tolist() == [4]


def test_python2_text_protocol(load):
    pixels = repr(planes(IMAGES).tobytes())[1:].encode()
    assert_same(
        load(
            b"(dp1\nS'data'\np2\ncnumpy.core.multiarray\n_reconstruct\np3\n(cnumpy\nndarray\np4\n"
            b"(I0\ntS'b'\ntRp5\n(I1\n(L3L\nL3072L\ntcnumpy\ndtype\np6\n(S'u1'\nI0\nI1\ntRp7\n"
            b"(I3\nS'|'\nNNNI-1\nI-1\nI0\ntbI00\nS%b\ntbsS'labels'\np8\n(lp9\nI%d\naI%d\naI%d\nas."
            % (pixels, *LABELS)
        )
    )


@every_protocol
@pytest.mark.parametrize("encoding", ["bytes", "latin1"])
@pytest.mark.filterwarnings("ignore:.*(numpy.core|align)")
def test_batch_saved_again_by_python3(load, protocol, encoding):
    assert_same(load(pickle.dumps(pickle.loads(PYTHON2, encoding=encoding), protocol)))


@every_protocol
@pytest.mark.parametrize(
    "change",
    [
        {"labels": LABELS},
        {"labels": LABELS.astype(">i2")},
        {"labels": LABELS.astype(np.uint8)[:, None]},
        {"labels": list(LABELS)},
        {"labels": tuple(LABELS.tolist())},
        {"data": np.asfortranarray(planes(IMAGES))},
        {"filenames": np.array(["a", "b", "c"]), "mean": np.zeros(3), "scale": 0.5, "note": None},
    ],
)
def test_other_containers(load, protocol, change):
    assert_same(load(pickle.dumps(ENTRIES | change, protocol)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [1, 2]}, "3 images but labels of shape"),
        ({"labels": [1, 10, 2]}, "image 1 has the label 10"),
        ({"labels": [1, 2, -1]}, "image 2 has the label -1"),
        ({"labels": [1, 2, 2**70]}, "'labels': its values are not integers"),
        ({"labels": ["cat", "dog", "cat"]}, "'labels': its values are not integers"),
        ({"labels": None}, "'labels': it is neither"),
        ({"data": planes(IMAGES) / 255}, "'data': its values are not integers"),
        ({"data": planes(IMAGES).astype(object)[:, :9]}, "'data': its values are not integers"),
        ({"data": planes(IMAGES).astype(np.int16)}, "must be uint8 rows"),
        ({"data": IMAGES}, r"shape \(3, 32, 32, 3\)"),
    ],
)
def test_wrong_entries(load, change, message):
    with pytest.raises(ValueError, match=f"some_batch: .*{message}"):
        load(pickle.dumps(ENTRIES | change))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"<html>Not found", "not a CIFAR-10 batch.*<html>"),
        (pickle.dumps({"data": [], "fine_labels": []}), "no dict with 'data' and 'labels'"),
        (binary_batch(IMAGES, [1, 2, 77]), "image 2 has the label 77"),
    ],
    ids=["empty", "html", "cifar100", "label"],
)
def test_other_files(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


@every_protocol
def test_pickled_code_is_not_run(load, tmp_path, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match=r"mkdir.*Nothing was run"):
        load(pickle.dumps(ENTRIES | {"extra": MakesFolder()}, protocol))
    assert not (tmp_path / "ran").exists()


CRAFTED = {
    "huge memo index": b"\x80\x02}r\xff\xff\xff\x7f.",
    "huge bytes": b"\x80\x04\x8e" + struct.pack("<Q", 2**62),
    "huge bytearray": b"\x80\x05\x96" + struct.pack("<Q", 2**33) + b".",
    "huge text": b"\x80\x04\x8d" + struct.pack("<Q", 2**33) + b".",
    "huge frame": b"\x80\x04\x95" + struct.pack("<Q", 2**40) + b"}.",
    "huge shape": PYTHON2.replace(b"K\x01K\x03M", b"K\x01J\xff\xff\xff\x7fM", 1),
    "huge bytes call": b"\x80\x02c__builtin__\nbytes\nJ\xff\xff\xff\x7f\x85R.",
    "huge ndarray call": b"\x80\x02cnumpy\nndarray\nJ\xff\xff\xff\x7f\x85R.",
    "many objects": b"\x80\x02" + b"}" * 1_000_000 + b".",
    "exponential key": b"\x80\x02})" + b"q\x00h\x00\x86" * 200 + b"Ns.",
    "instance": b"(ios\ngetcwd\n.",
    "empty stack": b"\x80\x02R.",
}


@pytest.mark.parametrize("name", CRAFTED)
def test_crafted_pickle_is_refused_in_little_memory(load, name):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="some_batch"):
            load(CRAFTED[name])
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("wrap", [b"\x85", b"NR"], ids=["tuple", "call"])
def test_deep_nesting_does_not_overflow_the_stack(load, wrap):
    with pytest.raises(ValueError, match="no dict with"):
        load(b"\x80\x02})" + wrap * 150_000 + b"Ns." + bytes(30_000_000))


def test_every_truncation_is_refused(load):
    for end in [*range(1, 200), *range(len(PYTHON2) - 150, len(PYTHON2))]:
        with pytest.raises(ValueError, match="truncated"):
            load(PYTHON2[:end])


@settings(max_examples=400)
@given(
    st.sampled_from([PYTHON2, *(pickle.dumps(ENTRIES, protocol) for protocol in (2, 4, 5))]),
    st.dictionaries(st.integers(-200, 200), st.integers(0, 255), min_size=1, max_size=3),
)
def test_damage_gives_a_value_error_or_a_valid_batch(load, content, changes):
    content = bytearray(content)
    for position, value in changes.items():
        content[position] = value
    with contextlib.suppress(ValueError):
        X, y = load(content)
        assert X.shape == (len(y), 3072)
        assert set(y) <= set(range(10))
