import pytest

from streamlin.connectors.files import blocks


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Cuts a file of a few kilobytes into many batches."""
    monkeypatch.setattr(blocks, "HEAD_BYTES", 512)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 300)
