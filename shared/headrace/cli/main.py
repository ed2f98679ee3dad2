"""The list of commands, and how their errors end the process."""

import io
import logging
import sys

import typer

from headrace.cli import (
    backfill,
    compile,
    console,
    correcting,
    deploying,
    dev,
    diff,
    file,
    inspect,
    lineage,
    projects,
    publish,
    query,
    rank,
    rejects,
    render,
    replay,
    runs,
    starting,
    testing,
    validate,
    waiting,
)
from headrace.cli.session import with_environment
from headrace.core import logs
from headrace.core.errors import HeadraceError, UsageError

app = typer.Typer(
    help="Event-driven data pipelines on Google Cloud that take effect exactly once.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_WITHOUT_A_PROJECT = (projects.demo, projects.init, projects.schema)

for command in (
    projects.demo,
    projects.init,
    validate.validate,
    testing.test,
    projects.schema,
    lineage.lineage,
    diff.diff,
    render.render,
    starting.upload,
    starting.run,
    publish.publish,
    backfill.backfill,
    replay.replay,
    starting.retry,
    correcting.fix,
    correcting.undo,
    starting.cancel,
    runs.runs,
    waiting.waiting,
    file.file,
    rejects.rejects,
    inspect.inspect,
    query.query,
    rank.rank,
    dev.dev,
    console.console,
    deploying.build,
    deploying.doctor,
    compile.compile,
):
    app.command()(command if command in _WITHOUT_A_PROJECT else with_environment(command))


def main() -> None:
    # JSON is UTF-8, whatever the locale says.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logs.configure(structured=False, level=logging.WARNING)
    # A failed run is shown once, with the results.
    logs.log.handlers[0].addFilter(lambda record: getattr(record, "event", "") != "run_failed")
    try:
        for argument in sys.argv[1:]:
            starting.check_text(argument)
        app(prog_name="headrace")
    except HeadraceError as error:
        print(logs.printable(logs.redact(str(error))), file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
