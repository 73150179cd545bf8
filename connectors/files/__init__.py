"""Files, standard input and standard output, as sources and sinks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from streamlin.connectors.files.settings import FORMATS, FileSettings

if TYPE_CHECKING:
    from streamlin.connectors.stream import Sink, Source

__all__ = ["FORMATS", "FileSettings", "open_sink", "open_source"]


def open_source(paths: Sequence[str], settings: FileSettings | None = None) -> "Source":
    """Read files in order; "-" is standard input.

    Raises UsageError for a wrong setting or a file that is not there.
    """
    from streamlin.connectors.files.source import FileSource

    return FileSource(paths, settings or FileSettings())


def open_sink(path: str) -> "Sink":
    """Write CSV to a `.csv` or `.tsv` file, and JSON Lines to any other or to "-"."""
    from streamlin.connectors.files.sinks import FileSink

    return FileSink(path)
