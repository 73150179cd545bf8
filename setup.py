"""Compile every module of the kernel; all other build settings are in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# No contraction into fused multiply-adds, so that a model comes out the same on any CPU.
FLAGS = ["-O3", "-g0", "-fno-wrapv", "-fno-plt", "-fno-math-errno", "-ffp-contract=off"]
DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "boundscheck": False,
    "cdivision": True,
}

kernel = [
    Extension(
        f"streamlin.kernel.{path.stem}", [str(path)], extra_compile_args=FLAGS, libraries=["m"]
    )
    for path in sorted(Path("streamlin/kernel").glob("[!_]*.py"))
]
connectors = [f"streamlin.connectors.{name}" for name in find_packages("connectors")]

setup(
    packages=[*find_packages(include=["streamlin*"]), "streamlin.connectors", *connectors],
    ext_modules=cythonize(kernel, build_dir="build", compiler_directives=DIRECTIVES),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
