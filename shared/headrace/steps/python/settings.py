"""What a user writes under `python`, and what a deployment needs for it."""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, model_validator

from headrace.core.ids import digest
from headrace.manifest.plan import Requirements
from headrace.manifest.templates import without_templates
from headrace.spec.base import ONE_OR_MORE, Identifier, Mistake, Names, named, suggest
from headrace.spec.fields import TemplatedValue, surroundings
from headrace.spec.kinds import Repeat
from headrace.spec.secrets import Secret, secrets_in
from headrace.steps.base import BIGQUERY
from headrace.steps.command.shell import Word
from headrace.steps.command.shipping import Search, files_at
from headrace.steps.results import Selection
from headrace.steps.writing import ResultWriting

# What a function gets if it has a parameter of that name.
FROM_THE_SCOPE = ("ds", "ts", "params", "vars", "run_id", "item", "match")
OFFERED = (*FROM_THE_SCOPE, "date", "files", "secrets")
LONGEST_SECONDS = 1800


class Input(Selection):
    stream: bool = False
    """Give a RecordBatchReader, which holds a batch at a time, in place of a whole table."""


def _table_or_query(written: object) -> object:
    if not isinstance(written, str):
        return written
    return {"query" if re.search(r"\s", without_templates(written).strip()) else "table": written}


def _requirement(text: str, info: ValidationInfo) -> str:
    if surroundings(info):
        from packaging.requirements import InvalidRequirement, Requirement  # not in the worker

        try:
            is_named = Requirement(text).url is None
        except InvalidRequirement:
            is_named = False
        if not is_named:
            raise ValueError(f'"{text:.80}" is no package. Write it like scipy or scipy==1.16.0.')
    return text


class PythonSettings(ResultWriting):
    default_timeout = longest_timeout = LONGEST_SECONDS
    why_no_longer = "a function lasts at most 30m. For longer work, use a `command` step."
    credential_settings = ("args",)
    secrets_setting = "secrets"

    call: Annotated[
        str, named(r"\w[\w./-]*\.py:[A-Za-z_]\w*", "write it like transforms/score.py:main")
    ]
    """A file of the project, and a function in it."""
    packages: Annotated[list[Annotated[str, AfterValidator(_requirement)]], ONE_OR_MORE] = []
    """What to install from PyPI, beside pyarrow and Polars."""
    inputs: dict[
        Identifier,
        Annotated[Input, BeforeValidator(_table_or_query, json_schema_input_type=str | Input)],
    ] = {}
    """Tables or queries, each of which arrives as a pyarrow table in the argument of its name."""
    args: dict[Identifier, TemplatedValue] = {}
    """Further arguments, such as an earlier step's output."""
    secrets: dict[Identifier, Secret] = {}
    """The function gets their values in its argument `secrets`."""
    files: Names = []
    """Project files and folders that it needs, besides the modules that it imports."""

    @property
    def file(self) -> str:
        return self.call.rpartition(":")[0]

    @property
    def function_id(self) -> str:
        """Steps with the same packages share a function on GCP."""
        return digest(sorted(self.packages), length=8)

    @model_validator(mode="after")
    def _can_be_called(self, info: ValidationInfo) -> Self:
        for name in self.inputs.keys() & self.args.keys():
            raise Mistake("an input has this name too. Rename one.", "args", name)
        if around := surroundings(info):
            try:
                around.embed(self.file)
                for problem in self._misfits(around.files):
                    raise ValueError(problem)
            except SyntaxError as error:
                raise Mistake(f"{self.file} line {error.lineno}: {error.msg}.", "call") from None
            except ValueError as error:
                raise Mistake(str(error), "call") from None
            for position, name in enumerate(self.files):
                if not files_at(around.root.resolve(), name):
                    message = f"the project has no file at {name}. Paths start at its folder."
                    raise Mistake(message, "files", position)
            # So that an edit to any of them shows in `diff`.
            for name in self._search(around.root).files:
                around.embed(name)
        return self

    def _misfits(self, files: Mapping[str, str]) -> Iterator[str]:
        tree, name = ast.parse(files[self.file]), self.call.rpartition(":")[2]
        if name not in (bound := _names_bound(tree)) and "*" not in bound:
            functions = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
            yield f'{self.file} has no function "{name}". {suggest(name, functions)}'
        if any(isinstance(node, ast.AsyncFunctionDef) and node.name == name for node in tree.body):
            yield f"{name} is async. Call it from a plain function, with asyncio.run."
        if (signature := self._signature(files)) is None:
            return
        given, taken = [*self.inputs, *self.args], _parameters(signature)
        for lacking in (each for each in given if each not in taken and not signature.kwarg):
            yield f'{name} has no parameter "{lacking}". Add it. {suggest(lacking, taken)}'
        for unmet in (n for n, needed in taken.items() if needed and n not in (*given, *OFFERED)):
            yield (
                f'nothing gives {name} its "{unmet}". Add it to `inputs` or `args`. '
                f"A function can also ask for: {', '.join(OFFERED)}."
            )

    def _signature(self, files: Mapping[str, str]) -> ast.arguments | None:
        """None if only running the file would tell."""
        name = self.call.rpartition(":")[2]
        for node in reversed(ast.parse(files[self.file]).body):
            if isinstance(node, ast.FunctionDef) and node.name == name:
                return None if node.decorator_list else node.args
        return None

    def may_ask_for(self, name: str, files: Mapping[str, str]) -> bool:
        signature = self._signature(files)
        return name not in self.inputs | self.args and (
            not signature or name in _parameters(signature)
        )

    def _search(self, root: Path) -> Search:
        module = Word(self.file.removesuffix(".py").replace("/", "."), "", is_module=True)
        return Search(root.resolve(), [Word(self.file, ""), module])

    def shipped(self, root: Path) -> set[str]:
        return self._with_listed(root, self._search(root))

    def _with_listed(self, root: Path, search: Search) -> set[str]:
        listed = (file for name in self.files for file in files_at(root.resolve(), name))
        return {*listed, *search.files}

    def warnings(self, root: Path, variables: Mapping[str, Any]) -> Iterator[Mistake]:
        shipped = frozenset(self._with_listed(root, search := self._search(root)))
        yield from (Mistake(message, "call") for message in search.warnings(shipped))

    def on_repeat(self, files: Mapping[str, str]) -> Repeat:
        return super().on_repeat(files) if self.table else Repeat.ACTS_AGAIN

    def why_no_rows(self, files: Mapping[str, str]) -> str:
        return "" if self.table else "Without `table`, its function returns no rows."

    def requirements(self, files: Mapping[str, str]) -> Requirements:
        secrets = secrets_in(self.secrets)
        own = Requirements(
            writes_tables=frozenset([self.table] if self.table else []),
            job_secrets=secrets.secrets,
            job_environment=secrets.environment,
            packages=frozenset({"polars", "pyarrow"} if self.table else ()),
        )
        return own | BIGQUERY if self.table or self.inputs else own


def _parameters(signature: ast.arguments) -> dict[str, bool]:
    """Whether each needs a value."""
    positional = [*signature.posonlyargs, *signature.args]
    needed = len(positional) - len(signature.defaults)
    named_only = zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
    return {each.arg: number < needed for number, each in enumerate(positional)} | {
        each.arg: default is None for each, default in named_only
    }


def _names_bound(node: ast.AST) -> set[str]:
    """At the top of a module."""
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.alias(name=name, asname=alias):
            return {alias or name}
        case ast.Name(id=name, ctx=ast.Store()):
            return {name}
    return set().union(*map(_names_bound, ast.iter_child_nodes(node)))
