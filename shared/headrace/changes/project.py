"""Comparing a project with a revision: as it stands, and in each of its environments."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from headrace.changes import dangers
from headrace.changes.comparing import Comparer
from headrace.changes.model import Change, Comparison
from headrace.changes.revision import checked_out
from headrace.changes.version import Version
from headrace.core.errors import UsageError
from headrace.project.folder import PROJECT_FILE, Project


def compare(project: Project, ref: str) -> Comparison:
    asked, notes = project.environment, set[str]()
    with checked_out(project.root, ref) as copy:
        had = Project(copy).environments() if (copy / PROJECT_FILE).is_file() else []

        def changes_in(environment: str | None) -> list[Change]:
            old = Version(copy, environment if environment in had else None)
            comparer = Comparer(old, _valid(project.root, environment))
            found = list(comparer.changes())
            notes.update(comparer.notes, _doubts(old, ref))
            return found

        changes, has = changes_in(asked), project.environments()
        others = {} if asked else {name: changes_in(name) for name in has}
    changes += _beyond(changes, others)
    for name in [asked] if asked else dict.fromkeys([*had, *has]):
        if name not in had:
            changes.append(Change(subject="environment", action="added", name=name))
        elif name not in has:
            removed = Change(subject="environment", action="removed", name=name, dangerous=True)
            changes.append(replace(removed, reason=dangers.REMOVED_ENVIRONMENT))
    return Comparison(ref=ref, environment=asked, changes=changes, notes=sorted(notes))


def _valid(root: Path, environment: str | None) -> Version:
    version = Version(root, environment)
    if errors := version.reading.errors:
        raise UsageError("\n".join([*map(str, errors), "Fix these errors, then compare again."]))
    return version


def _doubts(old: Version, ref: str) -> Iterator[str]:
    if not old.exists:
        yield f"At {ref}, there was no project in this folder."
    elif files := sorted({error.file for error in old.reading.errors}):
        yield (
            f"At {ref}, there were errors in {', '.join(files)}. What was invalid is compared as "
            "it was written, without its SQL files, and its grants count as added."
        )


def _beyond(common: list[Change], by_environment: dict[str, list[Change]]) -> list[Change]:
    """The changes that only environments have, each once."""

    def identity(change: Change) -> bytes:
        # An environment may give the same tables other names.
        return msgspec.json.encode(replace(change, tables=(), downstream=(), destinations=()))

    known = set(map(identity, common))
    found: dict[bytes, Change] = {}
    for name, changes in by_environment.items():
        for change in changes:
            if identity(change) not in known:
                first = found.get(key := msgspec.json.encode(change), change)
                found[key] = replace(first, environments=(*first.environments, name))
    return list(found.values())
