"""Reading an upload together with its fixes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl
from msgspec.structs import replace

from headrace.core.errors import BadInput
from headrace.files.events import events_in
from headrace.files.input_file import Choices
from headrace.files.names import (
    EVENT_FIELDS,
    FIX_LINE,
    FIX_LINEAGE,
    FIX_URI,
    SOURCE_LINE,
    SOURCE_MEMBER,
    SOURCE_URI,
    UPLOADED_AT,
)
from headrace.files.readers.events import event_columns
from headrace.files.rejects import FOOTER, Fault, RejectedRow, Rejects
from headrace.files.staging import too_many
from headrace.files.values.bulk import DTYPES
from headrace.ports.objects import ObjectInfo
from headrace.state.archive import open_upload
from headrace.state.uploads import Fix, Line, Upload
from headrace.steps.load.events import holds_events
from headrace.steps.load.rewrite.matching import match
from headrace.steps.load.rewrite.readings import Converted, Converter, Reading
from headrace.steps.load.settings import LoadSettings

_MEMBER = SOURCE_MEMBER.name
_LINE_SCHEMA = {"_member": pl.String, "_line": pl.Int64}


class FixRefused(BadInput):
    def __init__(self, message: str, layer: "Layer") -> None:
        super().__init__(f"{message}\nNothing was changed.")
        self.layer = layer


@dataclass
class Layer:
    """The upload, or one of its fixes."""

    file: ObjectInfo
    converted: Converted
    # In a fix of some rows: the line of the whole file that each of its own stands for.
    places: dict[Line, Line] | None = None
    # Those of its lines that the next fix stands for.
    fixed: set[Line] = field(default_factory=set)

    @property
    def rejected(self) -> dict[Line, RejectedRow]:
        rows = (row for each in self.converted.rejects for row in each.rows)
        return {(row.member or "", row.line): row for row in rows}

    @property
    def read(self) -> int:
        return self.converted.staging.rows + self.converted.staging.rejected

    @property
    def columns(self) -> set[str]:
        return set[str]().union(*self.converted.staging.filled.values())


class FixedUpload:
    def __init__(self, converter: Converter, upload: Upload, settings: LoadSettings) -> None:
        """Raises FixRefused."""
        self._converter, self._settings, self.upload = converter, settings, upload
        whole = max((n for n, fix in enumerate(upload.fixes) if fix.is_whole), default=-1)
        file, partial = (
            upload.fixes[whole].file if whole >= 0 else upload.file,
            upload.fixes[whole + 1 :],
        )
        # A share is judged on what is still rejected in the end.
        reading = _tolerant(settings, {}) if partial else settings
        base = Layer(file, converter.convert(reading, [converter.source(file, upload, reading)]))
        if base.converted.refusal:
            raise FixRefused(base.converted.refusal, base)
        converter.accept(base.converted.staging)
        self.layers = [base]
        settled = [self._add(fix) for fix in partial]
        self.upload = replace(upload, fixes=(*upload.fixes[: whole + 1], *settled))
        self.rejected = sum(len(layer.rejected.keys() - layer.fixed) for layer in self.layers)
        if partial and not settings.tolerates(self.rejected, base.read):
            raise self._too_many()

    def reading(self) -> Reading:
        stagings = [layer.converted.staging for layer in self.layers]
        fields = {f.name: f for staging in stagings if staging.rows for f in staging.fields}
        if any(member for layer in self.layers for member, _ in (layer.places or {}).values()):
            fields[_MEMBER] = SOURCE_MEMBER
        file, base = self.upload.file, self.layers[0]
        filled = {
            replace(file, name=file.name + each.name.removeprefix(base.file.name)): columns
            for each, columns in base.converted.staging.filled.items()
        } or {file: set[str]().union(*(layer.columns for layer in self.layers))}
        lineage = (*(FIX_LINEAGE if self.upload.fixes else ()), *(EVENT_FIELDS * self.has_events))
        fields = {name: each for name, each in fields.items() if each not in EVENT_FIELDS}
        return Reading([self.upload], [*fields.values(), *lineage], filled, self._frames)

    def _add(self, fix: Fix) -> Fix:
        """Returns it with the lines that it stands for."""
        below, layer = self.layers[-1], self._read(fix.file)
        rejected = below.rejected
        below.fixed = set(fix.lines or rejected)
        if not below.fixed:
            raise FixRefused(f"{below.file.name} has no rejected rows. Add --whole.", layer)
        if not fix.lines or fix.run_id == self._converter.context.run.id:
            self._refuse_if_whole(layer, len(below.fixed))
        self._converter.accept(layer.converted.staging)
        texts = {line: row.original for line, row in layer.rejected.items()}
        for rows in self._converter.frames(layer.converted.staging):
            values = pl.concat_str(_values(rows).cast(pl.String), separator=" ", ignore_nulls=True)
            texts |= {(m, n): t for m, n, t in rows.select(*_line_of(rows), values).iter_rows()}
        wanted = {n: rejected[n].original if n in rejected else "" for n in below.fixed}
        if self.has_events and len(texts) != len(wanted):
            raise FixRefused(
                f"{layer.file.name} has {len(texts):,} rows for {len(wanted):,} rejected events. A "
                "row takes its event's id by its position, so keep every line, even a bad one.",
                layer,
            )
        last = max(line for _, line in wanted)
        if len(texts) > len(wanted):
            last = max(
                [last, *(rows.select(pl.max(SOURCE_LINE)).item() or 0 for rows in self._frames())]
            )
        places = match(texts, wanted, last)
        layer.places = {n: (below.places or {}).get(place, place) for n, place in places.items()}
        self.layers.append(layer)
        return replace(fix, lines=tuple(sorted(below.fixed)))

    def _read(self, file: ObjectInfo) -> Layer:
        """As `rejects` exports rows, or under the header alone."""
        base, converter, first = self.layers[0], self._converter, None
        choices: dict[str, Choices] = dict(base.converted.staging.choices)
        choices.setdefault("", choices.get(min(base.rejected, default=("", 0))[0], {}))
        for way in _ways(self._settings):
            settings = _tolerant(self._settings, way)
            source = converter.source(file, self.upload, settings, choices)
            layer = Layer(file, converter.convert(settings, [source]))
            staging, refusal = layer.converted.staging, layer.converted.refusal
            if settings.read.footer_rows and not any(FOOTER in note for note in staging.notes):
                continue
            if not refusal and base.columns and (extra := layer.columns - base.columns):
                refusal = (
                    f"{file.name} has the column {min(extra)}, which {base.file.name} lacks. "
                    "Take it out, or hand in the whole file with --whole."
                )
            if not refusal:
                return layer
            first = first or FixRefused(refusal, layer)
        assert first, "The last way has no footer."
        raise first

    def _refuse_if_whole(self, layer: Layer, rejected: int) -> None:
        if layer.read <= rejected:
            return
        converter, base = self._converter, self.layers[0]
        given = list(converter.frames(layer.converted.staging))
        shared = sorted(base.columns & layer.columns)
        if layer.read >= base.read > rejected or (
            shared
            and any(
                rows.join(own, on=shared, how="semi", nulls_equal=True).height
                for rows in converter.frames(base.converted.staging)
                for own in given
            )
        ):
            raise FixRefused(
                f"{layer.file.name} has {layer.read:,} rows where {rejected:,} were rejected, and "
                f"seems to repeat the good rows of {base.file.name}. To replace the whole file, "
                "add --whole. Otherwise hand in only the rejected rows.",
                layer,
            )

    def _too_many(self) -> FixRefused:
        layer = next(each for each in self.layers[::-1] if each.rejected.keys() - each.fixed)
        faults = [
            Fault(row.line, *row.faults[0], row.member)
            for line, row in layer.rejected.items()
            if line not in layer.fixed
        ]
        read = self.layers[0].read
        return FixRefused(
            too_many(layer.file.name, faults, self.rejected, read, self._settings), layer
        )

    def _frames(self) -> Iterator[pl.DataFrame]:
        upload = self.upload.file
        for layer in self.layers:
            for rows in self._converter.frames(layer.converted.staging):
                rows = rows.with_columns(_line_of(rows))
                rows = rows.join(_frame(sorted(layer.fixed)), on=[*_LINE_SCHEMA], how="anti")
                if layer.file != upload:
                    rows = rows.with_columns(
                        pl.col(SOURCE_URI).alias(FIX_URI.name),
                        pl.col(SOURCE_LINE).alias(FIX_LINE.name),
                        pl.lit(upload.uri).alias(SOURCE_URI),
                        pl.lit(upload.created, DTYPES["TIMESTAMP"]).alias(UPLOADED_AT),
                    )
                rows = (_moved(rows, layer.places) if layer.places else rows).drop(*_LINE_SCHEMA)
                yield self._as_events(rows) if layer.places and self.has_events else rows

    @property
    def has_events(self) -> bool:
        return self.layers[0].file == self.upload.file and holds_events(
            self._converter.context.services, self.upload.file
        )

    def _as_events(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A corrected body keeps its event's id, time and attributes."""
        return rows.join(self._fixed_events, on=SOURCE_LINE, how="left")

    @cached_property
    def _fixed_events(self) -> pl.DataFrame:
        file, lines = self.layers[0].file, {line for _, line in self.layers[0].fixed}
        with open_upload(self._converter.context.services, file) as stream:
            return event_columns([e for e in events_in(stream, file.name) if e[0] in lines])


