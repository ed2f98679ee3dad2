"""Reading, typing, checking and staging one table in seven file forms, against bare Polars.

The baseline is told each form's conventions, checks nothing, and produces the same types and the
same Parquet (snappy, no statistics). Headrace finds the conventions and infers the types, and also
writes its four columns of provenance. The workbook has a fifth of the rows.

Then every hundredth row is made bad, in turn by a word for a number, a date that does not exist, a
broken line, an amount below its `min` and an empty key, as far as the form can hold each. That file
is compared with the clean one, both with declared columns, and its rejects are encoded for storage.

Each measurement is the CPU time of a new process, after it has read a small file of the same form,
so start-up is left out. Both sides have the allocator's settings that Headrace gives Polars. The
contenders take turns, and each one's best round counts.

    python -m benchmarks.formats [--rows 500000] [--rounds 3] [--form parquet ...] [--folder DIR]
"""

import argparse
import io
import multiprocessing
import random
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

# isort: split
# Before Polars, as in the worker, since it sets up the allocators.
import headrace.files  # noqa: F401

# isort: split
import polars as pl

from benchmarks.figures import ratio, show
from headrace.files.input_file import InputFile
from headrace.files.settings import FileSettings
from headrace.files.staging import to_parquet
from headrace.ports.objects import ObjectInfo


class Form(NamedTuple):
    title: str
    extension: str
    target: float = 2
    share_of_rows: float = 1


FORMS = {
    "iso": Form("CSV with ISO dates", "csv", target=1.25),
    "ragged": Form("CSV with some short rows", "csv"),
    "european": Form("European CSV", "csv"),
    "american": Form("US CSV", "csv"),
    "jsonl": Form("JSON Lines", "jsonl"),
    "parquet": Form("Parquet", "parquet"),
    "excel": Form("Excel", "xlsx", share_of_rows=0.2),
}
TARGET_WITH_BAD_ROWS = 1.5
WARM_UP_ROWS = 2000
SHORT_ROWS = 40
TYPES = {
    "id": "INT64",
    "customer_id": "INT64",
    "sku": "STRING",
    "status": "STRING",
    "country": "STRING",
    "quantity": "INT64",
    "amount": "NUMERIC",
    "order_date": "DATE",
    "updated_at": "DATETIME",
    "note": "STRING",
}
DECLARED = TYPES | {"amount": {"type": "NUMERIC", "min": 0}}
# The formats of a date, and of a date with a time.
ISO = "%Y-%m-%d", "%Y-%m-%d %H:%M:%S"
DATES = {
    "european": ("%d.%m.%Y", "%d.%m.%Y %H:%M:%S"),
    "american": ("%m/%d/%Y", "%m/%d/%Y %I:%M:%S %p"),
}


def orders(rows):
    rng, start = random.Random(7), datetime.fromisoformat("2024-01-01")
    at = [start + timedelta(seconds=rng.randrange(31_000_000)) for _ in range(rows)]
    cents = [rng.randrange(100, 999_999) for _ in at]
    return pl.DataFrame(
        {
            "id": range(1, rows + 1),
            "customer_id": [rng.randrange(200_000) for _ in at],
            "sku": [f"SKU-{rng.randrange(99_999):05d}" for _ in at],
            "status": rng.choices(("placed", "shipped"), k=rows),
            "country": rng.choices(("DE", "ID", "JP"), k=rows),
            "quantity": [rng.randrange(1, 20) for _ in at],
            "amount": [f"{each // 100}.{each % 100:02d}" for each in cents],
            "order_date": [each.date() for each in at],
            "updated_at": at,
            "note": rng.choices(("leave at the front desk", "gift, wrap with care"), k=rows),
        }
    )


def write(form, table, path, *, has_bad_rows=False):
    table = table.head(int(table.height * FORMS[form].share_of_rows))
    faults = ["minimum", "key"]
    faults += {"parquet": [], "excel": ["word", "date"]}.get(form, ["word", "date", "line"])
    bad = range(57, table.height, 100) if has_bad_rows else ()
    rows_with = {fault: list(bad[turn :: len(faults)]) for turn, fault in enumerate(faults)}
    amount, row = pl.col("amount"), pl.int_range(pl.len())
    table = table.with_columns(
        id=pl.when(~row.is_in(rows_with["key"])).then("id"),
        amount=pl.when(row.is_in(rows_with["minimum"])).then("-" + amount).otherwise(amount),
    )
    if form == "parquet":
        table.with_columns(amount.cast(pl.Decimal(12, 2))).write_parquet(path)
    elif form == "excel":
        write_workbook(table.with_columns(amount.cast(pl.Float64)), path, rows_with)
    else:
        path.write_text("\n".join(lines_of(form, table, rows_with)) + "\n")


def write_workbook(table, path, rows_with):
    import xlsxwriter

    with xlsxwriter.Workbook(path) as book:
        table.write_excel(book, sheet := book.add_worksheet())
        for row in rows_with["word"]:
            sheet.write_string(row + 1, table.columns.index("quantity"), "many")
        for row in rows_with["date"]:
            sheet.write_string(row + 1, table.columns.index("order_date"), "2024-02-30")


