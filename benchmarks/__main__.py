"""Run every speed benchmark in turn, each in a process of its own, at its default size."""

import subprocess
import sys

MODULES = [
    "learners",
    "batches",
    "engine",
    "metrics",
    "command",
    "files",
    "kafka",
    "join",
    "serving",
    "merging",
    "spark",
]

failed = []
for name in sys.argv[1:] or MODULES:
    print(f"## {name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
        failed.append(name)
if failed:
    sys.exit(f"These benchmarks failed: {', '.join(failed)}")
