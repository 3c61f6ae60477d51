"""Released model files with one value altered, and what becomes of them.

A crash, a hang or a call for much memory ends the run, and the last line names the case. The tests
try a sample. For all cases, which takes some minutes:

    PYTHONPATH=tests python tests/storage/alterations.py
"""

import copy
import faulthandler
import io
import json
import random
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
from test_released import FOLDER, METHODS, TABLE

import fastclf

FILES = sorted(FOLDER.rglob("*.model"))
GONE = object()
VALUES = [GONE, None, True, -1, 0, 2, 2**31 - 1, 2**40, 0.5, {"float": ["nan"]}, "x", []]
VALUES += [{"range": [0, 2**40, 1]}]


def _with(array, at, value):
    (array := array.copy()).flat[at] = value
    return array


def _extreme(array, sign):
    if array.dtype.kind == "f":
        return sign * np.inf
    return np.iinfo(array.dtype).max if sign > 0 else np.iinfo(array.dtype).min


CHANGES = {
    "empty": lambda a: a[:0],
    "hollow": lambda a: np.empty((2**40, 0), a.dtype),
    "shorter": lambda a: a[:-1],
    "longer": lambda a: np.concatenate([a] * 50),
    "narrower": lambda a: a[..., :-1],
    "transposed": lambda a: a.T,
    "by column": np.asfortranarray,
    "deeper": lambda a: a[None],
    "reversed": lambda a: a[::-1],
    "zeros": np.zeros_like,
    "ones": np.ones_like,
    "negated": lambda a: -a,
    "first is least": lambda a: _with(a, 0, _extreme(a, -1)),
    "first is most": lambda a: _with(a, 0, _extreme(a, 1)),
    "last is large": lambda a: _with(a, -1, 2**30),
    "has NaN": lambda a: _with(a, 0, np.nan),
    **{kind: lambda a, kind=kind: a.astype(kind) for kind in ("i1", "i8", "f2", "f4", "f8", "U3")},
}


def _places(value, place=()):
    """Of the values in a header. Only the first items of a long list."""
    yield place
    keys = (
        value if isinstance(value, dict) else range(len(value))[:4] if type(value) is list else ()
    )
    for key in keys:
        yield from _places(value[key], (*place, key))


def _replaced(header, place, value):
    holder = header = copy.deepcopy(header)
    for key in place[:-1]:
        holder = holder[key]
    if value is GONE:
        del holder[place[-1]]
    else:
        holder[place[-1]] = value
    return header


def alterations(path):
    """Pairs of a title, and a function that gives the members that differ."""
    with np.load(path) as members:
        header = json.loads(members["model.json"])
        arrays = [members[str(position)] for position in range(header["arrays"])]
    for place in _places(header["model"], ("model",)):
        if place[-1] not in ("object", "array", "scalar", "tuple"):
            for value in VALUES:
                yield (
                    f"{'.'.join(map(str, place[3:]))} = {'gone' if value is GONE else value}",
                    lambda p=place, v=value: {"model.json": json.dumps(_replaced(header, p, v))},
                )
    for position, array in enumerate(arrays):
        for name, change in CHANGES.items():
            with warnings.catch_warnings(action="ignore"):
                try:
                    np.save(content := io.BytesIO(), change(array))
                except ValueError, TypeError, IndexError, OverflowError:
                    continue  # the change does not apply to such an array
            yield (
                f"array {position}: {name}",
                lambda at=position, content=content: {f"{at}.npy": content.getvalue()},
            )


def outcome(path, members, scratch):
    with zipfile.ZipFile(path) as whole, zipfile.ZipFile(scratch, "w") as altered:
        for name in whole.namelist():
            altered.writestr(name, members.get(name) or whole.read(name))
    try:
        model = fastclf.load(scratch)
    except fastclf.ModelFileError:
        return "refused"
    Q = np.load(path.with_suffix(".npz"))["Q"] if path.parent == FOLDER else TABLE
    found = "works"
    for name in METHODS:
        try:
            getattr(model, name, id)(Q)
        except MemoryError:
            raise
        except Exception as error:
            found = f"{name}: {error!r:.100}"
    return found


def _limit_memory():
    if sys.platform == "linux":
        import resource

        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (4 << 30),) * 2)


def main(sample=None):
    warnings.simplefilter("ignore")
    faulthandler.enable()
    _limit_memory()
    with tempfile.TemporaryDirectory() as folder:
        for path in FILES:
            cases = [*alterations(path)]
            for title, members in random.Random(path.stem).sample(cases, sample or len(cases)):
                print(path.stem, title, end=" -> ", flush=True)
                faulthandler.dump_traceback_later(120, exit=True)  # a case may compile
                print(outcome(path, members(), Path(folder, "altered")))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