def lines_of(form, table, rows_with):
    day, timestamp = DATES.get(form, ISO)
    amount, row = pl.col("amount"), pl.int_range(pl.len())
    grouped = amount.str.replace(r"(\d)(\d{3}\.)", "${1},${2}")
    amounts = {
        "jsonl": amount.cast(pl.Float64),
        "american": grouped,
        "european": grouped.str.replace_many([",", "."], [".", ","]),
    }
    no_day = day.replace("%Y", "2024").replace("%m", "02").replace("%d", "30")
    table = table.with_columns(
        amounts.get(form, amount),
        pl.col("updated_at").dt.to_string(timestamp),
        quantity=pl.when(row.is_in(rows_with["word"])).then(-999).otherwise("quantity"),
        order_date=pl.when(row.is_in(rows_with["date"]))
        .then(pl.lit(no_day))
        .otherwise(pl.col("order_date").dt.to_string(day)),
    )
    delimiter = ";" if form == "european" else ","
    text = table.write_ndjson() if form == "jsonl" else table.write_csv(separator=delimiter)
    lines, header = text.splitlines(), form != "jsonl"
    for at in rows_with["word"]:
        lines[at + header] = re.sub(r"(?<=[,;:])-999(?=[,;])", '"many"', lines[at + header])
    for at in rows_with["line"]:
        line = lines[at + header]
        lines[at + header] = line[:-30] if form == "jsonl" else f"{line}{delimiter}surplus"
    for at in short_rows(form, table.height):
        lines[at] = lines[at].split(",SKU")[0]
    return lines


def short_rows(form, rows):
    return range(rows // SHORT_ROWS // 2, rows, rows // SHORT_ROWS) if form == "ragged" else ()


def with_polars(form, path):
    amount, (day, timestamp) = pl.col("amount"), DATES.get(form, ISO)
    if form == "parquet":
        table = pl.read_parquet(path)
    elif form == "excel":
        table = pl.read_excel(path)
    elif form == "jsonl":
        table = pl.read_ndjson(path)
    else:
        delimiter = ";" if form == "european" else ","
        table = pl.read_csv(path, separator=delimiter, schema_overrides={"amount": pl.String})
    if form == "european":
        amount = amount.str.replace_many([".", ","], ["", "."])
    elif form == "american":
        amount = amount.str.replace_all(",", "", literal=True)
    typed = [amount.cast(pl.Decimal(38, 9))]
    if form not in ("parquet", "excel"):
        typed += [pl.col("order_date").str.to_date(day)]
        typed += [pl.col("updated_at").str.to_datetime(timestamp)]
    table.with_columns(typed).write_parquet(io.BytesIO(), compression="snappy", statistics=False)
    return table.height, 0


def with_headrace(columns, form, path):
    size, now = path.stat().st_size, datetime.now(UTC)
    version = ObjectInfo(bucket="b", name=path.name, generation="1", size=size, created=now)
    staging = to_parquet(
        [InputFile(version, lambda: path.open("rb"))],
        FileSettings(columns=columns, max_rejected="5%"),
        keep=lambda part: "part",
        quarantine=lambda rejects: str(len(msgspec.json.encode(rejects))),
        keys=["id"],
        run_id="run",
    )
    types = {field.name: field.type for field in staging.fields}
    if not TYPES.items() <= types.items():
        raise RuntimeError(f"{path.name} was staged as {types}.")
    return staging.rows + staging.rejected, staging.rejected


def timed(read, form, small, large):
    read(form, small)
    began = time.process_time()
    counts = read(form, large)
    return time.process_time() - began, counts


def best_of(form, folder, rows, rounds):
    """The least CPU time of each contender."""
    height = int(rows * FORMS[form].share_of_rows)
    short = set(short_rows(form, height))
    bad = short | {row + 1 for row in range(57, height, 100)}
    contenders = {
        "polars": (with_polars, "clean", 0),
        "inferred": (partial(with_headrace, {}), "clean", len(short)),
        "declared": (partial(with_headrace, DECLARED), "clean", len(short)),
        "bad rows": (partial(with_headrace, DECLARED), "bad", len(bad)),
    }
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (read, state, rejected) in contenders.items():
            files = [file_of(folder, form, size, state) for size in (WARM_UP_ROWS, rows)]
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds, counts = process.submit(timed, read, form, *files).result()
            if counts != (height, rejected):
                raise SystemExit(f"{form}, {name}: rows read and rejected were {counts}.")
            times[name].append(seconds)
    return {name: min(each) for name, each in times.items()}


def file_of(folder, form, rows, state):
    return folder / f"{form}-{rows}-{state}.{FORMS[form].extension}"


def write_missing(folder, forms, rows):
    table = None
    for form in forms:
        for state in ("clean", "bad"):
            if not (path := file_of(folder, form, rows, state)).exists():
                table = orders(rows) if table is None else table
                write(form, table, path, has_bad_rows=state == "bad")


def figures(forms=FORMS, rows=500_000, rounds=3, folder=None):
    with tempfile.TemporaryDirectory() as name:
        (folder := folder or Path(name)).mkdir(parents=True, exist_ok=True)
        yield from figures_in(folder, forms, rows, rounds)


def figures_in(folder, forms, rows, rounds):
    for size in (WARM_UP_ROWS, rows):
        write_missing(folder, forms, size)
    with_bad_rows = []
    for form in forms:
        title, _, target, _ = FORMS[form]
        best = best_of(form, folder, rows, rounds)
        yield ratio(title, best["inferred"], best["polars"], target, "Polars")
        times = best["bad rows"], best["declared"]
        with_bad_rows.append(ratio(f"{title}, 1% bad rows", *times, TARGET_WITH_BAD_ROWS, "Clean"))
    yield from with_bad_rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--form", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--folder", type=Path, help="keep the files here, for the next run")
    arguments = parser.parse_args()
    show(figures(arguments.form, arguments.rows, arguments.rounds, arguments.folder))
