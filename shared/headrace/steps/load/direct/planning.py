"""From the samples of a load's files to the queries that fill its staging table."""

from collections.abc import Sequence

from headrace.core.errors import BadInput
from headrace.engine.step import StepContext
from headrace.files.columns import Columns
from headrace.files.input_file import InputFile
from headrace.files.names import PROVENANCE
from headrace.files.staging import notes_on_text
from headrace.ports.warehouse import Field, Query
from headrace.steps.load.checkpoint import Direct, DirectFile, Staged
from headrace.steps.load.direct.queries import Queries
from headrace.steps.load.direct.sampling import sample, unchecked_patterns
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.staging import check_columns, gaps_of
from headrace.tables.jobs import staging_table
from headrace.tables.modes.base import MAX_QUERY_BYTES

MAX_FILES = 100
MAX_PARAMETERS = 10_000


def plan(
    context: StepContext,
    settings: LoadSettings,
    sources: Sequence[InputFile],
    table_fields: Sequence[Field],
) -> Direct | None:
    """None if the function is to read the files after all."""
    if len(sources) > MAX_FILES:
        raise BadInput(
            f"A load with a file over direct_above takes up to {MAX_FILES} files, and this has "
            f"{len(sources):,}. Split the large file, or raise direct_above."
        )
    is_embedded = context.services.deployment.has_embedded_bigquery
    columns, samples = Columns(settings, table_fields, settings.keys, is_embedded=is_embedded), []
    for source in sources:
        samples.append(found := sample(source, columns))
        if found.obstacle:
            context.note(
                "The function read the files, although one is over direct_above. "
                f"BigQuery cannot load {source.version.name} as it is: {found.obstacle}."
            )
            return None
    if not any(each.has_rows for each in samples):
        return None
    fields, doubtful = (*columns.fields(), *PROVENANCE), columns.text_by_default()
    check_columns(settings, fields, doubtful)
    files = [
        DirectFile(
            version=source.version,
            format=each.format,
            table=staging_table(context, "load", number),
            values={name: fill_in() for name, fill_in in source.values.items()},
            point_columns=each.point_columns,
        )
        for number, (source, each) in enumerate(zip(sources, samples, strict=True))
    ]
    queries = Queries(columns, files, samples)

    def query(sql: str) -> Query:
        parameters = queries.parameters.all()
        _check_size(sql, len(parameters), len(files), fields)
        return Query(
            sql=sql,
            parameters=parameters,
            labels=context.labels,
            max_bytes_billed=settings.max_bytes_billed,
        )

    filled = {
        f.version: {*each.positions, *f.values} for f, each in zip(files, samples, strict=True)
    }
    gaps = gaps_of(fields, filled) if settings.mode == "merge" else ()
    held = {field.name.lower() for field in table_fields}
    direct = Direct(
        files=tuple(files),
        leftovers=query(queries.leftovers()),
        query=query(queries.plain(context.run.id)),
        staged=Staged(parts=(), fields=fields, rows=0, gaps=gaps, has_checked_json=True),
        table_fields=(*table_fields, *(field for field in fields if field.name not in held)),
    )
    for note in (*(note for each in samples for note in each.notes), *notes_on_text(doubtful)):
        context.note(note)
    if unchecked := unchecked_patterns(settings):
        context.note(
            f"The pattern of {', '.join(unchecked)} was checked only at the start of each file: "
            "BigQuery reads its syntax otherwise."
        )
    context.note(
        "BigQuery read the files itself, because one is over direct_above. _source_line is NULL."
    )
    return direct


def _check_size(sql: str, parameters: int, files: int, fields: Sequence[Field]) -> None:
    # Joining the leftovers to it names each column again.
    size = len(sql.encode()) + sum(len(field.name.encode()) + 30 for field in fields)
    if size > MAX_QUERY_BYTES or parameters > MAX_PARAMETERS:
        fewer = "Load fewer files at once, or give them one header. " if files > 1 else ""
        raise BadInput(
            f"These {len(fields) - len(PROVENANCE):,} columns need a longer query than BigQuery "
            f"takes, which is 1 MB and {MAX_PARAMETERS:,} parameters. {fewer}Declare only the "
            "columns that you need, or split the large file, or raise direct_above."
        )
