"""The command that shows what a run rejected, and writes the files in which to fix it."""

import itertools
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from headrace.cli.output import progress, say, show_json, show_table
from headrace.cli.runs import JsonOption, RunArgument, find_run
from headrace.cli.session import deployable, here, reading
from headrace.core.errors import UsageError
from headrace.state.runs import Journal
from headrace.steps.load.quarantine import RejectedFile, rejected_files

_SHOWN = 100
_VALUE_WIDTH = 60


@deployable
def rejects(
    run: RunArgument,
    out: Annotated[
        Path | None, typer.Option(help="Where to write the files to fix. Default: rejects/RUN.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help=f"Default: {_SHOWN}, or all with --json.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show a run's quarantined rows, and write a file of them to correct and hand to `fix`."""
    app = reading(here())
    journal = find_run(app, run)
    files = rejected_files(journal)
    entries = (entry for file in files for entry in _entries(file))
    if as_json:
        show_json(list(itertools.islice(entries, limit)))
    elif files:
        _show(entries, limit or _SHOWN)
    if not files:
        progress(f"{journal.run.id} has rejected nothing.")
    folder = out or Path("rejects", journal.run.id)
    names = Counter(file.file.name for file in files)
    for file in files:
        # Two steps may reject different rows of one file, and one step those of two uploads.
        is_alone = names[file.file.name] == 1
        own = folder if is_alone else folder / f"{file.step}-{file.file.generation}"
        progress(_offer(journal, file, own, partial(_fix_command, journal, file, files)))


def _entries(file: RejectedFile) -> Iterator[dict[str, Any]]:
    where = {"step": file.step, "file": file.file.uri}
    for fault in file.faults():
        yield where | fault.as_json()
    if file.refusal:
        yield where | {"line": None, "column": None, "value": None, "reason": file.verdict}


def _show(entries: Iterator[dict[str, Any]], limit: int) -> None:
    keys = ["file", "line", "column", "value", "reason"]
    rows = []
    for entry in itertools.islice(entries, limit):
        file = "/".join(filter(None, (entry["file"], entry.get("member"))))
        rows.append([file, *(str(entry[key] or "") for key in keys[1:])])
    for row in rows:
        row[3] = row[3] if len(row[3]) <= _VALUE_WIDTH else f"{row[3][:_VALUE_WIDTH]}..."
    show_table(keys, rows)
    if more := sum(1 for _ in entries):
        say(f"{more:,} more. See them with --limit or --json.")


def _offer(
    journal: Journal, file: RejectedFile, folder: Path, command: Callable[[str], str]
) -> str:
    version = file.file
    fixable_file = file.to_fix(journal)
    if fixable_file is None:
        return f"None of {version.uri} was loaded. Correct it, and run: {command('FILE')}"
    name, content = fixable_file
    prefix = "".join(version.name.rpartition("/")[:2])
    # An object's name may hold anything, and must not lead out of the folder.
    path = folder.joinpath(*(part for part in prefix.split("/") if part.strip(".")), name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as target:
            target.write(content)
        done = f"Wrote the rejected rows to {path}."
    except FileExistsError:
        done = f"{path} exists, and was left as it is."
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}. Try --out.") from None
    return f"{done} Correct it, and run: {command(str(path))}"


def _fix_command(journal: Journal, file: RejectedFile, files: list[RejectedFile], path: str) -> str:
    run, is_whole = journal.run, bool(file.refusal)
    words = ["fix", run.id, path]
    if run.correction and is_whole:
        # That fix was refused, and is handed in again.
        uploads = run.correction.targets[file.step][file.index].uploads
        fixes = uploads[0].fixes
        words[1], is_whole = (
            fixes[-2].run_id if fixes[1:] else run.correction.of,
            fixes[-1].is_whole,
        )
    if len({each.step for each in files}) > 1:
        words += ["--step", file.step]
    if len({each.file.uri for each in files if each.step == file.step}) > 1:
        words += ["--file", file.file.uri]
    return journal.services.deployment.command(shlex.join(words + ["--whole"] * is_whole))
