"""How long `headrace test` takes for ten small tests, with its start-up."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.figures import Figure, show


def seconds_of(*arguments, folder):
    began = time.perf_counter()
    command = [sys.executable, "-m", "headrace", *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def figures():
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        seconds_of("init", ".", folder=root)
        (root / "tests/net_sales.yaml").unlink()
        for number in range(9):
            shutil.copy(root / "tests/orders.yaml", root / f"tests/orders_{number}.yaml")
        seconds = min(seconds_of("test", folder=root) for _ in range(3))
    work = "Ten tests, each of two uploads, two merges and two reports"
    yield Figure(work, "", "", seconds, 15, unit=" s")


if __name__ == "__main__":
    show(figures())
