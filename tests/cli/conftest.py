import pytest

from tests.cli.command import as_lines, orders, write_csv
from tests.kafka.fixtures import kafka  # noqa: F401


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working directory, with the same orders in two formats."""
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "orders.csv", orders())
    (tmp_path / "orders.jsonl").write_text(as_lines(orders()))
    return tmp_path
