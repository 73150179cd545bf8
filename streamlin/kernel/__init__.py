"""The compiled hot loops, in Cython's pure-Python mode."""

from importlib.util import find_spec

if (_core := find_spec(f"{__name__}.core")) and str(_core.origin).endswith(".py"):
    raise ImportError(
        f"{_core.origin} is not compiled: run `pip install -e .` in this checkout, or leave it to"
        " use an installed streamlin"
    )
