"""The worker's peak memory and time on a file of 100 MB, and on one ten times the size.

The process measured is `headrace dev`, which holds the worker and more; BigQuery runs in another.
Scratch files are memory on GCP, so the peak of its temporary folder is added. Linux only.

    python -m benchmarks.memory
"""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from benchmarks.figures import Figure, ratio, show
from benchmarks.orders import ROWS, project, write_orders
from benchmarks.staged import peak_megabytes
from tests.harness.terminal import Terminal

TARGET_MB, TARGET_TIME = 300, 12


def open_scratch_bytes(pid, scratch):
    """Through the process's descriptors, since a temporary file may have no name."""
    sizes = {}
    for path in [*Path(f"/proc/{pid}/fd").iterdir(), *scratch.rglob("*")]:
        with suppress(OSError):
            if path.resolve().is_relative_to(scratch):
                sizes[path.stat().st_ino] = path.stat().st_size
    return sum(sizes.values())


def measure(root, rows):
    file = write_orders(root / "orders.csv", rows)
    scratch = root / "scratch"
    scratch.mkdir()
    headrace = Terminal(root / "project")
    headrace.write(project("mode: merge, keys: id"))
    with (
        patch.dict(os.environ, TMPDIR=str(scratch)),
        headrace.dev() as dev,
        ThreadPoolExecutor() as pool,
    ):
        began, scratch_peak = time.perf_counter(), 0
        upload = pool.submit(headrace, "upload", file, "landing/orders/")
        while not upload.done():
            scratch_peak = max(scratch_peak, open_scratch_bytes(dev.pid, scratch))
            time.sleep(0.05)
        seconds = time.perf_counter() - began
        if f"{rows:,} loaded" not in upload.result().stdout:
            raise SystemExit(upload.result().stdout)
        return seconds, peak_megabytes(dev.pid) + scratch_peak / 1e6


def figures():
    times = []
    for size, rows in (("100 MB", ROWS), ("1 GB", 10 * ROWS)):
        with tempfile.TemporaryDirectory() as name:
            seconds, megabytes = measure(Path(name), rows)
        times.append(seconds)
        yield Figure(f"Peak memory to merge {size} of CSV", "", "", megabytes, TARGET_MB, " MB")
    yield ratio("Merging 1 GB", times[1], times[0], TARGET_TIME, "100 MB")


if __name__ == "__main__":
    show(figures())
