"""The jobs that fill a staging table from large files. None of them touches the user's table."""

from msgspec.structs import replace

from headrace.core.errors import PermanentError
from headrace.engine.step import StepContext
from headrace.files.names import SOURCE_LINE, SOURCE_URI, UPLOADED_AT
from headrace.ports.warehouse import Job, Query, TableRef
from headrace.state.archive import wherever
from headrace.state.store import StateStore, Versioned
from headrace.steps.load.checkpoint import Direct, DirectFile, Staged
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.staging import point_to_rejects
from headrace.tables.casts import staging_field
from headrace.tables.jobs import has_succeeded, submit, submit_load
from headrace.tables.statements import quoted

_AFTER_READING = ("find_leftovers", "load_leftovers", "type")


class _Leftovers(Versioned, frozen=True, kw_only=True):
    """Of two workers that convert them at once, the first to store this decides."""

    # The good rows: their parts, and the columns of those.
    staged: Staged
    rejects: list[str]
    notes: list[str]


def job_ids(context: StepContext, direct: Direct) -> list[str]:
    """Every job that `fill` may start."""
    reads = (f"read_{number}" for number in range(len(direct.files)))
    return [context.job_id(purpose) for purpose in (*reads, *_AFTER_READING)]


def fill(context: StepContext, direct: Direct, staging: TableRef) -> Staged | None:
    """None while a job runs."""
    warehouse, table = context.services.warehouse, leftovers_table(staging)
    *reads, finding, loading, typing = job_ids(context, direct)
    job, query = warehouse.job(typing), direct.query
    leftovers = StateStore(context.services).read(_record_name(context), _Leftovers)
    if job is None:
        if leftovers is None:
            loaded = [_is_loaded(context, file, n, reads[n]) for n, file in enumerate(direct.files)]
            if not all(loaded):
                return None
        if direct.leftovers:
            settings = LoadSettings.model_validate(context.step.settings)
            leftovers = leftovers or _convert(context, settings, direct, direct.leftovers, finding)
            if not leftovers:
                return None
            good = leftovers.staged
            if good.parts:
                job = submit_load(context, loading, good.parts, table, good.fields)
                if not has_succeeded(context, job):
                    return None
            query = _whole(settings, direct, good, table)
        job = warehouse.start_query(typing, replace(query, destination=staging))
    if job.done and leftovers and leftovers.staged.parts:
        warehouse.drop_table(table)
    if not has_succeeded(context, job):
        return None
    staged = replace(direct.staged, rows=warehouse.result(typing, count=1).total_rows)
    if leftovers is None:
        return staged
    context.report.rejects = leftovers.rejects
    for note in leftovers.notes:
        context.note(note)
    if leftovers.rejects:
        point_to_rejects(context)
    return replace(staged, rejected=leftovers.staged.rejected)


def leftovers_table(staging: TableRef) -> TableRef:
    return replace(staging, table=f"{staging.table}_leftovers")


def _record_name(context: StepContext) -> str:
    return f"{context.scratch}leftovers.json"


def _is_loaded(context: StepContext, file: DirectFile, number: int, job_id: str) -> bool:
    job = context.services.warehouse.job(job_id) or _start(context, file, number, job_id)
    try:
        return has_succeeded(context, job)
    except PermanentError as error:
        raise PermanentError(f"BigQuery could not read {file.version.name}: {error}") from error


def _start(context: StepContext, file: DirectFile, number: int, job_id: str) -> Job:
    services = context.services
    bucket, name = services.deployment.state_bucket, f"{context.scratch}copies/{number}"
    # A load job cannot pin a generation, and a copy can. Only this generation gets this name.
    wherever(
        services,
        file.version,
        lambda place: services.objects.copy(
            place, bucket, name, replacing=None, media_type="application/octet-stream"
        ),
    )
    return services.warehouse.start_file_load(
        job_id, f"gs://{bucket}/{name}", file.table, file.format, context.labels
    )


def _convert(
    context: StepContext, settings: LoadSettings, direct: Direct, query: Query, job_id: str
) -> _Leftovers | None:
    records = StateStore(context.services)
    if not has_succeeded(context, submit(context, job_id, query)):
        return None
    from headrace.steps.load.direct.leftovers import stage  # imports Polars

    result = stage(context, settings, direct, job_id)
    staged = Staged(
        parts=result.parts, fields=result.fields, rows=result.rows, rejected=result.rejected
    )
    record = _Leftovers(staged=staged, rejects=result.rejects, notes=result.notes)
    records.create(_record_name(context), record)
    return records.read(_record_name(context), _Leftovers)


def _whole(settings: LoadSettings, direct: Direct, leftovers: Staged, table: TableRef) -> Query:
    """The plain rows and the good leftovers."""
    sql, fields = direct.query.sql, direct.staged.fields
    if leftovers.parts:
        filled = {field.name for field in leftovers.fields} - {SOURCE_LINE}
        columns = (
            quoted(f.name) if f.name in filled else f"CAST(NULL AS {staging_field(f).type})"
            for f in fields
        )
        sql += f"\nUNION ALL\nSELECT {', '.join(columns)} FROM {table.sql}"
    sql = f"SELECT * FROM ({sql})"
    if settings.is_keyed:
        # Without lines there is no telling which of two such rows is the later.
        names = {name.lower() for name in (SOURCE_URI, UPLOADED_AT, *settings.keys)}
        names |= {name.lower() for name in settings.order_by}
        alike = ", ".join(_comparable(f.name, f.type) for f in fields if f.name in names)
        complaint = f"CONCAT({SOURCE_URI}, ' has several rows with the same keys and order_by.')"
        sql += (
            f" WHERE TRUE\n"
            f"QUALIFY IF(COUNT(*) OVER (PARTITION BY {alike}) = 1, TRUE, ERROR({complaint}))"
        )
    return replace(direct.query, sql=sql)


def _comparable(name: str, kind: str) -> str:
    """In a form that can partition a window."""
    form = {"TIME": kind, "BIGNUMERIC": kind, "FLOAT64": "STRING"}.get(kind)
    return f"CAST({quoted(name)} AS {form})" if form else quoted(name)
