"""The run that puts corrected rows in the place of an upload's rejected ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

from msgspec.structs import replace

from headrace.core.errors import UsageError
from headrace.corrections.loads import Load, correcting_run, loads_of, no_such_file, only_named
from headrace.engine.control import only
from headrace.engine.retry import steps_from
from headrace.manifest.patterns import OWN_FOLDER
from headrace.manifest.plan import Manifest
from headrace.ports.objects import ObjectInfo
from headrace.state import layout
from headrace.state.records import Run, Status
from headrace.state.runs import Journal
from headrace.state.uploads import Fix, Upload
from headrace.steps.load.events import holds_events
from headrace.steps.load.quarantine import RejectedFile, rejected_files
from headrace.steps.load.rewrite.settings import for_a_fix
from headrace.steps.load.settings import LoadSettings
from headrace.triggers.runs import event_run_id


@dataclass
class Fixable:
    """One upload of one load."""

    load: Load
    upload: Upload
    # What the run rejected of it.
    rejected: RejectedFile | None
    is_loaded: bool


def find_fixable(
    journal: Journal, manifest: Manifest, *, step: str | None, file: str | None, is_whole: bool
) -> Fixable:
    run = journal.run
    if run.correction and run.trigger != "fix":
        raise UsageError(f"Run {run.id} is no load. Fix the run {run.correction.of}.")
    if step and only(journal.plan, step).steps[0].kind != "load":
        raise UsageError(f"{step} is no load step, so it has no rows to fix.")
    rejected = {
        (f.step, f.index, f.file.uri, f.file.generation): f for f in rejected_files(journal)
    }
    found = []
    for load in loads_of(journal, manifest):
        loaded = {upload.name for upload in load.loaded} if step in (None, load.name) else None
        for upload in only_named(load.given, file) if loaded is not None else ():
            own = [fix.file for fix in upload.fixes if fix.run_id == run.id] or [upload.file]
            key = (load.name, load.context.index, own[0].uri, own[0].generation)
            found.append(Fixable(load, upload, rejected.get(key), upload.name in (loaded or ())))
    if not found:
        raise (
            no_such_file(journal, file) if file else UsageError(f"Run {run.id} has loaded no file.")
        )
    wanting = [each for each in found if each.rejected] or [e for e in found if e.upload.fixes]
    if not wanting and not is_whole:
        raise UsageError(f"Run {run.id} has rejected nothing. To replace its file, add --whole.")
    return _the_one(journal, wanting or found)


def _the_one(journal: Journal, found: list[Fixable]) -> Fixable:
    for flag, names in (
        ("--step", sorted({each.load.name for each in found})),
        ("--file", sorted({each.upload.file.uri for each in found})),
    ):
        if len(names) > 1:
            listed = ", ".join(names[:10]) + ", ..." * (len(names) > 10)
            raise UsageError(
                f"A fix is for one file in one step. Say which with {flag}: run "
                f"{journal.run.id} has {listed}."
            )
    # Of two uploads under one name, the later.
    return max(found, key=lambda each: each.upload.name)


def fix_run(fixable: Fixable, name: str, content: BinaryIO, *, is_whole: bool) -> Run:
    """Stores the file. `name` is its own, which may tell its format."""
    load, upload, journal = fixable.load, fixable.upload, fixable.load.journal
    services, key = journal.services, journal.services.clock.token()
    run_id = event_run_id(services, journal.plan, "fix", key)
    # First, so that what is refused is not stored.
    with_fix = fixing(fixable, run_id, is_whole=is_whole)
    settings = settings_for(fixable, is_whole=is_whole)
    bucket, place = services.deployment.state_bucket, layout.FIXES
    if LoadSettings.model_validate(settings).private_columns:
        # It is source data, and only those who may read the source may see it.
        bucket, place = upload.file.bucket, f"{OWN_FOLDER}/{place}"
    stored = services.objects.write(bucket, place.format(run=run_id, name=_plain(name)), content)
    fixed = with_fix(stored)
    return correcting_run(journal, "fix", key, [(load, settings, [fixed, *_partners(fixable)])])


def settings_for(fixable: Fixable, *, is_whole: bool) -> dict[str, Any]:
    settings = fixable.load.current.settings
    return settings if is_whole else for_a_fix(fixable.load.context.step.settings, settings)


def fixing(fixable: Fixable, run_id: str, *, is_whole: bool) -> Callable[[ObjectInfo], Upload]:
    """From the file of a fix to the upload that has it. Raises if there can be no such fix."""
    load, upload, journal = fixable.load, fixable.upload, fixable.load.journal
    if load.as_they_stand([upload])[0].is_undone:
        of = journal.run.correction.of if journal.run.correction else journal.run.id
        restore = journal.services.deployment.command(f"undo {of} --restore")
        raise UsageError(f"{upload.file.uri} was undone. First bring it back: {restore}")
    is_refused = not journal.run.correction and not load.has_succeeded
    if (is_whole or is_refused) and holds_events(journal.services, upload.file):
        raise UsageError(
            "A batch of events cannot be replaced, because its rows would lose their ids. If it "
            "failed on bad rows, raise max_rejected and retry it. Then fix those rows."
        )
    earlier = () if is_whole else _kept_fixes(fixable)
    rows = fixable.rejected.rows if fixable.rejected and not is_whole else ()
    # A file that BigQuery read has no lines. The worker finds them.
    lines = tuple(sorted({(row.member or "", row.line) for row in rows if row.line}))

    def with_fix(file: ObjectInfo) -> Upload:
        fix, clock = (
            Fix(file=file, run_id=run_id, is_whole=is_whole, lines=lines),
            journal.services.clock,
        )
        return replace(upload, fixes=(*earlier, fix), fixed_at=clock.now(), undone_at=None)

    return with_fix


def what_follows(fixable: Fixable) -> str | None:
    """How to bring the steps after the fixed one up to date."""
    journal, name = fixable.load.journal, fixable.load.name
    if journal.run.correction:
        journal = Journal(journal.services, journal.run.correction.of)
    command, run_id = journal.services.deployment.command, journal.run.id
    if journal.state.status in (Status.FAILED, Status.CANCELLED) and not fixable.is_loaded:
        return f"To finish {run_id} with the fixed file: {command(f'retry {run_id}')}"
    return follow_up(journal, [name])


def follow_up(journal: Journal, names: list[str]) -> str | None:
    later = {step.name: step for name in names for step in steps_from(journal.plan, name)[1:]}
    first = [name for name, step in later.items() if later.keys().isdisjoint(step.needs)]
    command = journal.services.deployment.command
    commands = " and ".join(command(f"retry {journal.run.id} --from {name}") for name in first)
    return f"No other step was run. To run {', '.join(later)} again: {commands}" if later else None


def _kept_fixes(fixable: Fixable) -> tuple[Fix, ...]:
    """A fix replaces the upload's others. But one for the rejected rows of a fix adds to that."""
    run, upload, rejected = fixable.load.journal.run, fixable.upload, fixable.rejected
    if run.correction and not fixable.load.has_succeeded:
        raise UsageError(f"That fix changed nothing. Hand it in again for {run.correction.of}.")
    if not run.correction and ((rejected and rejected.refusal) or not fixable.load.has_succeeded):
        raise UsageError(
            f"None of {upload.file.uri} was loaded, so its rejected rows alone cannot complete it. "
            "Correct the whole file, and add --whole."
        )
    if not run.correction:
        return ()
    standing = fixable.load.as_they_stand([upload])[0].fixes
    if not rejected or run.id not in (fix.run_id for fix in standing):
        what = "was replaced by a later one" if rejected else "has rejected nothing"
        raise UsageError(f"That fix {what}. To replace it, fix the run {run.correction.of}.")
    return upload.fixes


def _partners(fixable: Fixable) -> list[Upload]:
    """Files that replace as one whole have failed together, and load together."""
    load, upload = fixable.load, fixable.upload
    if fixable.is_loaded or not LoadSettings.model_validate(load.current.settings).replaces:
        return []
    group = [u for u in load.given if u.group == upload.group and u.name != upload.name]
    return [replace(each, fixed_at=None, undone_at=None) for each in group]


def _plain(name: str) -> str:
    base = "".join(
        c if c.isprintable() else "_" for c in name.replace("\\", "/").rpartition("/")[2]
    )
    return base.lstrip(".").encode()[-200:].decode(errors="ignore") or "fix"
