"""From an upload to a merged table, with `dev` running, against dlt's fastest path.

Headrace's time is that of the whole `headrace upload` command. dlt's leaves out its imports.
docs/performance.md names the shortcuts that the embedded BigQuery takes.

    python -m benchmarks.merge [--repeats 3]
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.figures import ratio, show
from benchmarks.orders import ROWS, project, write_orders
from tests.harness import offline
from tests.harness.programs import python_environment
from tests.harness.terminal import Terminal

TARGET = 0.5
PEERS = ("dlt[duckdb,parquet,filesystem]==1.31.0", "duckdb==2.0.1", "pyarrow==27.0.0")


def with_headrace(headrace, table, files):
    seconds = []
    for file in files:
        began = time.perf_counter()
        headrace("upload", file, f"landing/{table}/")
        seconds.append(time.perf_counter() - began)
    return seconds, headrace.query(f"SELECT COUNT(*) AS n FROM raw.{table}")[0]["n"]


def with_dlt(python, folder, files):
    folder.mkdir()
    script = Path(__file__).with_name("merge_with_dlt.py")
    *seconds, rows = subprocess.check_output([python, "-P", script, folder, *files]).split()
    return list(map(float, seconds)), int(rows)


def figures(repeats=3):
    with tempfile.TemporaryDirectory() as name:
        yield from figures_in(Path(name), repeats)


def figures_in(root, repeats):
    prefix = python_environment("dlt", *PEERS, compiled=True)
    python = prefix / "bin" / "python"
    offline.enforce()
    files = [write_orders(root / "first.csv"), write_orders(root / "second.csv", ROWS, ROWS // 2)]
    headrace = Terminal(root / "project")
    headrace.write(project("mode: merge, keys: id"))
    ours, theirs = [], []
    with headrace.dev():
        for repeat in range(repeats):
            ours.append(with_headrace(headrace, f"orders{repeat}", files))
            theirs.append(with_dlt(python, root / f"dlt{repeat}", files))
    if {rows for _, rows in ours + theirs} != {ROWS * 3 // 2}:
        raise SystemExit(f"A table has the wrong number of rows: {ours}, {theirs}")
    for position, name in enumerate(
        ["From an upload of 100 MB to a merged table", "The same, half updates"]
    ):
        own, other = (median(s[position] for s, _ in side) for side in (ours, theirs))
        yield ratio(name, own, other, TARGET, "dlt")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    show(figures(parser.parse_args().repeats))
