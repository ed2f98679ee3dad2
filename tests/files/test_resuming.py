"""A staging that pauses wherever it can gives what one in a single turn gives."""

import gzip
import json

import msgspec
import polars as pl
import pytest

from headrace.files import parts
from headrace.files.progress import Paused, Progress
from headrace.files.readers import base, parquet, xml
from headrace.files.settings import FileSettings
from headrace.files.staging import Refused, to_parquet
from tests.files.reading import as_parquet, source, zipped

ROWS = [{"id": n, "day": f"03/{n // 40 * 20 + 4:02d}/2026", "n": str(n)} for n in range(60)]
ROWS[17]["id"] = "x"
CSV = "id,day,n\n" + "".join(f'{r["id"]},{r["day"]},"{r["n"]}"\n' for r in ROWS)
ELEMENTS = "".join(f"<r><id>{r['id']}</id><n>{r['n']}</n></r>\n" for r in ROWS)
CASES = {
    "misread and retyped": ({"a.csv": f"\ufeff{CSV}60,03/04/2026,é\n"}, {}),
    "trailer": ({"a.csv": CSV + "T,60,1770"}, {"trailer": {"rows": 2, "sums": {"n": 3}}}),
    "wrong trailer": ({"a.csv": CSV + "T,61\n"}, {"trailer": {"rows": 2}}),
    "count": ({"a.csv": f"Title\n{CSV}\n(60 rows affected)\n"}, {"header_row": 2}),
    "utf-16": ({"a.csv": CSV.encode("utf-16")}, {"encoding": "utf-16"}),
    "gzip": ({"a.csv.gz": gzip.compress(CSV.encode())}, {}),
    "zip": ({"a.zip": zipped({"a.csv": CSV, "b.csv": CSV})}, {"members": "*"}),
    "batch": ({"a.csv": CSV, "b.csv": CSV + "x,,\n" * 3, "c.csv": CSV}, {}),
    "lines": ({"a.jsonl": "\n".join(map(json.dumps, ROWS))}, {}),
    "fixed": (
        {"a.txt": "id n\n" + "".join(f"{r['id']:<3}{r['n']}\n" for r in ROWS)},
        {"widths": [3, 2]},
    ),
    "xml": ({"a.xml": f"<all>{ELEMENTS}</all>"}, {"records": "all.r"}),
    "parquet": (
        {"a.parquet": as_parquet({"id": range(60), "n": ["a"] * 60}, row_group_size=25)},
        {},
    ),
}


def staged(files, read, *, pauses):
    kept, rejects, stored, turns = [], [], msgspec.msgpack.encode(Progress()), 0
    columns = {"id": "INT64"}
    while True:
        turns += 1
        try:
            result = to_parquet(
                [source(*file) for file in files.items()],
                FileSettings(columns=columns, new_columns="add", max_rejected=2, read=read),
                keep=lambda part: kept.append(part) or str(len(kept) - 1),
                quarantine=lambda some: rejects.append(some) or str(len(rejects) - 1),
                sets_aside=len(files) > 1,
                progress=msgspec.msgpack.decode(stored, type=Progress),
                should_pause=lambda *_: pauses,
            )
        except Paused as pause:
            stored = msgspec.msgpack.encode(pause.progress)
        except Refused as refusal:
            return turns, str(refusal)
        else:
            rows = [row for name in result.parts for row in pl.read_parquet(kept[int(name)]).rows()]
            bad = [
                row for name in result.rejects for each in rejects[int(name)] for row in each.rows
            ]
            counts = result.rows, result.rejected, result.refused, result.filled
            return turns, (result.fields, rows, bad, result.notes, counts)


@pytest.mark.parametrize("case", CASES)
def test_pausing_changes_nothing(monkeypatch, case):
    monkeypatch.setattr(base, "BLOCK_BYTES", 120)
    monkeypatch.setattr(parts, "PART_BYTES", 1000)
    monkeypatch.setattr(parquet, "BLOCK_CELLS", 20)
    monkeypatch.setattr(xml, "BLOCK_CELLS", 20)
    (turns, paused), (_, whole) = (staged(*CASES[case], pauses=each) for each in (True, False))
    assert (turns > 2, paused) == (True, whole)
    assert isinstance(whole, str) == (case == "wrong trailer")
