import contextlib
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from headrace.files.names import PROVENANCE, column_name
from headrace.files.settings import FileSettings
from headrace.manifest.patterns import compile_pattern
from headrace.manifest.plan import Requirements
from headrace.manifest.templates import without_templates
from headrace.ports.warehouse import Field as Column
from headrace.spec.base import Mistake, Model, Size, short_for, suggest
from headrace.spec.fields import ObjectPath, TableName, surroundings
from headrace.spec.kinds import StepSettings
from headrace.steps.base import BIGQUERY
from headrace.steps.writing import TableWriting
from headrace.tables.schema import unfit_columns

# A file's content decides its format, so any load may need any of them. Each is imported on demand.
_READERS = frozenset({"backports.zstd", "fastavro", "polars", "pyarrow", "python-calamine", "xlrd"})


def _pattern(path: str) -> str:
    compile_pattern(without_templates(path).partition("/")[2])
    return path


def _with_a_name(folder: Any) -> Any:
    return f"{folder.rstrip('/')}/_" if isinstance(folder, str) else folder


# Checked as the path of a file in it, and then given one last slash.
_Folder = Annotated[ObjectPath, BeforeValidator(_with_a_name), AfterValidator(lambda p: p[:-1])]


class Archive(Model):
    to: _Folder | None = None
    """BUCKET/PREFIX/ for the files that were loaded."""
    errors_to: _Folder | None = None
    """BUCKET/PREFIX/ for the files that were refused."""
    action: Literal["move", "copy"] = "move"

    @model_validator(mode="after")
    def _has_a_place(self) -> Self:
        if not (self.to or self.errors_to):
            raise ValueError("give `to`, `errors_to` or both.")
        return self

    @property
    def folders(self) -> list[str]:
        return [folder for folder in (self.to, self.errors_to) if folder]


class LoadSettings(FileSettings, TableWriting, StepSettings):
    table: TableName
    source: Annotated[ObjectPath, AfterValidator(_pattern)] | None = Field(None, alias="from")
    """BUCKET/PATTERN: files to load instead of the triggering ones."""
    allow_empty: bool = False
    """Let a file without rows empty the table, and `from` match no file."""
    on_reupload: Literal["add", "replace"] = "add"
    """In an append or a merge, whether a file takes the place of earlier uploads under its name."""
    direct_above: Size | None = None
    """A larger file is read by BigQuery itself, which is faster and checks less."""
    max_bytes_billed: Size | None = None
    archive: Annotated[Archive, short_for("to", Archive)] | None = None
    """Where to move or copy each file when the load ends."""

    @model_validator(mode="after")
    def _settings_fit_the_mode(self) -> Self:
        if self.delete_marker and not self.is_keyed:
            raise Mistake("it needs `mode: merge` or `mode: history`.", "delete_marker")
        if self.on_reupload == "replace" and self.mode not in ("append", "merge"):
            raise Mistake(f"it has no effect in mode {self.mode}. Leave it out.", "on_reupload")
        if self.mode == "history" and {*self.keys} & {*self.order_by}:
            raise Mistake("a key cannot also say when a version begins. Take it out.", "keys")
        return self

    @property
    def wanted_columns(self) -> list[str]:
        """Those of the table's that are staged even if no file has them."""
        return [*self.cluster_by, *self.named_columns()["delete_marker"]]

    @model_validator(mode="after")
    def _named_columns_can_exist(self) -> Self:
        is_closed = not self.is_open and self.new_columns != "add"
        for setting, names in self.named_columns().items():
            for name in names:
                if name.startswith("_"):
                    continue
                if name.lower() != column_name(name):
                    message = f'the column of a header "{name}" is {column_name(name)}. Write that.'
                    raise Mistake(message, setting)
                if (column := self.columns.get(name.lower())) and column.drop:
                    raise Mistake(f"{name} is dropped, so the table does not have it.", setting)
                if is_closed and name.lower() not in self.columns:
                    message = f'"{name}" is not in `columns`. {suggest(name, self.columns)}'
                    raise Mistake(message, setting)
        return self

    @model_validator(mode="after")
    def _declared_types_fit_their_use(self, info: ValidationInfo) -> Self:
        # Not for a worker, whose frozen plan may be older than this check.
        if surroundings(info):
            declared = [Column(name=name, type=each.type) for name, each in self.columns.items()]
            for setting, problem in unfit_columns(self, [*declared, *PROVENANCE]):
                raise Mistake(problem, setting)
        return self

    @classmethod
    def own_names(cls, settings: Mapping[str, Any]) -> Mapping[str, Collection[str] | None]:
        with contextlib.suppress(ValueError):
            if compile_pattern(without_templates(str(settings.get("from", "")))).names:
                return {"match": None}
        return {}

    def requirements(self, files: Mapping[str, str]) -> Requirements:
        archives = self.archive.folders if self.archive else []
        if self.archive and self.archive.action == "move":
            archives.append(self.source or "")
        return BIGQUERY | Requirements(
            archives=frozenset(archives),
            writes_tables=frozenset({self.table}),
            reads_objects=frozenset({self.source} if self.source else ()),
            packages=_READERS,
        )
