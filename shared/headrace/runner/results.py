"""What a function returns or yields, as Parquet or as JSON, with no value changed."""

import datetime
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import batched, groupby
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

PART_BYTES = 32_000_000
_DICTS_AT_ONCE = 20_000
_KINDS = "Arrow data, a pandas or Polars frame, or dicts"
# The types that may share a column. pyarrow would let a date cut short a datetime beside it.
_MIXES = ({int, float}, {int, Decimal}, {bytes, bytearray})


class BadResult(Exception):
    """Its message says it all, so it is shown without a traceback."""


def parquet_parts(result: object, left_out: Sequence[str]) -> Iterator[bytes]:
    held: list[Any] = []
    size = 0
    for table in _tables(result):
        table = table.drop_columns([name for name in table.column_names if name in left_out])
        step = max(table.num_rows * PART_BYTES // max(table.nbytes, 1), 1)
        for start in range(0, max(table.num_rows, 1), step):
            if held and (size >= PART_BYTES or table.schema != held[0].schema):
                yield _parquet(held)
                held, size = [], 0
            held.append(table.slice(start, step))
            size += held[-1].nbytes
    if held:
        yield _parquet(held)


def as_json(value: object) -> str:
    """A Decimal keeps its digits, as a JSON number."""
    match value:
        case Mapping():
            pairs = (f"{json.dumps(str(key))}: {as_json(inner)}" for key, inner in value.items())
            return f"{{{', '.join(pairs)}}}"
        case list() | tuple():
            return f"[{', '.join(map(as_json, value))}]"
        case Decimal() if value.is_finite():
            return str(value)
        case datetime.date() | datetime.time():
            return json.dumps(value.isoformat())
        case pa.Scalar():
            return as_json(value.as_py())
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        shown = repr(value) if isinstance(value, float | Decimal) else f"a {type(value).__name__}"
        mend = " To write rows, give the step a `table`." * (_as_arrow(value) is not None)
        raise BadResult(f"JSON cannot hold {shown}, which the function returned.{mend}") from None


def _tables(result: object) -> Iterator[Any]:
    if result is None:
        raise BadResult("The function returned None. Return its rows, or [] if there are none.")
    if isinstance(result, Mapping):
        if result and all(isinstance(value, list) for value in result.values()):
            raise BadResult(
                "The function returned a dict of lists, which may be one row or many. "
                "Return pyarrow.table(columns), or [row]."
            )
        result = [result]
    if (reader := _as_arrow(result)) is not None:
        yield reader.schema.empty_table()
        yield from (pa.Table.from_batches([batch]) for batch in reader)
    elif isinstance(result, Iterable) and not isinstance(result, str | bytes):
        for are_dicts, items in groupby(result, lambda item: isinstance(item, Mapping)):
            if are_dicts:
                # Copied, since a generator may yield one dict again and again.
                yield from map(_of_dicts, batched(map(dict, items), _DICTS_AT_ONCE, strict=False))
            else:
                yield from (table for item in items for table in _tables(item))
    else:
        raise BadResult(f"The function gave a {type(result).__name__}. Give {_KINDS}.")


def _as_arrow(value: Any) -> Any:
    """A RecordBatchReader, if it is a frame of any kind."""
    match type(value).__module__.partition(".")[0], type(value).__name__:
        case "pandas", "DataFrame":
            # An index without a name only counts the rows.
            is_named = any(name is not None for name in value.index.names)
            frame = value.reset_index() if is_named else value
            value = pa.Table.from_pandas(frame, preserve_index=False)
        case "polars", "LazyFrame":
            value = value.collect().to_arrow()
        case "polars", "DataFrame":
            value = value.to_arrow()
    is_arrow = hasattr(value, "__arrow_c_stream__") and hasattr(value, "schema")
    # A reader is kept as it is, so that an error inside it keeps its traceback.
    if isinstance(value, pa.RecordBatchReader):
        return value
    return pa.RecordBatchReader.from_stream(value) if is_arrow else None


def _of_dicts(rows: Sequence[Mapping[Any, Any]]) -> Any:
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({str(name): _column(name, [row.get(name) for row in rows]) for name in names})


def _column(name: str, values: list[Any]) -> Any:
    kinds = {type(value) for value in values} - {type(None)}
    if any(issubclass(kind, Mapping | list | tuple) for kind in kinds):
        texts = [None if value is None else as_json(value) for value in values]
        return pa.array(texts, pa.json_())
    timed = (value for value in values if isinstance(value, datetime.datetime | datetime.time))
    zones = {value.tzinfo is None for value in timed}
    if len(zones) > 1 or (datetime.time in kinds and zones == {False}):
        raise BadResult(f"Column {name} has times of which only some keep their time zone.")
    if len(kinds) > 1 and not any(kinds <= mix for mix in _MIXES):
        listed = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise BadResult(f"Column {name} mixes {listed}. Give all its values one type.")
    is_wide = int in kinds and any(type(v) is int and not -(2**63) <= v < 2**63 for v in values)
    if Decimal in kinds or (is_wide and kinds == {int}):
        values = [None if value is None else Decimal(value) for value in values]
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise BadResult(f"Column {name} cannot be written as it is: {error}") from None


def _parquet(tables: Sequence[Any]) -> bytes:
    part = io.BytesIO()
    pq.write_table(pa.concat_tables(tables), part, write_statistics=False)
    return part.getvalue()
