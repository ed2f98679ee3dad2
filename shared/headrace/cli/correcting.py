"""The commands that correct what a run has loaded."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.output import progress, say, show_json
from headrace.cli.runs import JsonOption, RunArgument, find_run
from headrace.cli.session import deployable, here, querying, reading, running
from headrace.core.errors import UsageError
from headrace.engine import control

if TYPE_CHECKING:
    from headrace.corrections.undo import Effect

_FileOption = Annotated[
    str | None, typer.Option("--file", metavar="NAME", help="One file of a run that has several.")
]


@deployable
def fix(
    run: RunArgument,
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The corrected rows.")],
    step: Annotated[str | None, typer.Option(help="Default: the one with rejected rows.")] = None,
    whole: Annotated[bool, typer.Option("--whole", help="FILE replaces the whole file.")] = False,
    name: _FileOption = None,
) -> None:
    """Put corrected rows in the place of a run's rejected ones, and wait."""
    from headrace.corrections.fix import find_fixable, fix_run, what_follows  # slow to import

    project = here()
    journal = find_run(reading(project), run)
    fixable = find_fixable(journal, project.manifest(), step=step, file=name, is_whole=whole)
    try:
        with path.open("rb") as content:
            request = fix_run(fixable, path.name, content, is_whole=whole)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    with running(project) as session:
        control.start(session.app.services, request)
        session.finish([request.id])
    if advice := what_follows(fixable):
        say(advice)


@deployable
def undo(
    run: RunArgument,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the counts.")] = False,
    restore: Annotated[bool, typer.Option("--restore", help="Bring undone files back.")] = False,
    name: _FileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Take a run's files out of its tables, and wait."""
    from headrace.corrections.fix import follow_up  # slow to import
    from headrace.corrections.undo import effects, undo_run

    if as_json and not dry_run:
        raise UsageError("--json is for --dry-run. See a run with `headrace runs RUN --json`.")
    project = here()
    journal = find_run(reading(project), run)
    request = undo_run(journal, project.manifest(), file=name, restores=restore)
    if request is None:
        state = "is undone" if restore else "is in a table, or it is already undone"
        progress(f"There is nothing to do: no file of {journal.run.id} {state}.")
        return show_json([]) if as_json else None
    if dry_run:
        with querying(project) as app:
            found = effects(app.services, request)
        if as_json:
            return show_json(found)
        for effect in found:
            say(_described(effect, restores=restore))
        return progress("Nothing was changed.")
    with running(project) as session:
        # One table must not change if another cannot.
        effects(session.app.services, request)
        control.start(session.app.services, request)
        session.finish([request.id])
    if not restore:
        command = journal.services.deployment.command(f"undo {journal.run.id} --restore")
        say(f"To bring it back: {command}")
    if advice := follow_up(journal, [step.name for step in request.plan.steps]):
        say(advice)


def _described(effect: "Effect", *, restores: bool) -> str:
    from headrace.steps.load.staging import some  # slow to import

    files, rows = some(effect.files), f"{effect.rows_held:,} row{'s' * (effect.rows_held != 1)}"
    change = f"{files} would be loaded again" if restores else f"{rows} of {files} would go"
    others = f" Rows may come back from {some(effect.reread)}." if effect.reread else ""
    return f"{effect.table}: {change}.{others}"
