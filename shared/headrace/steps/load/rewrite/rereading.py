"""Staging the uploads of a rewrite, each as it was first read and with its fixes."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import msgspec
import polars as pl

from headrace.core.errors import BadInput
from headrace.engine.step import StepContext
from headrace.files.names import PROVENANCE, RUN_ID, SOURCE_SHEET
from headrace.files.parts import as_staged, write_part
from headrace.ports.warehouse import Field, Table
from headrace.state.uploads import Upload
from headrace.steps.load.checkpoint import Staged
from headrace.steps.load.extents import (
    Extent,
    Extents,
    partition_name,
    partition_start,
    upload_of_row,
)
from headrace.steps.load.rewrite.fixes import FixedUpload, FixRefused
from headrace.steps.load.rewrite.planning import RewritePlan
from headrace.steps.load.rewrite.readings import Converter, Reading
from headrace.steps.load.rewrite.settings import as_first_read
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.staging import gaps_of

type _Key = tuple[str, str, str, int]
_UPLOAD = "_upload"


class Rereader:
    def __init__(
        self, context: StepContext, settings: LoadSettings, existing: Table | None
    ) -> None:
        self._context, self._settings = context, settings
        self._held = existing.fields if existing else ()
        self.converter = Converter(context, {field.name.lower(): field for field in self._held})
        self.renames: Mapping[str, str] = {}
        self._readings: list[Reading] = []
        self._read: dict[_Key, Reading] = {}

    def add(self, reading: Reading) -> None:
        self._readings.append(reading)
        self._read |= dict.fromkeys(map(_key, reading.uploads), reading)

    def unread(self, uploads: Sequence[Upload]) -> list[Upload]:
        return [upload for upload in uploads if _key(upload) not in self._read]

    def read(self, uploads: Sequence[Upload]) -> None:
        alike = defaultdict[tuple[bytes, str], list[Upload]](list)
        for upload in self.unread(uploads):
            alike[msgspec.json.encode(upload.settings), upload.step].append(upload)
        for group in alike.values():
            now, converter = self._context.step.settings, self.converter
            written = as_first_read(group[0].settings, now, self.renames)
            settings, plain = _validated(written), [each for each in group if not each.fixes]
            if plain:
                sources = [converter.source(upload.file, upload, settings) for upload in plain]
                converted = converter.convert(settings, sources)
                if converted.refusal:
                    raise _unreadable(converted.refusal)
                self.add(converter.reading(plain, converted.staging))
            for upload in group:
                try:
                    if upload.fixes:
                        self.add(FixedUpload(converter, upload, settings).reading())
                except FixRefused as error:
                    raise _unreadable(str(error)) from None

    def described(self, uploads: Sequence[Upload]) -> list[Upload]:
        """With the extent of their rows. They have been read."""
        extents, measured = Extents(self._settings, {}), defaultdict[_Key, Extent](Extent)
        for reading in {id(self._read[_key(u)]): self._read[_key(u)] for u in uploads}.values():
            keys = {upload.name: _key(upload) for upload in reading.uploads}
            for rows in reading.frames():
                for name, extent in extents.of_rows(rows).items():
                    measured[keys[name]].add(extent)
        fields = list(self.converter.fields.values())
        return [
            msgspec.structs.replace(
                extents.described(upload, measured[_key(upload)], fields),
                has_rows=measured[_key(upload)].rows > 0,
            )
            for upload in uploads
        ]

    def partitions_of(self, upload: Upload) -> Collection[str]:
        self.read([upload])
        return self.described([upload])[0].partitions or ()

    def staged(self, plan: RewritePlan) -> Staged:
        """The rows that the plan wants, in parts that all have the same columns."""
        wanted = {_key(upload): upload for upload in plan.staged}
        readings = [r for r in self._readings if any(_key(u) in wanted for u in r.uploads)]
        named = {n.lower() for names in self._settings.named_columns().values() for n in names}
        fields = {f.name.lower(): f for reading in readings for f in reading.fields}
        if any(upload.sheet for upload in plan.staged):
            fields[SOURCE_SHEET.name] = SOURCE_SHEET
        # The statements name them, even if no row is staged.
        for field in (*(f for f in self._held if f.name.lower() in named), *PROVENANCE):
            fields.setdefault(field.name.lower(), field)
        parts, count, columns = [], 0, tuple(fields.values())
        for reading in readings:
            uploads = [wanted[key] for key in map(_key, reading.uploads) if key in wanted]
            for rows in self._rows(reading, uploads, plan.partitions, columns):
                parts.append(self._context.write_scratch(write_part(rows)).name)
                count += rows.height
        filled = {file: names for reading in readings for file, names in reading.filled.items()}
        return Staged(
            parts=tuple(parts),
            fields=columns,
            rows=count,
            gaps=gaps_of(columns, filled) if self._settings.mode == "merge" else (),
            rewrite=plan.rewrite,
            watch=plan.watch,
        )

    def _rows(
        self,
        reading: Reading,
        uploads: Sequence[Upload],
        partitions: Mapping[str, set[str]] | None,
        fields: Sequence[Field],
    ) -> Iterator[pl.DataFrame]:
        lineage = pl.DataFrame(
            [(upload.name, upload.run_id, upload.sheet or None) for upload in uploads],
            schema=dict.fromkeys((_UPLOAD, RUN_ID, SOURCE_SHEET.name), pl.String),
            orient="row",
        )
        for rows in reading.frames():
            rows = rows.drop(RUN_ID).with_columns(upload_of_row().alias(_UPLOAD))
            rows = rows.join(lineage, on=_UPLOAD)
            if partitions is not None:
                rows = rows.with_columns(_start=partition_start(self._settings))
                pairs = rows.select(_UPLOAD, "_start").unique()
                is_wanted = [partition_name(s) in partitions[name] for name, s in pairs.iter_rows()]
                chosen = pairs.filter(pl.Series(is_wanted, dtype=pl.Boolean))
                rows = rows.join(chosen, on=pairs.columns, how="semi", nulls_equal=True)
            if not rows.is_empty():
                present = set(rows.columns)
                yield rows.select(
                    pl.col(f.name) if f.name in present else as_staged(f, is_present=False)
                    for f in fields
                )


def _key(upload: Upload) -> _Key:
    return upload.name, *upload.owner, upload.index


def _validated(settings: Mapping[str, object]) -> LoadSettings:
    try:
        return LoadSettings.model_validate(settings)
    except ValueError as error:
        raise _unreadable(f"The columns that it had do not fit the step now: {error}") from None


def _unreadable(cause: str) -> BadInput:
    return BadInput(
        "The table needs rows from an earlier file, which no longer loads. Nothing was changed. "
        f"Correct that file's run with `headrace fix RUN FILE --whole`, or undo it.\n{cause}"
    )
