"""An environment's patch: merging it into the project's files, and finding what it broke."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from os.path import commonprefix
from pathlib import Path
from typing import Any

from headrace.core.errors import UsageError
from headrace.manifest.plan import Location
from headrace.spec.base import nearest, suggest
from headrace.spec.document import Document, Problem
from headrace.spec.environments import ENVIRONMENT, EnvironmentSpec
from headrace.spec.models import ProjectSpec


def environments_in(settings: Document) -> list[str]:
    block = (settings.data or {}).get("environments")
    names = block if isinstance(block, dict) else ()
    return [name for name in names if re.fullmatch(ENVIRONMENT, name)]


def check_exists(settings: Document, name: str) -> None:
    known = environments_in(settings)
    # A file that cannot be read has an error of its own, and may well have the environment.
    if name not in known and (settings.data is not None or not re.fullmatch(ENVIRONMENT, name)):
        advice = suggest(name, known) if known else "Leave out --env, and unset HEADRACE_ENV."
        raise UsageError(f'{settings.name} has no environment "{name}". {advice}')


class Patch:
    """What one environment changes. Making it patches `settings`, which is headrace.yaml."""

    def __init__(self, settings: Document, environment: str, pipelines: Collection[str]) -> None:
        self._settings = settings
        self._at: Location = ("environments", environment)
        written = None
        if environment in environments_in(settings):
            written = (settings.data or {})["environments"][environment]
        elif settings.data is not None:
            # It has gone while `dev` runs.
            settings.report(("environments",), f'there is no environment "{environment}".')
        valid = settings.validate(EnvironmentSpec, written, self._at)
        self.spec = valid or EnvironmentSpec()
        self._written: dict[str, Any] = written if valid and written else {}
        for name in self.spec.pipelines.keys() - pipelines:
            message = f'there is no pipeline "{name}". {suggest(name, pipelines)}'
            settings.report((*self._at, "pipelines", name), message)
        own = {k: v for k, v in self._written.items() if k in ProjectSpec.model_fields}
        self._merge_into(settings, own, self._at)

    def removes(self, pipeline: str) -> bool:
        return self.spec.pipelines.get(pipeline, {}) is None

    def apply(self, pipeline: Document) -> None:
        name = Path(pipeline.name).stem
        if patch := self.spec.pipelines.get(name):
            self._merge_into(pipeline, patch, (*self._at, "pipelines", name))

    def blame(self, problem: Problem) -> Problem:
        """Move a problem that only this environment has to the line of the patch that causes it."""
        if problem.location[:1] == ("environments",):
            return problem
        is_settings = problem.file == self._settings.name
        file = () if is_settings else ("pipelines", Path(problem.file).stem)
        location = (*file, *problem.location)
        changes = dict(_changes(self._written))
        if any(_shared(location, change) in (len(location), len(change)) for change in changes):
            text = problem.message.removeprefix(f"{'.'.join(map(str, problem.location))}: ")
        else:
            words = set(re.findall(r"[\w-]+", problem.message))

            def suspicion(change: Location) -> tuple[bool, int, bool]:
                is_named, shared = change[-1] in words, _shared(location, change)
                is_near = change[0] != "pipelines" or shared > 1
                return is_named and changes[change] is None, shared * is_near, is_named and is_near

            likeliest = max(changes, key=suspicion, default=())
            location = likeliest if likeliest and any(suspicion(likeliest)) else ()
            text = f"this affects {replace(problem, is_warning=False)}"
        return self._settings.problem((*self._at, *location), text, warn=problem.is_warning)

    def _merge_into(self, document: Document, patch: dict[str, Any], at: Location) -> None:
        if document.data is not None:
            document.replace_data(self._merged(document.data, patch, at))

    def _merged(self, target: Any, patch: Any, at: Location) -> Any:
        """As RFC 7386 defines it. Keys keep their order, which for columns means something."""
        if not isinstance(patch, dict):
            return patch
        merged = dict(target) if isinstance(target, dict) else {}
        for key, value in patch.items():
            if value is not None:
                merged[key] = self._merged(merged.get(key), value, (*at, key))
            elif key in merged:
                del merged[key]
            else:
                self._report_idle_null(key, merged.keys() - patch.keys(), at)
        return merged

    def _report_idle_null(self, key: str, present: Collection[str], at: Location) -> None:
        # A mistyped `schedule: null` would leave production's schedule running.
        meant = nearest(key, present, cutoff=0.85)
        advice = f'Did you mean "{meant}"?' if meant else "To add it empty, write {}."
        message = f'null removes a setting, and there is no "{key}" to remove. {advice}'
        self._settings.report((*at, key), message, warn=not meant)


def _changes(patch: dict[str, Any], at: Location = ()) -> Iterator[tuple[Location, Any]]:
    for key, value in patch.items():
        if isinstance(value, dict) and value:
            yield from _changes(value, (*at, key))
        else:
            yield (*at, key), value


def _shared(one: Location, other: Location) -> int:
    return len(commonprefix([list(map(str, one)), list(map(str, other))]))  # noqa: RUF071
