"""Types for a step's settings that are checked against the project around the step.

The checks run when a project is validated. A worker reads frozen settings without them.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from jinja2 import TemplateSyntaxError, meta, nodes
from pydantic import AfterValidator, BeforeValidator, JsonValue, ValidationInfo

from headrace.core.errors import BadInput
from headrace.manifest import templates
from headrace.manifest.patterns import compile_pattern
from headrace.manifest.plan import find_all
from headrace.manifest.renames import Renames, renamed_dataset
from headrace.manifest.templates import ENVIRONMENT, SQL_NAMES, is_template, without_templates
from headrace.ports.warehouse import TableRef
from headrace.spec.base import BUCKET, Mistake, suggest

_WHY_UNDEFINED = {
    "item": "It exists only in a step with for_each.",
    "file": "It exists only in a pipeline with an upload trigger.",
    "match": "It exists only in a pipeline with an upload trigger.",
}


@dataclass
class Surroundings:
    """The validation context of one step."""

    root: Path
    # What templates may name: for each name its attributes, or None if they are not known.
    names: Mapping[str, Collection[str] | None]
    # From each connection's name to its type.
    connections: Mapping[str, str]
    # The environment's names, and what puts its datasets into a template of SQL.
    renames: Renames = field(default_factory=Renames)
    renamed_sql: Callable[[str], str] = str
    # Filled as the step is validated: the project files and connections that it names.
    files: dict[str, str] = field(default_factory=dict)
    used_connections: set[str] = field(default_factory=set)

    def path(self, name: str) -> Path:
        try:
            path = (self.root / name).resolve()
            is_file = path.is_file()
        except OSError as error:
            raise ValueError(f"{name:.100} cannot be read: {error.strerror}.") from None
        if not path.is_relative_to(self.root.resolve()):
            raise ValueError(f"{name} is outside the project. Move it in, beside headrace.yaml.")
        if not is_file:
            raise ValueError(f"{name} does not exist. Paths start at the folder of headrace.yaml.")
        return path

    def embed(self, name: str) -> str:
        """Read a project file, and have it frozen into the plan."""
        try:
            self.files[name] = self.path(name).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(f"{name} is not UTF-8. Save it in that encoding.") from None
        except OSError as error:
            raise ValueError(f"{name} cannot be read: {error.strerror}.") from None
        return self.files[name]

    def check_template(self, text: str, *, is_sql: bool = False, file: str | None = None) -> None:
        if not is_template(text):
            return
        try:
            tree = ENVIRONMENT.parse(text)
            problems = self._undefined(tree, meta.find_undeclared_variables(tree), is_sql)
        except TemplateSyntaxError as error:
            problems = {f"the template is malformed: {error.message}": error.lineno}
        except RecursionError:
            problems = {"the template is nested too deeply.": 1}
        if problems:
            raise ValueError(
                "\n".join(
                    f"{file} line {line}: {problem}" if file else problem
                    for problem, line in problems.items()
                )
            )

    def _undefined(self, tree: nodes.Template, free: set[str], is_sql: bool) -> dict[str, int]:
        allowed = [name for name in self.names if not is_sql or name in SQL_NAMES]
        problems = {}
        for use in tree.find_all(nodes.Name):
            if use.name in free and use.name not in allowed:
                if is_sql and use.name in (*self.names, *_WHY_UNDEFINED):
                    advice = "Values from outside reach SQL as parameters: write @name instead."
                else:
                    advice = _WHY_UNDEFINED.get(use.name) or suggest(use.name, allowed)
                problems[f'"{use.name}" is not defined here. {advice}'] = use.lineno
        for access in tree.find_all((nodes.Getattr, nodes.Getitem)):
            match access:
                case (
                    nodes.Getattr(node=nodes.Name(name=owner), attr=key)
                    | nodes.Getitem(node=nodes.Name(name=owner), arg=nodes.Const(value=str(key)))
                ) if owner in free and owner in allowed:
                    known = self.names[owner]
                    if known is not None and key not in known and not hasattr({}, key):
                        advice = suggest(key, known)
                        if owner == "steps":
                            advice = f"A step sees only those that it `needs`. {advice}"
                        problems[f'"{owner}.{key}" is not defined. {advice}'] = access.lineno
                case nodes.Getattr(
                    node=nodes.Getattr(node=nodes.Name(name="steps"), attr=step), attr=key
                ) if "steps" in free and key != "output" and not hasattr({}, key):
                    advice = f"What a step gave is under steps.{step}.output."
                    problems[f'"steps.{step}.{key}" is not defined. {advice}'] = access.lineno
        return problems


def surroundings(info: ValidationInfo) -> Surroundings | None:
    return info.context if isinstance(info.context, Surroundings) else None


def buckets_in_templates(settings: object) -> Iterator[str]:
    """Each NAME of `bucket('NAME')`."""
    for _, text in find_all(str, settings):
        for call in templates.parsed(text).find_all(nodes.Call):
            match call.node, call.args:
                case nodes.Name(name="bucket"), [nodes.Const(value=str(name))]:
                    yield from re.findall(rf"\A{BUCKET}\Z", name)


def _templates(value: Any, info: ValidationInfo) -> Any:
    if around := surroundings(info):
        for location, text in find_all(str, value):
            try:
                around.check_template(text)
            except ValueError as error:
                raise Mistake(str(error), *location) from None
    return value


def real_dataset(name: str, info: ValidationInfo) -> str:
    around = surroundings(info)
    return renamed_dataset(name, around.renames.datasets) if around else name


def _table(name: str, info: ValidationInfo) -> str:
    try:
        TableRef.parse(without_templates(name), "project")
    except BadInput as error:
        raise ValueError(f"{error}.") from None
    if "\0" in without_templates(name, "\0").rpartition(".")[0]:
        raise ValueError("the dataset cannot be a template, because the deployment creates it.")
    dataset = without_templates(name).rpartition(".")[0]
    return name.replace(dataset, real_dataset(dataset, info), 1)


def _object_path(path: str) -> str:
    if not re.fullmatch(f"{BUCKET}/.*", path, re.DOTALL):
        raise ValueError(
            f'"{path}" does not start with a bucket. Write BUCKET/NAME, where BUCKET is a '
            "logical name such as landing, with no gs:// and no template."
        )
    return path


def _object_pattern(path: str) -> str:
    name = without_templates(path).partition("/")[2]
    if name.endswith("/") or not name:
        raise ValueError(f'"{path}" is a folder. For any file in it, write {path}*')
    compile_pattern(name)
    return path


def _whole_number_as_text(value: object) -> object:
    # YAML would turn 1.10 into 1.1, so other numbers need their quotes.
    return str(value) if type(value) is int else value


def connection_of(*types: str) -> AfterValidator:
    """For a setting that names one of the project's connections."""

    def check(name: str, info: ValidationInfo) -> str:
        if around := surroundings(info):
            fitting = [known for known, kind in around.connections.items() if kind in types]
            if name not in fitting:
                raise ValueError(
                    f'headrace.yaml has no {" or ".join(types)} connection "{name}". '
                    f"{suggest(name, fitting)}"
                )
            around.used_connections.add(name)
        return name

    return AfterValidator(check)


Template = Annotated[str, AfterValidator(_templates)]
# A template, or a whole number that stands for its digits.
Text = Annotated[Template, BeforeValidator(_whole_number_as_text, json_schema_input_type=str | int)]
# Any YAML value, with templates in its strings.
TemplatedValue = Annotated[JsonValue, AfterValidator(_templates)]
TableName = Annotated[Template, AfterValidator(_table)]
ObjectPath = Annotated[Template, AfterValidator(_object_path)]
ObjectPattern = Annotated[ObjectPath, AfterValidator(_object_pattern)]
