"""Which keys and partitions a file's rows lie in, so that a correction can pass over most files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING

from msgspec.structs import replace

from headrace.files.names import SOURCE_URI, UPLOADED_AT
from headrace.ports.warehouse import Field
from headrace.state.uploads import Spans, Upload
from headrace.tables.modes.base import MAX_PARTITIONS
from headrace.tables.schema import WriteSettings

if TYPE_CHECKING:
    import polars as pl

# The types that Polars, Python and BigQuery sort alike.
SORTED_ALIKE = ("INT64", "NUMERIC", "STRING", "DATE", "DATETIME", "TIMESTAMP")
_UNITS = {"hour": "1h", "day": "1d", "month": "1mo", "year": "1y"}
_TEXT_LENGTH = 32
_NAME = "_upload"


@dataclass
class Extent:
    rows: int = 0
    # Every bound that was seen, or None once the column has had a NULL.
    bounds: dict[str, list[float | str] | None] = field(default_factory=dict)
    partitions: set[str] = field(default_factory=set)

    def add(self, other: "Extent") -> None:
        self.rows += other.rows
        self.partitions |= other.partitions
        for name, bounds in other.bounds.items():
            own = self.bounds.get(name, [])
            self.bounds[name] = None if own is None or bounds is None else own + bounds

    def spans(self, fields: Sequence[Field]) -> Spans:
        known = {field.name for field in fields if field.type in SORTED_ALIKE}
        return {n: (min(b), max(b)) for n, b in self.bounds.items() if b and n in known}


class Extents:
    """Measures the parts of a staging. Only those that it keeps in the end count."""

    def __init__(self, settings: WriteSettings, by_part: dict[str, dict[str, Extent]]) -> None:
        self._settings, self._by_part = settings, by_part
        self._columns = {*identifying(settings), partition_column(settings)} - {""}

    def measure(self, name: str, rows: "pl.DataFrame") -> None:
        if self._columns:
            self._by_part[name] = self.of_rows(rows)

    def of_parts(self, names: Iterable[str]) -> dict[str, Extent]:
        """By the name of each upload."""
        whole: dict[str, Extent] = {}
        for name in names:
            for upload, extent in self._by_part.get(name, {}).items():
                whole.setdefault(upload, Extent()).add(extent)
        return whole

    def described(self, upload: Upload, extent: Extent | None, fields: Sequence[Field]) -> Upload:
        extent, has_partitions = extent or Extent(), self._settings.mode == "replace_partitions"
        partitions = tuple(sorted(extent.partitions)) if has_partitions else None
        return replace(upload, spans=extent.spans(fields), partitions=partitions)

    def of_rows(self, rows: "pl.DataFrame") -> dict[str, Extent]:
        import polars as pl

        if rows.is_empty():
            return {}
        names = sorted(self._columns & set(rows.columns))
        measures = [pl.len().alias("rows")]
        for n, name in enumerate(names):
            column = pl.col(name)
            measures += [column.min().alias(f"low_{n}"), column.max().alias(f"high_{n}")]
            measures.append(column.has_nulls().alias(f"nulls_{n}"))
        column_name = partition_column(self._settings)
        is_dated = column_name in names and rows.schema[column_name].is_temporal()
        if self._settings.mode == "replace_partitions" and is_dated:
            # One more than a job may write is enough, since such a load is refused.
            starts = partition_start(self._settings).unique().head(MAX_PARTITIONS + 1)
            measures.append(starts.implode().alias("partitions"))
        upload = {"_uri": pl.col(SOURCE_URI), "_time": pl.col(UPLOADED_AT)}
        if all(rows[name].min() == rows[name].max() for name in (SOURCE_URI, UPLOADED_AT)):
            files = rows.select(*measures, **{name: c.first() for name, c in upload.items()})
        else:
            files = rows.group_by(c.alias(name) for name, c in upload.items()).agg(measures)
        files = files.rename({"_uri": SOURCE_URI, "_time": UPLOADED_AT})
        return {
            row[_NAME]: Extent(
                rows=row["rows"],
                bounds={
                    name: None
                    if row[f"nulls_{n}"]
                    else [bound(row[f"low_{n}"]), bound(row[f"high_{n}"])]
                    for n, name in enumerate(names)
                },
                partitions=set(map(partition_name, row.get("partitions", ()))),
            )
            for row in files.with_columns(upload_of_row().alias(_NAME)).iter_rows(named=True)
        }


def identifying(settings: WriteSettings) -> list[str]:
    """The columns in which two rows must agree for one to hide the other."""
    names = [*settings.keys, *(settings.order_by[:1] if settings.mode == "history" else ())]
    return [name.lower() for name in names if not name.startswith("_")]


def partition_column(settings: WriteSettings) -> str:
    name = (settings.layout.partition_by or "").lower()
    return "" if name.startswith("_") and name != UPLOADED_AT else name


def partition_start(settings: WriteSettings) -> "pl.Expr":
    import polars as pl

    name = (settings.layout.partition_by or "").lower()
    return pl.col(name).dt.truncate(_UNITS[settings.layout.granularity])


def partition_name(start: date | None) -> str:
    return "" if start is None else str(bound(start))


def upload_of_row() -> "pl.Expr":
    """As `upload_name` gives it."""
    import polars as pl

    time = pl.col(UPLOADED_AT).dt.epoch("us").cast(pl.String).str.zfill(20)
    return pl.concat_str(time, pl.col(SOURCE_URI).cast(pl.String), separator=" ")


def bound(value: object) -> float | str:
    """A plain value that keeps the order, though two that differ may become equal."""
    if isinstance(value, int | Decimal):
        return float(value)
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return str(value)[:_TEXT_LENGTH]


def overlap(one: Spans, other: Spans) -> bool:
    return not any(
        _is_below(one[name][1], other[name][0]) or _is_below(other[name][1], one[name][0])
        for name in one.keys() & other.keys()
    )


def _is_below(one: float | str, other: float | str) -> bool:
    if isinstance(one, str) and isinstance(other, str):
        return one < other
    return not isinstance(one, str) and not isinstance(other, str) and one < other
