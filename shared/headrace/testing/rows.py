"""The rows that a test writes out: their types, and how they compare with real ones."""

import base64
import io
import json
import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, get_args

from msgspec.structs import replace

from headrace.core.errors import BadInput
from headrace.files.input_file import InputFile
from headrace.files.reports.values import plain
from headrace.files.settings import ColumnType, FileSettings, ReadSettings
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Field
from headrace.project.pipeline_tests import Row
from headrace.spec.base import suggest
from headrace.testing.cases import as_json

MAX_ROWS = 100_000
_SHOWN_ROWS = 10
# Beyond these, the order in which a sum was taken shows.
_FLOAT_DIGITS = 14
_DECLARABLE = get_args(get_args(ColumnType)[0])
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_TIME_TYPES = {
    "DATE": _DAY,
    "DATETIME": _DAY + _CLOCK,
    "TIMESTAMP": rf"{_DAY}{_CLOCK}(Z| UTC|[+-]\d\d(:\d\d)?)",
}


@dataclass(frozen=True)
class Table:
    fields: Sequence[Field]
    rows: Sequence[Row]


def read_file(
    name: str, content: bytes, fields: Iterable[Field] = (), read: ReadSettings | None = None
) -> Table:
    """As `load` reads it. A column that is one of `fields` has that type."""
    # Polars is slow to import, and many tests read no file.
    from headrace.files.preview import preview

    version = ObjectInfo(
        bucket="", name=name, generation="", size=len(content), created=datetime.now(UTC)
    )
    columns = {
        field.name: field.type
        for field in fields
        if field.type in _DECLARABLE and field.mode != "REPEATED" and field.name[0] != "_"
    }
    settings = FileSettings.model_validate(
        {"columns": columns, "new_columns": "add", "read": read or {}}
    )
    found = preview(InputFile(version, lambda: io.BytesIO(content)), settings, limit=MAX_ROWS)
    if found.faults:
        raise BadInput(f"{name} {found.faults[0]}")
    if found.rows_good > MAX_ROWS:
        raise BadInput(f"{name} has over {MAX_ROWS:,} rows, which is more than a test takes.")
    return Table(found.fields, found.rows)


def inferred_type(name: str, values: Iterable[Any]) -> str:
    kinds = {_type_of(value) for value in values if value is not None}
    for family in (("INT64", "NUMERIC", "BIGNUMERIC"), (*_TIME_TYPES, "STRING")):
        if len(kinds) > 1 and kinds <= set(family):
            return max(kinds, key=family.index) if "INT64" in family else "STRING"
    if len(kinds) > 1:
        found = " and ".join(sorted(kinds))
        raise BadInput(f"column {name} mixes {found}. Give its type under `columns`.")
    return kinds.pop() if kinds else "STRING"


def _type_of(value: Any) -> str:
    match value:
        case bool():
            return "BOOL"
        case int() if -(2**63) <= value < 2**63:
            return "INT64"
        case int() | Decimal():
            return "NUMERIC" if _fits_numeric(Decimal(value)) else "BIGNUMERIC"
        case str():
            return next(
                (k for k, form in _TIME_TYPES.items() if re.fullmatch(form, value)), "STRING"
            )
    return "JSON"


def _fits_numeric(number: Decimal) -> bool:
    whole, _, fraction = f"{number.copy_abs():f}".partition(".")
    return len(whole) <= 29 and len(fraction.rstrip("0")) <= 9


def typed(value: Any, field: Field) -> Any:
    """The value as BigQuery's client gives it. Raises BadInput if the column cannot hold it."""
    if field.mode == "REPEATED" and isinstance(value, list | None):
        return [typed(each, replace(field, mode="NULLABLE")) for each in value or ()]
    if value is None:
        return None
    if field.mode != "REPEATED":
        with suppress(ValueError, ArithmeticError):
            return _converted(value, field)
    kind = "ARRAY" if field.mode == "REPEATED" else field.type
    raise BadInput(f"column {field.name} is {kind}, which cannot hold {shown(value)}.")


def _converted(value: Any, field: Field) -> Any:
    if field.type == "JSON":
        return as_json(value)
    if field.type == "STRUCT" and isinstance(value, dict):
        return dict(
            zip((f.name for f in field.fields), typed_row(value, field.fields), strict=True)
        )
    if field.type == "STRUCT" or isinstance(value, dict | list):
        raise ValueError
    text = str(value).lower() if isinstance(value, bool) else str(plain(value))
    match field.type:
        case "INT64" if -(2**63) <= (number := Decimal(text)) < 2**63 and number % 1 == 0:
            return int(number)
        case "NUMERIC" if _fits_numeric(number := Decimal(text)):
            return number
        case "BIGNUMERIC":
            return Decimal(text)
        case "FLOAT64":
            return float(re.sub(r"\.(?=inf|nan)", "", text.lower()))
        case "BOOL" if text.lower() in ("true", "false"):
            return text.lower() == "true"
        case "DATE":
            return date.fromisoformat(text)
        case "TIME":
            return time.fromisoformat(text)
        case "DATETIME" if (local := datetime.fromisoformat(text)).tzinfo is None:
            return local
        case "TIMESTAMP":
            timestamp = datetime.fromisoformat(text.replace(" UTC", "Z"))
            return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).astimezone(UTC)
        case "BYTES":
            return base64.b64decode(text, validate=True)
        case "INT64" | "NUMERIC" | "BOOL" | "DATETIME":
            raise ValueError
    return text


