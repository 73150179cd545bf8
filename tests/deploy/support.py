import shutil
import subprocess
from pathlib import Path

from tests.support import require

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def program(name):
    require(path := shutil.which(name), f"{name} is not on the PATH")
    return path


def output_of(name, *arguments):
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
