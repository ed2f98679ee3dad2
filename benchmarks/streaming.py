"""The peak memory of staging 100 MB and 1 GB in each format and compression. Linux only.

The sizes are those of the unpacked file. It takes about 20 minutes.

    python -m benchmarks.streaming [FORM ...]
"""

import bz2
import io
import lzma
import sys
import tempfile
import zipfile
from pathlib import Path

import fastavro

from benchmarks.figures import Figure, show
from benchmarks.staged import staged
from headrace.files.readers.compression import zstd

TARGET = 1.2
ROWS = [
    {"id": n, "day": f"2026-03-{n % 28 + 1:02d}", "note": f"{n * 7919 % 10**6:06d} " * 25}
    for n in range(5000)
]


def text(row_format):
    return "".join(row_format.format(**row) for row in ROWS).encode()


CSV = text("{id},{day},{note}\n")
NAMED = {"columns": {"id": "INT64", "day": "DATE", "note": "STRING"}}
BARE = NAMED | {"read": {"header": False}}


def avro():
    fields = [
        {"name": n, "type": t} for n, t in (("id", "long"), ("day", "string"), ("note", "string"))
    ]
    data, mark = io.BytesIO(), b"sixteen bytes ok"
    fastavro.writer(data, {"type": "record", "name": "r", "fields": fields}, ROWS, sync_marker=mark)
    header, _, blocks = data.getvalue().partition(mark)
    return header + mark, blocks, b""


# Each has its file's name, its start, the part that is repeated, its end, and its settings.
FORMS = {
    "zip": ("a.zip", b"", CSV, b"", BARE),
    "bzip2": ("a.csv.bz2", b"", bz2.compress(CSV), b"", BARE),
    "xz": ("a.csv.xz", b"", lzma.compress(CSV), b"", BARE),
    "zstd": ("a.csv.zst", b"", zstd.compress(CSV), b"", BARE),
    "Avro": ("a.avro", *avro(), {}),
    "XML": (
        "a.xml",
        b"<all>",
        text('<r id="{id}"><day>{day}</day><note>{note}</note></r>\n'),
        b"</all>",
        {"read": {"records": "all.r"}},
    ),
    "envelope": (
        "a.json",
        b'{"data": [',
        text('{{"id": {id}, "day": "{day}", "note": "{note}"}},\n'),
        b"{}]}",
        {"read": {"records": "data"}},
    ),
    "fixed": (
        "a.txt",
        b"",
        text("{id:<6}{day}{note}\n"),
        b"",
        NAMED | {"read": {"header": False, "widths": [6, 10, 175]}},
    ),
}


def peak(folder, form, size):
    name, start, part, end, settings = FORMS[form]
    path, repeats = Path(folder, name), size // len(CSV)
    with path.open("wb") as file:
        if form == "zip":
            archive = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
            with archive, archive.open("a.csv", "w") as member:
                member.writelines([part] * repeats)
        else:
            file.writelines([start, *[part] * repeats, end])
    result = staged(path, **settings)
    path.unlink()
    if result.rows != repeats * len(ROWS):
        raise SystemExit(f"{form}: {result}")
    return result.megabytes


def figures(forms=FORMS):
    with tempfile.TemporaryDirectory() as folder:
        for form in forms:
            small, large = (peak(folder, form, size) for size in (10**8, 10**9))
            sizes = f"{large:.0f} MB", f"100 MB: {small:.0f} MB"
            yield Figure(f"Memory for 1 GB of {form}", *sizes, large / small, TARGET)


if __name__ == "__main__":
    show(figures(sys.argv[1:] or FORMS))
