"""Checking a draft against the whole project, and making it one of its files."""

import re
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from headrace.console.builder.messages import LABELS, field_at, field_named_in, in_form_words
from headrace.console.builder.tidy import as_yaml
from headrace.core.errors import UsageError
from headrace.core.logs import masked
from headrace.manifest.plan import Plan
from headrace.project.folder import PROJECT_FILE, Project
from headrace.spec.literals import literal_secrets

_NAME = r"[A-Za-z][A-Za-z0-9_-]{0,59}"


@dataclass
class Draft:
    name: str
    # Those of its form.
    fields: Collection[str]
    text: str = ""
    plan: Plan | None = None
    errors: list[str] = field(default_factory=list)
    at_fields: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    faulty_lines: set[int] = field(default_factory=set)
    is_unfinished: bool = False
    credentials: set[str] = field(default_factory=set)

    def refuse(self, message: str, location: Sequence[object] = ()) -> None:
        at, named = field_at(location, self.fields), field_named_in(message, self.fields)
        # A mode is chosen from a list, so what it lacks is to be mended elsewhere.
        at = named if named and at in (None, "mode") else at
        message = in_form_words(message, self.fields)
        self.errors.append(f"{LABELS[at]}: {message}" if at and location else message)
        if at:
            self.at_fields.setdefault(at, []).append(message)

    @property
    def path(self) -> str:
        return f"pipelines/{self.name}.yaml"

    @property
    def shown_text(self) -> str:
        return masked(self.text, self.credentials)


def check(project: Project, draft: Draft, pipeline: dict[str, Any]) -> None:
    name, draft.text = draft.name, as_yaml(pipeline)
    for step in pipeline["steps"].values():
        typed = [step.get("fetch", {}).get("url"), step.get("command", {}).get("run")]
        draft.credentials.update(secret for _, secret in literal_secrets(typed, {}))
    if not re.fullmatch(_NAME, name):
        draft.refuse("A name has up to 60 letters, digits, - and _, a letter first.", ["name"])
    elif (project.root / draft.path).exists():
        draft.refuse(_taken(draft), ["name"])
    else:
        reading = project.read({draft.path: draft.text})
        if name in reading.manifest.pipelines:
            draft.plan = reading.manifest.pipelines[name].plan
        for problem in reading.problems:
            if problem.file == draft.path and problem.is_warning:
                draft.warnings.append(in_form_words(problem.message, draft.fields))
            elif problem.file == draft.path:
                # A step's name is no field.
                location = problem.location[2:] if "steps" in problem.location else problem.location
                draft.refuse(problem.message, location)
                draft.faulty_lines.add(problem.line)
            elif problem.file == PROJECT_FILE and not problem.is_warning:
                # Until that is fixed, `dev` would not take the new pipeline up.
                draft.errors.append(str(problem))


def save(project: Project, draft: Draft) -> None:
    """Of a draft without errors. It appears whole, and never in place of another file."""
    target = project.root / draft.path
    whole = target.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        target.parent.mkdir(exist_ok=True)
        whole.write_text(draft.text, encoding="utf-8")
        target.hardlink_to(whole)
    except FileExistsError:
        raise UsageError(_taken(draft)) from None
    except OSError as error:
        raise UsageError(f"{draft.path} cannot be written: {error.strerror}.") from None
    finally:
        whole.unlink(missing_ok=True)


def _taken(draft: Draft) -> str:
    return f"{draft.path} exists. Choose another name."
