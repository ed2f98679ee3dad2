"""How long it takes to refuse input that is past a limit, and how much memory. Linux only."""

import tempfile
import time
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from benchmarks.figures import Figure, show
from benchmarks.staged import staged
from headrace.spec.document import Document

TARGET_SECONDS, TARGET_MB = 2, 300


def many_keys(path):
    path.write_text("".join(f'{{"key_{n}": 1}}\n' for n in range(100_000)))


def open_quote(path):
    path.write_text('id,v\n1,"never closed\n' + "2,some more text here\n" * 2_700_000)


def shared_text(path):
    column = pa.DictionaryArray.from_arrays(pa.array([0] * 100_000, pa.int32()), ["a" * 10**6])
    parquet.write_table(pa.table({"v": column}), path, compression="zstd", store_schema=False)


FILES = {
    "JSON Lines with 100,000 different keys": ("a.jsonl", many_keys, "columns"),
    "an unclosed quote in 60 MB of CSV": ("a.csv", open_quote, "quote"),
    "a tiny Parquet file that holds 100 GB": ("a.parquet", shared_text, "expands"),
}


def figures():
    with tempfile.TemporaryDirectory() as folder:
        for title, (name, write, cause) in FILES.items():
            write(path := Path(folder, name))
            seconds, megabytes, _, refusal = staged(path)
            if cause not in refusal:
                raise SystemExit(f"{title}: {refusal or 'it was not refused'}")
            yield Figure(f"Refusing {title}", "", "", seconds, TARGET_SECONDS, " s")
            yield Figure("The same, peak memory", "", "", megabytes, TARGET_MB, " MB")
        began = time.perf_counter()
        if not Document(Path(folder), "a.yaml", "a: " + "[" * 100_000).problems:
            raise SystemExit("The deep YAML was not refused.")
        seconds = time.perf_counter() - began
        yield Figure(
            "Refusing YAML that is 100,000 levels deep", "", "", seconds, TARGET_SECONDS, " s"
        )


if __name__ == "__main__":
    show(figures())
