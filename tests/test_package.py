"""Importing, the cache of compiled code, and the demo."""

import os
import re
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

import fastclf
from fastclf.cli import main

_USE_A_KERNEL = """
import numpy as np
from fastclf.kernels.codes import inverse_lengths
inverse_lengths(np.array([[3.0, 4.0]]), out := np.empty(1))
print(out[0], sum(inverse_lengths.stats.cache_hits.values()))
"""


def python(program, **variables):
    environment, root = {**os.environ, **variables}, Path(__file__).parent.parent
    command = [sys.executable, "-c", program]
    return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)


def test_importing_loads_no_heavy_library():
    run = python("import sys, fastclf.cli; print({'numpy', 'numba', 'sklearn'} & {*sys.modules})")
    assert run.stdout == "set()\n"


LAYERS = [
    "kernels",
    "_core _names",
    "_engines",
    "_linear_classifier bayes cluster ensemble image linear_model metrics mixture naive_bayes "
    "neighbors neural_network semi_supervised svm tree",
    "datasets storage",
    "io",
    "batch",
    "distributed",
    "_demo cli __main__ __init__",
]


def test_imports_go_one_way():
    root = Path(fastclf.__file__).parent
    height = {name: at for at, names in enumerate(LAYERS) for name in names.split()}
    for path in root.rglob("*.py"):
        own = height[path.relative_to(root).parts[0].removesuffix(".py")]
        used = re.findall(r"^\s*from fastclf\.(\w+)", path.read_text("utf-8"), re.MULTILINE)
        assert [name for name in used if height[name] > own] == [], path


def test_kernels_have_one_name():
    assert "as fastclf.kernels" in python("import kernels.jit").stderr


def test_a_later_process_finds_the_compiled_code(tmp_path):
    outputs = [python(_USE_A_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)).stdout for _ in range(2)]
    assert outputs == ["0.2 0\n", "0.2 1\n"]


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    assert [python(_USE_A_KERNEL, **nowhere).stdout for _ in range(2)] == ["0.2 0\n"] * 2


def test_demo():
    result = CliRunner().invoke(main, ["demo"])
    lines = [line.split() for line in result.stdout.splitlines()[1:]]
    assert result.exit_code == 0
    assert lines[0][:2] == ["KNeighborsClassifier", "fastclf"]
    for ours, theirs in zip(lines[::2], lines[1::2], strict=True):
        assert (ours[0], "scikit-learn") == (theirs[0], theirs[1])
        assert float(ours[2].rstrip("%")) > float(theirs[2].rstrip("%")) - 1
