"""Builds the package. Its metadata is in pyproject.toml.

FASTCLF_CHECKED=1 builds the Cython kernels with bounds checks, for tests: see docs/architecture.md.
"""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# No -march=native and no -ffast-math: a wheel must run, and round alike, on every CPU.
FLAGS = ["/O2"] if sys.platform == "win32" else ["-O3", "-ffp-contract=off"]

CHECKED = os.environ.get("FASTCLF_CHECKED") == "1"
# In a folder of its own, so that a later wheel cannot pick up a checked module as up to date.
BUILD = "build/checked" if CHECKED else "build"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "show_performance_hints": not CHECKED,
}

extensions = [
    Extension(f"fastclf.kernels.{source.stem}", [source.as_posix()], extra_compile_args=FLAGS)
    for source in sorted(Path("kernels").glob("*.pyx"))
]

setup(
    # "kernels" is another project's name on PyPI, so the folder is installed inside fastclf.
    packages=[*find_packages(include=["fastclf", "fastclf.*"]), "fastclf.kernels"],
    package_dir={"fastclf": "fastclf", "fastclf.kernels": "kernels"},
    package_data={"fastclf": ["py.typed"], "fastclf.kernels": ["*.pyi"]},
    ext_modules=cythonize(extensions, build_dir=f"{BUILD}/cython", compiler_directives=DIRECTIVES),
    options={"build": {"build_base": BUILD}},
)