def typed_row(row: Row, fields: Sequence[Field]) -> tuple[Any, ...]:
    """A column that the row leaves out is NULL."""
    names = {field.name.lower(): field.name for field in fields}
    for name in row:
        if name.lower() not in names:
            raise BadInput(f'there is no column "{name}". {suggest(name, names.values())}')
    values = {name.lower(): value for name, value in row.items()}
    if len(values) < len(row):
        raise BadInput("a row names a column twice. BigQuery's names ignore case.")
    return tuple(typed(values.get(field.name.lower()), field) for field in fields)


def comparable(value: Any) -> Hashable:
    """Equal for two values exactly if a test takes them for the same."""
    match value:
        case dict():
            return frozenset((key, comparable(inner)) for key, inner in value.items())
        case list() | tuple():
            return tuple(map(comparable, value))
        case bool():
            return "BOOL", value
        case float():
            return Decimal(f"{value:.{_FLOAT_DIGITS}g}") if math.isfinite(value) else str(value)
    return value if isinstance(value, Hashable) else str(value)


def differences(expected: Sequence[Row], actual: Table, ignore: Sequence[str]) -> list[str]:
    """How the rows differ, whatever their order, as lines for a person. Raises BadInput."""
    ignored = {name.lower() for name in ignore}
    named = {name.lower() for row in expected for name in row}
    # So that a mistyped name is reported.
    typed_row(dict.fromkeys(ignored), actual.fields)
    fields = [
        field
        for field in actual.fields
        if field.name.lower() not in ignored
        and (field.name[0] != "_" or field.name.lower() in named)
    ]
    wanted = [
        typed_row({k: v for k, v in row.items() if k.lower() not in ignored}, fields)
        for row in expected
    ]
    found = [tuple(row[field.name] for field in fields) for row in actual.rows]
    missing, extra = _without(wanted, found), _without(found, wanted)
    if not missing and not extra:
        return []
    lines = [f"expected {_count(len(wanted))} and found {_count(len(found))}, which differ."]
    lines += _side_by_side([field.name for field in fields], missing, extra)
    unnamed = [f.name for f in fields if f.name.lower() not in named] if expected else []
    if left_out := [name for name in unnamed if any(row[name] is not None for row in actual.rows)]:
        listed = ", ".join(left_out)
        lines.append(f"The test leaves out {listed}. Add the values, or `ignore: [{listed}]`.")
    return lines


type _Values = tuple[Any, ...]


def _without(rows: Sequence[_Values], others: Sequence[_Values]) -> list[_Values]:
    remaining, left = Counter(map(comparable, others)), []
    for row in rows:
        remaining[key := comparable(row)] -= 1
        if remaining[key] < 0:
            left.append(row)
    return left


def _side_by_side(names: list[str], missing: list[_Values], extra: list[_Values]) -> list[str]:
    """Each missing row beside the real one that is most like it."""

    def differing(one: _Values, other: _Values) -> list[str]:
        triples = zip(names, one, other, strict=True)
        return [name for name, a, b in triples if comparable(a) != comparable(b)]

    def line(label: str, row: _Values) -> str:
        return f"{label:<11} {shown(dict(zip(names, row, strict=True)))}"

    lines = []
    for row in missing[:_SHOWN_ROWS]:
        closest = min(extra[:1000], key=lambda other: len(differing(row, other)), default=None)
        columns = differing(row, closest) if closest else names
        if closest and (len(columns) < len(names) or len(missing) == len(extra) == 1):
            extra.pop(next(n for n, other in enumerate(extra) if other is closest))
            lines += [line("expected:", row), f"{line('actual:', closest)}  # {', '.join(columns)}"]
        else:
            lines.append(line("missing:", row))
    lines += [line("unexpected:", row) for row in extra[:_SHOWN_ROWS]]
    if more := len(missing[_SHOWN_ROWS:]) + len(extra[_SHOWN_ROWS:]):
        lines.append(f"and {more:,} more")
    return lines


def _count(rows: int) -> str:
    return f"{rows:,} row{'s' * (rows != 1)}"


def shown(value: Any) -> str:
    """As YAML that can be pasted into a test."""
    match value:
        case Mapping():
            keys = (key if re.fullmatch(r"[\w./-]+", key) else shown(key) for key in value)
            pairs = zip(keys, map(shown, value.values()), strict=True)
            return f"{{{', '.join(f'{key}: {inner}' for key, inner in pairs)}}}"
        case list():
            return f"[{', '.join(map(shown, value))}]"
        case Decimal() | date():
            return str(plain(value))
    return json.dumps(plain(value), ensure_ascii=False)
