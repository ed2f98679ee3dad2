"""A `python` step that scores a million trips, beside a `sql` step that works out the same rows.

Each is timed from `headrace run` to the replaced table, against a running `headrace dev`, and the
best of three counts. The function's process reports its own peak memory, after its last row.
"""

import json
import tempfile
import time
from pathlib import Path

from benchmarks.figures import Figure, ratio, show
from benchmarks.staged import peak_megabytes
from tests.harness.terminal import Terminal

ROWS = 1_000_000
TRIPS = f"""CREATE TABLE raw.trips AS
    SELECT n AS id, CONCAT('car-', CAST(MOD(n, 5000) AS STRING)) AS vehicle, MOD(n, 7) AS brakes,
        1 + MOD(n, 400) / 4 AS km, DATE_ADD(DATE '2026-01-01', INTERVAL MOD(n, 90) DAY) AS day
    FROM UNNEST(GENERATE_ARRAY(1, {ROWS})) AS n"""
SCORE = """
    import polars as pl

    def main(trips):
        score = (100 - 50 * pl.col("brakes") / pl.col("km")).clip(0)
        for batch in trips:
            yield pl.DataFrame(batch).select("id", "vehicle", "day", score=score)
        print(*(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""
PROJECT = {
    "headrace.yaml": "name: scores",
    "score.py": SCORE,
    "pipelines/python.yaml": """
        steps:
          score:
            python:
              call: score.py:main
              inputs: {trips: {table: raw.trips, stream: true}}
              table: marts.python
              mode: replace
    """,
    "pipelines/sql.yaml": """
        steps:
          score:
            sql:
              query: SELECT id, vehicle, day, GREATEST(100 - 50 * brakes / km, 0) AS score
                FROM raw.trips
              table: marts.sql
              mode: replace
    """,
}


def seconds_of(headrace, pipeline):
    began = time.perf_counter()
    if f"{ROWS:,}" not in (output := headrace("run", pipeline).stdout):
        raise SystemExit(output)
    return time.perf_counter() - began


def figures():
    with tempfile.TemporaryDirectory() as name:
        headrace = Terminal(Path(name))
        headrace.write(PROJECT)
        with headrace.dev() as dev:
            headrace("query", "CREATE SCHEMA IF NOT EXISTS raw", TRIPS)
            sql, python = (
                min(seconds_of(headrace, p) for _ in range(3)) for p in ("sql", "python")
            )
            worker = peak_megabytes(dev.pid)
            last = json.loads(headrace("runs", "--json").stdout)[0]
    work = "A `python` step on a million rows"
    yield ratio(work, python, sql, None, "the same in SQL")
    function = int(last["steps"]["score"]["notes"][0]) * 1024 / 1e6
    yield Figure("Peak memory of its function", "", "", function, None, " MB")
    yield Figure("Peak memory of the worker meanwhile", "", "", worker, None, " MB")


if __name__ == "__main__":
    show(figures())
