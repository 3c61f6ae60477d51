"""Builds the package. Its metadata is in pyproject.toml."""

import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# No -march=native and no -ffast-math: a wheel must run, and round alike, on every CPU.
FLAGS = ["/O2"] if sys.platform == "win32" else ["-O3", "-ffp-contract=off"]

extensions = [
    Extension(f"fastclf.kernels.{source.stem}", [source.as_posix()], extra_compile_args=FLAGS)
    for source in sorted(Path("kernels").glob("*.pyx"))
]

setup(
    # "kernels" is another project's name on PyPI, so the folder is installed inside fastclf.
    packages=[*find_packages(include=["fastclf", "fastclf.*"]), "fastclf.kernels"],
    package_dir={"fastclf": "fastclf", "fastclf.kernels": "kernels"},
    package_data={"fastclf": ["py.typed"], "fastclf.kernels": ["*.pyi"]},
    ext_modules=cythonize(extensions, build_dir="build/cython"),
)
