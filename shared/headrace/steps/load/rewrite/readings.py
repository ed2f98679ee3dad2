"""Staged rows of some uploads, before they are brought to the columns that all share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from headrace.core.errors import PermanentError
from headrace.engine.step import StepContext
from headrace.files.input_file import Choices, InputFile
from headrace.files.names import RUN_ID, SOURCE_URI
from headrace.files.progress import Staging
from headrace.files.rejects import Rejects
from headrace.files.staging import Refused
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Field
from headrace.state.uploads import Upload
from headrace.steps.load.events import input_file
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.staging import convert


@dataclass
class Reading:
    uploads: Sequence[Upload]
    fields: Sequence[Field]
    # As `Staging` has them.
    filled: Mapping[ObjectInfo, set[str]]
    frames: Callable[[], Iterator[pl.DataFrame]]


@dataclass
class Converted:
    staging: Staging
    rejects: list[Rejects]
    refusal: str | None = None


@dataclass
class Converter:
    """Reads files so that a column has one type in all of them."""

    context: StepContext
    # The table's, and those that files have added.
    fields: dict[str, Field] = field(default_factory=dict)

    def source(
        self,
        file: ObjectInfo,
        upload: Upload,
        settings: LoadSettings,
        choices: Mapping[str, Choices] | None = None,
    ) -> InputFile:
        values = {
            name: partial(str, text)
            for name, column in settings.columns.items()
            if (text := upload.values.get(name, upload.values.get(column.renamed_from or "")))
            is not None
            and column.value is not None
        }
        return replace(
            input_file(self.context.services, file), values=values, choices=choices or {}
        )

    def convert(self, settings: LoadSettings, sources: Sequence[InputFile]) -> Converted:
        kept: list[list[Rejects]] = []

        def keep(rejects: list[Rejects]) -> str:
            kept.append(rejects)
            return str(len(kept) - 1)

        refusal = None
        try:
            staging = self.stage(settings, sources, keep)
        except Refused as error:
            staging, refusal = error.staging, next(iter(error.staging.refused.values()))
        return Converted(staging, [r for n in staging.rejects for r in kept[int(n)]], refusal)

    def stage(
        self,
        settings: LoadSettings,
        sources: Sequence[InputFile],
        keep_rejects: Callable[[list[Rejects]], str],
    ) -> Staging:
        fields = list(self.fields.values())
        return convert(self.context, settings, sources, fields, keep_rejects=keep_rejects)

    def accept(self, staging: Staging) -> None:
        for each in staging.fields if staging.rows else ():
            self.fields.setdefault(each.name.lower(), each)

    def frames(self, staging: Staging) -> Iterator[pl.DataFrame]:
        services = self.context.services
        for name in staging.parts:
            if (data := services.objects.read(services.deployment.state_bucket, name)) is None:
                raise PermanentError(f"The staged rows in {name} have been deleted.")
            yield pl.read_parquet(data).cast({SOURCE_URI: pl.String, RUN_ID: pl.String})

    def reading(self, uploads: Sequence[Upload], staging: Staging) -> Reading:
        self.accept(staging)
        fields = staging.fields if staging.rows else ()
        return Reading(uploads, fields, staging.filled, partial(self.frames, staging))
