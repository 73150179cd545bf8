"""The layering of the package, and the examples of the general pages."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import streamlin

ROOT = Path(__file__).parents[1]
OUTSIDE = re.compile(
    r"(streamlin\.)?connectors|socket|http|(confluent_)?kafka|prometheus_client|pyspark"
)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_library_never_imports_the_connectors_or_the_outside():
    found = {name for path in ROOT.glob("streamlin/**/*.py") for name in imports(path)}
    assert "numpy" in found
    assert not set(filter(OUTSIDE.match, found))


def test_only_the_spark_connector_imports_spark():
    users = {
        path.relative_to(ROOT).parts[1]
        for path in ROOT.glob("connectors/**/*.py")
        if any(name.startswith("pyspark") for name in imports(path))
    }
    assert users == {"spark"}


def test_the_public_names_load_no_heavy_library():
    program = "import sys; from streamlin import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "streamlin.engine" in loaded
    assert not {"scipy", "pandas", "polars", "pyarrow", "kafka", "confluent_kafka"} & set(loaded)


def test_the_kernel_is_compiled():
    assert not sys.modules[streamlin.Perceptron.learn_one.__module__].__file__.endswith(".py")


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/learners.md", "docs/architecture.md"]
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    exec("\n".join(examples), {"__name__": "example"})


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert [link for link in links if not link.exists()] == []
    assert set(pages[1:]) <= {link.resolve() for link in links}