def refused_rejects(error: FixRefused) -> list[Rejects]:
    """What `headrace rejects` shows of it."""
    rejects, file = error.layer.converted.rejects, error.layer.file
    is_told = any(each.refusal for each in rejects)
    return rejects if is_told else [Rejects(file=file, refusal=str(error)), *rejects]


def _ways(settings: LoadSettings) -> Iterator[dict[str, Any]]:
    read, way = settings.read, dict[str, Any](trailer=None)
    yield way
    if read.footer_rows:
        yield (way := way | {"footer_rows": None})
    if read.header_row or read.records or read.sheet:
        yield way | dict.fromkeys(("header_row", "records", "sheet"))


def _tolerant(settings: LoadSettings, read: Mapping[str, Any]) -> LoadSettings:
    changes = {"max_rejected": "100%", "read": settings.read.model_copy(update=read)}
    return settings.model_copy(update=changes)


def _values(rows: pl.DataFrame) -> pl.Expr:
    return pl.col(name for name in rows.columns if not name.startswith("_"))


def _line_of(rows: pl.DataFrame) -> list[pl.Expr]:
    member = pl.col(_MEMBER).fill_null("") if _MEMBER in rows.columns else pl.lit("")
    return [member.alias("_member"), pl.col(SOURCE_LINE).alias("_line")]


def _frame(lines: Sequence[Line]) -> pl.DataFrame:
    return pl.DataFrame(lines, schema=_LINE_SCHEMA, orient="row")


def _moved(rows: pl.DataFrame, places: Mapping[Line, Line]) -> pl.DataFrame:
    to = _frame(list(places.values())).select(
        pl.col("_member").replace("", None).alias(_MEMBER), pl.col("_line").alias(SOURCE_LINE)
    )
    rows = rows.drop(_MEMBER, SOURCE_LINE, strict=False)
    return rows.join(_frame(list(places)).hstack(to), on=[*_LINE_SCHEMA])
