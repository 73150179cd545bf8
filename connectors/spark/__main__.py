"""The file that `spark-submit` takes. Run with no arguments, it prints its own path."""

import sys

from streamlin.connectors import cli
from streamlin.connectors.cli.commands import streamlin
from streamlin.connectors.spark.command import add_to

if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(__file__)
    else:
        add_to(streamlin)
        cli.main(["spark", *sys.argv[1:]])
