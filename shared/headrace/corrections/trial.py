"""What a fix would do, found by reading it as the worker would. Nothing is stored."""

import io
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from headrace.corrections.fix import Fixable, fixing, settings_for
from headrace.files.input_file import InputFile
from headrace.files.preview import rows_as_queried
from headrace.files.progress import Staging
from headrace.files.rejects import Fault, Rejects, faults_of
from headrace.files.reports.values import plain
from headrace.files.staging import to_parquet
from headrace.ports.objects import ObjectInfo
from headrace.state.uploads import Upload
from headrace.steps.load.rewrite.fixes import FixedUpload, FixRefused
from headrace.steps.load.rewrite.readings import Converter
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.uploads import table_of

# A fix of some rows is read beside its whole upload, which must not take minutes.
MAX_TRIED_BYTES = 200_000_000
_SHOWN = 20


@dataclass
class FixEffect:
    table: str
    # None if the upload is too large to try.
    rows_good: int | None = None
    rows_rejected: int = 0
    # The first of each.
    rows: list[dict[str, Any]] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    refusal: str | None = None


def try_fix(fixable: Fixable, name: str, path: Path, *, is_whole: bool) -> FixEffect:
    context = fixable.load.context
    settings = LoadSettings.model_validate(settings_for(fixable, is_whole=is_whole))
    table, now = table_of(context, settings), context.services.clock.now()
    file = ObjectInfo(bucket="", name=name, generation="0", size=path.stat().st_size, created=now)
    upload = fixing(fixable, context.run.id, is_whole=is_whole)(file)
    if not is_whole and upload.file.size > MAX_TRIED_BYTES:
        return FixEffect(str(table))
    existing, refusal = context.services.warehouse.table(table), None
    fields = {each.name.lower(): each for each in existing.fields} if existing else {}
    with tempfile.TemporaryDirectory() as folder:
        converter = _Trying(context, fields, fix=file, path=path, folder=Path(folder))
        try:
            layer = FixedUpload(converter, upload, settings).layers[-1]
        except FixRefused as error:
            layer, refusal = error.layer, str(error)
        staging = layer.converted.staging
        first = next(converter.frames(staging), None) if not refusal else None
    rows = list(layer.rejected.values())[:_SHOWN]
    return FixEffect(
        str(table),
        staging.rows,
        staging.rejected,
        [] if first is None else plain(rows_as_queried(first[:_SHOWN], staging.fields, settings)),
        list(faults_of(rows)),
        refusal,
    )


@dataclass(kw_only=True)
class _Trying(Converter):
    """It reads the fix from this machine, and stages in a temporary folder."""

    fix: ObjectInfo
    path: Path
    folder: Path

    def source(
        self,
        file: ObjectInfo,
        upload: Upload,
        settings: LoadSettings,
        choices: Mapping[str, Any] | None = None,
    ) -> InputFile:
        source = super().source(file, upload, settings, choices)
        return replace(source, open=lambda: self.path.open("rb")) if file == self.fix else source

    def stage(
        self,
        settings: LoadSettings,
        sources: Sequence[InputFile],
        keep_rejects: Callable[[list[Rejects]], str],
    ) -> Staging:
        def keep(part: io.BytesIO) -> str:
            name = self.context.services.clock.token()
            (self.folder / name).write_bytes(part.getbuffer())
            return name

        return to_parquet(
            sources,
            settings,
            keep=keep,
            quarantine=keep_rejects,
            table_fields=list(self.fields.values()),
            keys=settings.keys,
            is_embedded=True,
        )

    def frames(self, staging: Staging) -> Iterator[pl.DataFrame]:
        return (pl.read_parquet(self.folder / name) for name in staging.parts)
