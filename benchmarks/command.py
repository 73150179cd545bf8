"""Whole processes: how long the command takes to show its help, and to learn a small file."""

import random
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import best_of, print_table

RIVER = """
import sys
from river import linear_model, preprocessing, stream
model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
for x, y in stream.iter_csv(sys.argv[1], target="y"):
    x = {name: float(value) for name, value in x.items()}
    model.predict_one(x)
    model.learn_one(x, y == "1")
"""


def write_rows(path: Path, count: int = 300, width: int = 10) -> None:
    rng = random.Random(0)
    lines = [",".join([*(f"x{index}" for index in range(width)), "y"])]
    for _ in range(count):
        row = [round(rng.gauss(0, 1), 4) for _ in range(width)]
        lines.append(",".join(map(str, [*row, int(sum(row) > 0)])))
    path.write_text("\n".join(lines) + "\n")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder) / "rows.csv"
        write_rows(rows)
        streamlin = ["-m", "streamlin.connectors.cli"]
        processes = {
            "`streamlin --help`": [*streamlin, "--help"],
            "`streamlin run` on 300 rows of CSV": [*streamlin, "run", str(rows), "--target", "y"],
            "a river script on the same rows": ["-c", RIVER, str(rows)],
            "floor: Python importing numpy": ["-c", "import numpy"],
        }
        runs = [
            partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
            for arguments in processes.values()
        ]
        print_table(["Process", "Seconds"], zip(processes, best_of(*runs, rounds=5), strict=True))


if __name__ == "__main__":
    main()
