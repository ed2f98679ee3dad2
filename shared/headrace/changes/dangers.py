"""The changes that can lose, double or strand data, or fail on tables that exist, and why."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from headrace.changes.settings import Difference

RENAMED_PIPELINE = (
    "Runs, batches and backfills are recorded under a pipeline's name. An event that comes again "
    "starts a new run, and runs of the old name cannot be retried."
)
REMOVED_PIPELINE = "Its events start nothing, and what it writes is no longer kept up to date."
REMOVED_ENVIRONMENT = "Its deployment can no longer be built."
UNWRITTEN_TABLE = "No step writes it any more. It keeps its rows, and its readers get old data."

_LAYOUT = "It applies only when a table is created, so a table that exists stays as it is."
_KEYS = "The rows that the table holds were matched by the old keys, and may be doubled or merged."
_MODE = "The rows that the table holds were written in the old mode, and may be doubled or lost."
_TYPE = "A table's column never changes its type, so the next write may fail."
_READING = "The same text in a file may become another value than the table holds for it."
_WRITING = ("load", "sql", "python", "replicate.tables.*")

# By the keys of a setting, with a * for any keys, and what happened to it. The first one counts.
_OF_STEPS = {
    **{f"{step}.keys *": _KEYS for step in _WRITING},
    **{f"{step}.mode *": _MODE for step in _WRITING},
    **{f"{step}.partition_by*": _LAYOUT for step in _WRITING},
    **{f"{step}.cluster_by *": _LAYOUT for step in _WRITING},
    **{f"{step}.order_by *": "Another row of the same keys may win." for step in _WRITING},
    "*checks* removed": "Rows that it would have refused are written.",
    "load.columns.*.type *": _TYPE,
    "load.columns.* renamed": None,
    "load.columns.*.hash*": "Its new values will not match those that the table holds.",
    "load.columns.*.drop *": "The column's values start or stop reaching the table.",
    "load.columns.*.formats *": _READING,
    "load.columns.*.* *": None,
    "load.columns.* removed": "The table keeps the column, and new rows may have NULL in it.",
    "load.columns changed": "Without a header, the fields of a file go to other columns.",
    **{f"load.read.{key} *": _READING for key in ("decimal", "thousands", "date_format")},
    "load.read.timezone *": _READING,
    "load.delete_marker*": "Other rows of a file will delete their keys.",
    "load.on_reupload *": "A file that is uploaded again replaces or doubles its earlier rows.",
    "load.allow_empty *": "It decides whether a file without rows empties the table.",
    "transfer.to *": "Every file that `from` matches is copied again.",
    "transfer.move*": "Files start or stop being taken off the server.",
    "replicate.connection *": "The copies get the rows of another database.",
    "replicate.tables.*.cursor *": "The watermark is void, so every row is read again.",
    "replicate.tables.*.deletes *": "It decides whether rows that the source lacks are deleted.",
    "replicate.tables.*.as_text *": _TYPE,
    "replicate.tables.*.exclude *": "Columns start or stop leaving the source.",
}
_OF_PIPELINES = {
    **{
        f"trigger.{kind} removed": "These events no longer start the pipeline."
        for kind in ("upload", "schedule", "message", "http", "tables", "webhook")
    },
    "trigger.upload.bucket *": "Files in the old bucket no longer start the pipeline.",
    "trigger.upload.match *": "Files that only the old pattern matches are no longer loaded.",
    "trigger.upload.batch*": "Files that wait in an open batch were grouped by the old rule.",
    "trigger.upload.date *": "Files count for other dates than before.",
    "trigger.tables.* *": "Other writes start the pipeline. Dates that wait may never be complete.",
    "trigger.message.batch*": "Its subscription may be replaced, with all that waits in it.",
    "trigger.webhook.batch*": "Its subscription may be replaced, with all that waits in it.",
    "trigger.webhook.signature*": "Deliveries that are signed as before may be refused.",
    "trigger.message.topic *": "Messages of the old topic no longer start the pipeline.",
    "orchestrator *": "Until both sides are deployed, the pipeline may run twice or not at all.",
}
_OF_PROJECT = {
    "name *": "A deployment of another name starts without the runs and table locks of this one.",
    "location *": "BigQuery cannot move a dataset, or query one from another location.",
    "timezone *": "Schedules move, and `ds` may name another day.",
}


def of_step(difference: Difference) -> str | None:
    return _first(_OF_STEPS, difference)


def of_pipeline(difference: Difference) -> str | None:
    return _first(_OF_PIPELINES, difference)


def of_project(difference: Difference) -> str | None:
    match difference:
        case Difference(("keep_runs",), _, float(before), float(after)) if after < before:
            return "The records of older runs are deleted, with their rejected rows."
    return _first(_OF_PROJECT, difference)


def _first(rules: Mapping[str, str | None], difference: Difference) -> str | None:
    text = f"{'.'.join(map(str, difference.at))} {difference.action}"
    return next((reason for rule, reason in rules.items() if fnmatchcase(text, rule)), None)
