"""The command that shows how a file would be read."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from headrace.cli.output import say, show_json, show_table
from headrace.cli.query import cell
from headrace.cli.runs import JsonOption
from headrace.cli.session import here
from headrace.core.errors import UsageError
from headrace.files.input_file import InputFile
from headrace.files.reports.values import plain
from headrace.files.settings import FileSettings
from headrace.ports.objects import ObjectInfo
from headrace.spec.base import suggest
from headrace.spec.document import Document

if TYPE_CHECKING:
    from headrace.files.preview import Preview


def inspect(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, readable=True)],
    pipeline: Annotated[
        str | None, typer.Option(help="Read it as this pipeline's load step would.")
    ] = None,
    step: Annotated[str | None, typer.Option(help="If the pipeline has several.")] = None,
    read: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="A `read` setting, as encoding=cp1252.")
    ] = None,
    rows: Annotated[int, typer.Option(min=1, help="How many rows and faults to show.")] = 10,
    as_json: JsonOption = False,
) -> None:
    """Show how a file would be read, and print a `columns:` block to paste."""
    from headrace.files.preview import preview  # Polars is slow to import

    if step and not pipeline:
        raise UsageError("--step needs --pipeline.")
    written = _load_step(pipeline, step) if pipeline else {}
    version = ObjectInfo(
        bucket="",
        name=file.name,
        generation="0",
        size=file.stat().st_size,
        created=datetime.now(UTC),
    )
    source = InputFile(version, lambda: file.open("rb"))
    result = preview(
        source, _settings(written, read or []), keys=written.get("keys", ()), limit=rows
    )
    if as_json:
        show_json(as_report(result))
    else:
        _show(file.name, result)


def _load_step(pipeline: str, step: str | None) -> dict[str, Any]:
    steps = here().manifest().pipeline(pipeline).plan.steps
    loads = {each.name: each.settings for each in steps if each.kind == "load"}
    if step is None and len(loads) == 1:
        [step] = loads
    if step not in loads:
        raise UsageError(
            f"Name a load step of {pipeline} with --step. {suggest(step or '', loads)}"
        )
    return dict(loads[step])


def _settings(step: dict[str, Any], assignments: list[str]) -> FileSettings:
    read = dict(step.get("read", {}))
    markers = []
    for assignment in assignments:
        key, is_assignment, value = assignment.partition("=")
        if not is_assignment:
            raise UsageError(f"Write --read {assignment} as K=V, such as encoding=cp1252.")
        if key == "null_values":
            markers.append(value)
        read[key] = markers if key == "null_values" else value
        if key in ("widths", "lists"):
            read[key] = value.strip("[]").replace(" ", "").split(",")
    written = {key: step[key] for key in FileSettings.model_fields if key in step} | {"read": read}
    document = Document(Path(), "--read", "{}")
    if settings := document.validate(FileSettings, written):
        return settings
    raise UsageError("\n".join(f"--read: {problem.message}" for problem in document.problems))


def as_report(result: "Preview") -> dict[str, Any]:
    form = result.form
    return {
        "format": form.format,
        "delimiter": form.delimiter,
        "sheet": form.sheet,
        "header_row": form.header_row or None,
        "columns": {field.name: field.type for field in result.fields},
        "rows_read": result.rows_good + result.rows_rejected,
        "rows_rejected": result.rows_rejected,
        "rows": plain(result.rows),
        "rejects": [fault.as_json() for fault in result.faults],
        "notes": result.notes,
    }


def _show(name: str, result: "Preview") -> None:
    from headrace.files.preview import describe

    say(f"{name}: {describe(result.form)}")
    say(f"{result.rows_good + result.rows_rejected:,} rows, {result.rows_rejected:,} rejected")
    for line in (*result.notes, *map(str, result.faults)):
        say(f"  {line}")
    if result.rows:
        say()
        show_table(list(result.rows[0]), (list(map(cell, r.values())) for r in plain(result.rows)))
    for line in ("", *result.columns_block().splitlines()):
        say(line)
