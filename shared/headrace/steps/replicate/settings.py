"""What a user writes under `replicate`."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from headrace.files.names import column_name
from headrace.manifest.plan import Requirements
from headrace.spec.base import Duration, Mistake, Model, Names, named
from headrace.spec.fields import connection_of, real_dataset
from headrace.spec.kinds import StepSettings
from headrace.steps.base import BIGQUERY
from headrace.steps.checking import Checks
from headrace.tables.schema import PartitionBy, WriteSettings

MAX_CHUNK_ROWS = 100_000
_DELTA_SETTINGS = ("cursor", "overlap", "deletes", "reread_every")
_TABLE_NAME = r"[\w-]+"


class TableSettings(Model):
    mode: Literal["full", "delta"] = "full"
    cursor: str = "updated_at"
    """The date or time column that every insert and update sets."""
    overlap: Duration = 900
    """How long after its cursor's value a row may be committed and still be found."""
    deletes: Literal["keep", "remove", "mark"] = "keep"
    """What a delta does about rows that the source no longer has."""
    reread_every: Duration | None = None
    """A delta reads every row again when this much time has passed since it last did."""
    keys: Names = []
    """The columns that identify a row. Default: the primary key."""
    exclude: Names = []
    """Columns that never leave the source."""
    as_text: Names = []
    """Columns that are copied as STRING, in the source's own format."""
    unfit_values: Literal["fail", "set_null"] = "fail"
    """What becomes of a value that its BigQuery type cannot hold."""
    table: Annotated[str, named(_TABLE_NAME, "use letters, digits, - and _")] | None = None
    """The copy's name in the dataset. Default: the source table's."""
    partition_by: PartitionBy | None = None
    cluster_by: Annotated[Names, Field(max_length=4)] = []
    checks: Checks = []
    """What the copy must meet, by the names that its columns have in BigQuery."""

    @model_validator(mode="after")
    def _fits_the_mode(self) -> Self:
        for name in _DELTA_SETTINGS:
            if self.mode == "full" and name in self.model_fields_set:
                raise Mistake("it has no effect on a full copy. Set `mode: delta`.", name)
        return self

    def writing(self, keys: Sequence[str] = ()) -> WriteSettings:
        """In the names that the columns have in BigQuery."""
        by = self.partition_by
        return WriteSettings.model_construct(
            mode="replace" if self.mode == "full" else "merge",
            keys=list(keys),
            partition_by=by and by.model_copy(update={"column": column_name(by.column)}),
            cluster_by=list(map(column_name, self.cluster_by)),
        )


def _in_full(tables: Any) -> Any:
    if isinstance(tables, list) and all(isinstance(name, str) for name in tables):
        return {name: {} for name in tables}
    if not isinstance(tables, dict):
        raise ValueError("write a list of names, or `NAME: {mode: delta}` for each table.")
    return {name: {"mode": how} if isinstance(how, str) else how for name, how in tables.items()}


class ReplicateSettings(StepSettings):
    connection: Annotated[str, connection_of("mysql", "postgres")]
    dataset: Annotated[
        str,
        named(r"([a-z0-9][a-z0-9.:-]*\.)?[A-Za-z0-9_]+", "use letters, digits and _"),
        AfterValidator(real_dataset),
    ]
    """Where the copies go."""
    tables: Annotated[
        dict[str, TableSettings],
        Field(min_length=1),
        BeforeValidator(
            _in_full,
            json_schema_input_type=list[str]
            | dict[str, Literal["full", "delta"] | TableSettings | None],
        ),
    ]
    """The source's tables or views, each as NAME or SCHEMA.NAME."""
    chunk_rows: Annotated[int, Field(ge=1, le=MAX_CHUNK_ROWS)] = MAX_CHUNK_ROWS
    concurrency: Annotated[int, Field(ge=1, le=10)] = 4
    """How many queries the source gets at once."""
    chunk_retries: Annotated[int, Field(ge=0, le=10)] = 5
    """How often one chunk is tried again before its table fails."""
    checks: Checks = []
    """What every copy must meet, beside its own checks."""

    @model_validator(mode="after")
    def _copies_have_names_of_their_own(self) -> Self:
        owners: dict[str, str] = {}
        for name in self.tables:
            copy = self.copy_of(name)
            if copy.endswith("."):
                raise Mistake("BigQuery cannot use this name. Set `table`.", "tables", name)
            if (owner := owners.setdefault(copy, name)) != name:
                message = f"{owner} is also copied to {copy}. Set `table` on one of them."
                raise Mistake(message, "tables", name)
        return self

    def copy_of(self, name: str) -> str:
        bare = name.rpartition(".")[2]
        usable = bare if re.fullmatch(_TABLE_NAME, bare) else column_name(bare)
        return f"{self.dataset}.{self.tables[name].table or usable}"

    def requirements(self, files: Mapping[str, str]) -> Requirements:
        return BIGQUERY | Requirements(writes_tables=frozenset(map(self.copy_of, self.tables)))
