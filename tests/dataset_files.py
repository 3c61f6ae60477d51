"""Writers for the CIFAR-10 and IDX formats."""

import io
import struct
import tarfile

import numpy as np

BATCH_NAMES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
IDX_CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}


def random_images(count, seed=0):
    random = np.random.default_rng(seed)
    return random.integers(0, 256, (count, 32, 32, 3), np.uint8), random.integers(0, 10, count)


def planes(images):
    return images.transpose(0, 3, 1, 2).reshape(len(images), -1)


def binary_batch(images, labels):
    return np.column_stack([np.asarray(labels, np.uint8), planes(images)]).tobytes()


def python2_batch(images, labels):
    """Byte for byte what Python 2.7's cPickle writes with protocol 2, for 2 images or more."""
    memo = iter(range(1, 2**31))

    def put():
        key = next(memo)
        return b"q" + bytes([key]) if key < 256 else b"r" + struct.pack("<I", key)

    def string(text):
        return b"U" + bytes([len(text)]) + text.encode() + put()

    def integer(value):
        return b"K" + bytes([value]) if value < 256 else b"M" + struct.pack("<H", value)

    def sequence(write, values):
        groups = (values[start : start + 1000] for start in range(0, len(values), 1000))
        return b"]" + put() + b"".join(b"(" + b"".join(map(write, g)) + b"e" for g in groups)

    pixels = planes(images).tobytes()
    parts = [
        b"\x80\x02}" + put() + b"(" + string("data"),
        b"cnumpy.core.multiarray\n_reconstruct\n" + put() + b"cnumpy\nndarray\n" + put(),
        b"K\x00\x85U\x01b\x87R" + put() + b"(K\x01" + integer(len(images)) + integer(3072),
        b"\x86cnumpy\ndtype\n" + put() + b"U\x02u1K\x00K\x01\x87R" + put(),
        b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb",
        b"\x89T" + struct.pack("<I", len(pixels)) + pixels + b"tb",
        string("labels") + sequence(integer, [int(label) for label in labels]),
        string("batch_label") + string("training batch 1 of 5"),
        string("filenames") + sequence(string, [f"s_{i:06}.png" for i in range(len(images))]),
        b"u.",
    ]
    return b"".join(parts)


def cifar_files(images, labels, binary=False):
    """{path: content} for the images in six equal batches, laid out as in the official archive."""
    folder, suffix = ("cifar-10-batches-bin", ".bin") if binary else ("cifar-10-batches-py", "")
    write = binary_batch if binary else python2_batch
    batches = zip(BATCH_NAMES, np.split(images, 6), np.split(labels, 6), strict=True)
    files = {f"{folder}/{name}{suffix}": write(X, y) for name, X, y in batches}
    return files | {f"{folder}/readme.html": b"<meta>", f"{folder}/batches.meta": b"\x80\x02}."}


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def tar_bytes(files, mode="w:gz"):
    """An archive whose members, as in the official one, are not in the batches' order."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, content in reversed(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def idx_bytes(array):
    header = struct.pack(
        f">HBB{array.ndim}I", 0, IDX_CODES[array.dtype.name], array.ndim, *array.shape
    )
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()
