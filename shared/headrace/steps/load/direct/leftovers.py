"""The rows that the SQL left alone, read by the function as those of a small file."""

import csv
import io
import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from headrace.core.errors import BadInput
from headrace.engine.step import StepContext
from headrace.files.conversion import Convention
from headrace.files.input_file import InputFile
from headrace.files.progress import Staging
from headrace.files.readers.base import BLOCK_CELLS, Block, Request, Sheet, text_cells
from headrace.files.readers.margins import REPEATED, repeats_header
from headrace.files.readers.records import blocks_of_lines
from headrace.files.rejects import Fault, shown
from headrace.files.staging import Excerpt
from headrace.steps.load.checkpoint import Direct, DirectFile
from headrace.steps.load.direct import parquet
from headrace.steps.load.direct.queries import MAX_LEFTOVERS
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.staging import convert

MAX_LEFTOVER_BYTES = 50_000_000

type _Rows = Sequence[Sequence[str | None]]


def stage(context: StepContext, settings: LoadSettings, direct: Direct, job_id: str) -> Staging:
    """Convert the result of the job that ran `direct.leftovers`. Raises if a file fails."""
    rows, plain, is_whole = _fetched(context, job_id)
    if not rows and is_whole:
        return Staging()
    sources, excerpts = [], {}
    for number in sorted(rows):
        file = direct.files[number]
        sources.append(source := _source(context, file))
        excerpts[file.version] = Excerpt(
            blocks=partial(_blocks, source, rows[number]),
            other_rows=plain[number],
            conventions={name: {"number": Convention(choice=0)} for name in file.point_columns},
        )
    if not is_whole:
        # A share cannot be judged on some of the rows.
        is_count = isinstance(settings.max_rejected, int)
        settings = settings if is_count else settings.model_copy(update={"max_rejected": "100%"})
    known = [field.name for field in direct.staged.fields]
    result = convert(
        context, settings, sources, direct.table_fields, wanted=known, excerpts=excerpts
    )
    name = sources[0].version.name
    if not is_whole:
        example = ", ".join(cell or "" for cell in json.loads(rows[min(rows)][0]))
        raise BadInput(
            f"{name} has rows such as {shown(example)}, which are bad or not in plain form. A load "
            f"with a file over direct_above takes {MAX_LEFTOVERS:,} of those, of "
            f"{MAX_LEFTOVER_BYTES:,} bytes in all. Write numbers and dates like 1234.5 and "
            '2026-03-01, with read.decimal: "." if the file has semicolons. Otherwise split the '
            "large file, or raise direct_above."
        )
    if new := [field.name for field in result.fields if field.name not in known]:
        raise BadInput(
            f"The column {new[0]} first appears after the start of a file, in a load with {name}. "
            "In a file over direct_above that is too late: declare the column."
        )
    return result


def _fetched(context: StepContext, job_id: str) -> tuple[dict[int, list[str]], Counter[int], bool]:
    """By file, its leftovers and the count of its other rows; and whether these are all."""
    rows, plain, count, size = defaultdict[int, list[str]](list), Counter[int](), 0, 0
    for number, cells, copies in context.services.warehouse.result(job_id).rows:
        if cells is None:
            plain[number] = copies
            continue
        count, size = count + copies, size + copies * len(cells)
        if count > MAX_LEFTOVERS or size > MAX_LEFTOVER_BYTES:
            rows[number].append(cells)
            return rows, plain, False
        rows[number] += [cells] * copies
    return rows, plain, True


def _source(context: StepContext, file: DirectFile) -> InputFile:
    values = {name: partial(str, text) for name, text in file.values.items()}
    return InputFile(file.version, partial(context.services.objects.open, file.version), values)


def _blocks(source: InputFile, rows: list[str], sheet: Sheet, request: Request) -> Iterator[Block]:
    # Sorted, so that converting them again gives the same rejects.
    cells = map(json.loads, sorted(rows))
    headers = next(sheet.blocks).headers
    if sheet.form.format == "json":
        # The file has these keys, even if the leftovers lack them.
        yield Block(headers, text_cells([()] * len(headers), ()), str)
        yield from blocks_of_lines((line for [line] in cells), request.name)
        return
    size, first = max(BLOCK_CELLS // len(json.loads(rows[0])), 1), 1
    for batch in itertools.batched(cells, size, strict=False):
        if sheet.form.format == "parquet":
            yield from parquet.blocks(source, request, batch)
        else:
            yield _csv_block(batch, first, headers, sheet.form.delimiter or ",", request)
        first += size


def _csv_block(
    rows: _Rows, first: int, headers: Sequence[str], delimiter: str, request: Request
) -> Block:
    def original(line: int) -> str:
        cells, quote = [cell or "" for cell in rows[line - first]], request.settings.quote
        if not quote:
            return delimiter.join(cells)
        csv.writer(text := io.StringIO(), delimiter=delimiter, quotechar=quote).writerow(cells)
        return text.getvalue().removesuffix("\r\n")

    kept, faults = {}, []
    for line, row in enumerate(rows, first):
        if repeats_header([cell or "" for cell in row], headers):
            faults.append(Fault(line, None, original(line), REPEATED))
        else:
            kept[line] = [cell or None for cell in row]
    columns = list(zip(*kept.values(), strict=True)) or [()] * len(headers)
    return Block(headers, text_cells(columns, list(kept)), original, faults=faults)
