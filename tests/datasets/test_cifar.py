import gzip
import subprocess
import sys
import tarfile

import numpy as np
import pytest
from dataset_files import cifar_files, random_images, tar_bytes, write_files
from numpy.testing import assert_array_equal

from fastclf.datasets import CIFAR10_CLASSES, load_cifar10

IMAGES, LABELS = random_images(18)
PYTHON, BINARY = (cifar_files(IMAGES, LABELS, binary) for binary in (False, True))
both_formats = pytest.mark.parametrize("files", [PYTHON, BINARY], ids=["python", "binary"])


def write_archive(folder, files, mode="w:gz"):
    name = "cifar-10-python.tar.gz"
    return write_files(folder, {name: tar_bytes(files, mode)}) / name


both_stores = pytest.mark.parametrize("store", [write_files, write_archive])


def assert_complete(data):
    expected = IMAGES[:15].reshape(15, -1), LABELS[:15], IMAGES[15:].reshape(3, -1), LABELS[15:]
    for array, truth in zip(data, expected, strict=True):
        assert_array_equal(array, truth, strict=True)
        assert array.flags.c_contiguous
        assert array.flags.writeable


@both_formats
@both_stores
def test_reads_folders_and_archives(tmp_path, files, store):
    assert_complete(load_cifar10(str(store(tmp_path, files))))


@pytest.mark.parametrize("mode", ["w", "w:bz2", "w:xz"])
def test_reads_other_tar_archives(tmp_path, mode):
    assert_complete(load_cifar10(write_archive(tmp_path, BINARY, mode)))


def test_a_folders_own_batches_come_before_its_subfolders(tmp_path):
    folder = write_files(tmp_path, PYTHON) / "cifar-10-batches-py"
    write_files(folder, cifar_files(*random_images(12, seed=1)))
    assert_complete(load_cifar10(folder))


def test_finds_the_archive_in_a_folder_and_extracts_nothing(tmp_path):
    archive = write_archive(tmp_path, PYTHON | {"../outside": b"x", "._test_batch": b"x"})
    assert_complete(load_cifar10(tmp_path))
    assert list(tmp_path.iterdir()) == [archive]


def test_archive_is_read_in_one_pass(tmp_path, monkeypatch):
    steps, seek = [], gzip.GzipFile.seek

    def recording_seek(self, offset, whence=0):
        before = seek(self, 0, 1)
        steps.append(seek(self, offset, whence) - before)
        return before + steps[-1]

    path = write_archive(tmp_path, PYTHON)
    monkeypatch.setattr(gzip.GzipFile, "seek", recording_seek)
    load_cifar10(path)
    assert min(steps) >= 0


def test_image_shape_class_names_and_progress(tmp_path, capsys):
    data = load_cifar10(write_files(tmp_path, BINARY), flatten=False, verbose=True)
    assert_array_equal(data.X_test, IMAGES[15:], strict=True)
    assert [CIFAR10_CLASSES[label] for label in (0, 3, 9)] == ["airplane", "cat", "truck"]
    assert "6/6" in capsys.readouterr().err


@pytest.mark.parametrize("binary", [False, True])
def test_real_images_come_back_as_they_were(tmp_path, cifar, binary):
    X, y = cifar[0][:7200], cifar[1][:7200]
    data = load_cifar10(write_files(tmp_path, cifar_files(X.reshape(-1, 32, 32, 3), y, binary)))
    assert np.array_equal(np.vstack([data.X_train, data.X_test]), X)
    assert np.array_equal(np.hstack([data.y_train, data.y_test]), y)


@both_stores
def test_missing_batches_are_named(tmp_path, store):
    files = {name: content for name, content in PYTHON.items() if name[-1] not in "24"}
    with pytest.raises(FileNotFoundError, match=r"lacks data_batch_2, data_batch_4\."):
        load_cifar10(store(tmp_path, files))


@both_stores
def test_duplicate_batches_are_named(tmp_path, store):
    files = PYTHON | {"old/test_batch.bin": BINARY["cifar-10-batches-bin/test_batch.bin"]}
    with pytest.raises(ValueError, match=r"test_batch is there twice.*old.test_batch\.bin"):
        load_cifar10(store(tmp_path, files))


@both_formats
@both_stores
def test_truncated_batch_is_named(tmp_path, files, store):
    files = {name: data[:5000] if "batch_3" in name else data for name, data in files.items()}
    with pytest.raises(ValueError, match=r"data_batch_3(\.bin)?: the file is truncated"):
        load_cifar10(store(tmp_path, files))


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_truncated_archive_names_the_batch_it_ends_in(tmp_path, mode):
    path = write_archive(tmp_path, BINARY, mode)
    path.write_bytes(path.read_bytes()[:16_000])
    with pytest.raises(ValueError, match=r"tar\.gz: .*data_batch_5\.bin: the file is truncated"):
        load_cifar10(path)


def test_one_changed_pixel_in_an_archive_is_noticed(tmp_path):
    content = bytearray(gzip.compress(tar_bytes(BINARY, "w"), compresslevel=0))
    content[5000] ^= 1
    with pytest.raises(ValueError, match=r"damaged.*CRC"):
        load_cifar10(write_files(tmp_path, {"a.tgz": content}) / "a.tgz")


@pytest.mark.parametrize(
    ("size", "message"), [(2**40, "a batch may have"), (-512, "damaged|intact tar")]
)
def test_absurd_member_size_is_refused(tmp_path, size, message):
    member = tarfile.TarInfo("test_batch")
    member.size = size
    write_files(tmp_path, {"a.tar": member.tobuf(tarfile.GNU_FORMAT) + bytes(1024)})
    with pytest.raises(ValueError, match=message):
        load_cifar10(tmp_path / "a.tar")


@pytest.mark.parametrize("before", [b"", tarfile.TarInfo("a").tobuf()], ids=["first", "later"])
def test_absurd_name_length_is_refused(tmp_path, before):
    member = tarfile.TarInfo("name")
    member.type, member.size = tarfile.GNUTYPE_LONGNAME, 2**70
    write_files(tmp_path, {"a.tar": before + member.tobuf(tarfile.GNU_FORMAT)})
    with pytest.raises(ValueError, match=r"damaged|intact tar"):
        load_cifar10(tmp_path / "a.tar")


def test_wrong_paths(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        load_cifar10(tmp_path / "nowhere")
    with pytest.raises(FileNotFoundError, match="lacks data_batch_1"):
        load_cifar10(tmp_path)
    with pytest.raises(ValueError, match="use load_cifar10_batch"):
        load_cifar10(write_files(tmp_path, PYTHON) / "cifar-10-batches-py/test_batch")


def test_import_is_light():
    code = "import sys, fastclf.datasets; print({'numba', 'sklearn', 'pooch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
