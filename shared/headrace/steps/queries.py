"""SQL as a setting: its templates, its files and its bound parameters."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from headrace.core.errors import BadInput, PermanentError
from headrace.engine.step import StepContext
from headrace.manifest.renames import STEP_ROWS
from headrace.ports.warehouse import Parameter, Query
from headrace.spec.base import Identifier, Mistake, Model, Size, suggest
from headrace.spec.fields import TemplatedValue, surroundings
from headrace.steps.kept_rows import rows_of

# What BigQuery calls a column that the query gives no name.
UNNAMED = r"f\d+_"
# The worker reads SQL once its templates are filled in, and sqlglot is too big for its bundle.
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|\#[^\n]*|/\*.*?\*/)
      | (?P<text>'{3}.*?'{3}|"{3}.*?"{3}|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")
      | `[^`]*` | @@\w+ | @(?P<parameter>\w+)""",
    re.DOTALL | re.VERBOSE,
)
_KEPT = re.compile(
    rf"`{STEP_ROWS}\.([\w-]+)`|(?<![\w.`])`?{STEP_ROWS}`?\.(?:`([\w-]+)`|(\w+))", re.ASCII
)
_DECLARED_TYPES = {
    "string": "STRING",
    "integer": "INT64",
    "number": "FLOAT64",
    "boolean": "BOOL",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "json": "STRING",
}
_VALUE_TYPES = {bool: "BOOL", int: "INT64", float: "FLOAT64", str: "STRING", type(None): "STRING"}
_POSITION = re.compile(r" at \[(\d+):\d+\]")


def code_only(sql: str) -> str:
    """The SQL with its comments and string literals blanked out, in place."""

    def blank(token: re.Match[str]) -> str:
        filler = {"comment": " ", "text": "'"}.get(token.lastgroup or "")
        return filler * len(token[0]) if filler else token[0]

    return _TOKEN.sub(blank, sql)


def as_subquery(sql: str) -> str:
    """A statement without the semicolon and the comments after its end."""
    return sql[: len(code_only(sql).rstrip("; \t\r\n"))]


def split_functions(sql: str) -> tuple[str, str]:
    """The CREATE TEMP FUNCTION statements before a SELECT, and the SELECT as a subquery."""
    sql = as_subquery(sql)
    end = code_only(sql).rfind(";")
    return sql[: max(end, 0)], sql[end + 1 :]


def parameter_names(sql: str) -> list[str]:
    found = (token["parameter"] for token in _TOKEN.finditer(sql))
    return list(dict.fromkeys(name for name in found if name))


def _inline(sql: str, info: ValidationInfo) -> str:
    if around := surroundings(info):
        around.check_template(sql, is_sql=True)
        return around.renamed_sql(sql)
    return sql


def _in_file(name: str, info: ValidationInfo) -> str:
    if around := surroundings(info):
        around.check_template(sql := around.embed(name), is_sql=True, file=name)
        around.files[name] = around.renamed_sql(sql)
    return name


class QuerySettings(Model):
    query: Annotated[str, Field(min_length=1), AfterValidator(_inline)] | None = None
    file: Annotated[str, AfterValidator(_in_file)] | None = None
    """A file of SQL in the project, instead of `query`."""
    parameters: dict[Identifier, TemplatedValue] = {}
    """Further values to bind as @name, such as an earlier step's output."""
    max_bytes_billed: Size | None = None
    """BigQuery refuses the query, free of charge, if it would bill more."""

    @model_validator(mode="after")
    def _has_one_query(self, info: ValidationInfo) -> Self:
        if self.query is not None and self.file is not None:
            raise Mistake("give `query` or `file`, not both.", "file")
        if self.query is None and self.file is None and self.needs_query():
            raise ValueError("give the SQL as `query` or as `file`.")
        around = surroundings(info)
        if around is None or around.names.get("match", ()) is None:
            return self
        known = {"ds", "ts", "run_id", *self.parameters}
        known |= {*(around.names["params"] or ()), *(around.names.get("match") or ())}
        known |= {"item"} if "item" in around.names else set()
        known |= {"file_name", "file_uri"} if "file" in around.names else set()
        unknown = [
            f'there is no parameter "@{name}". {suggest(name, known)}'
            for name in parameter_names(self.sql_text(around.files))
            if name not in known
        ]
        if unknown:
            raise Mistake("\n".join(unknown), "file" if self.file else "query")
        return self

    def needs_query(self) -> bool:
        return True

    def sql_text(self, files: Mapping[str, str]) -> str:
        return files[self.file] if self.file else self.query or ""

    def steps_read(self, files: Mapping[str, str]) -> list[str]:
        """The earlier steps whose rows it reads."""
        return ["".join(names) for names in _KEPT.findall(code_only(self.sql_text(files)))]

    def bound(self, context: StepContext) -> Query:
        sql = context.render(self.sql_text(context.step.files))
        for found in reversed(list(_KEPT.finditer(code_only(sql)))):
            table = rows_of(context, found[1] or found[2] or found[3])
            sql = sql[: found.start()] + table.sql + sql[found.end() :]
        return self.with_parameters(context, sql)

    def explained(self, context: StepContext, error: Exception) -> Exception:
        """BigQuery knows no file, and counts the lines of the statement that holds the query."""
        message, submitted = str(error), context.report.sql or ""
        is_of_sql = context.step.kind in ("sql", "check") or message.startswith("Could not run")
        if not (self.file and is_of_sql and type(error) is PermanentError):
            return error
        text = as_subquery(self.sql_text(context.step.files))
        start = submitted.find(text.partition("{")[0])
        before = submitted.count("\n", 0, start) if start > 0 else 0
        found = _POSITION.search(message)
        if not found or not 0 < (line := int(found[1]) - before) <= text.count("\n") + 1:
            return PermanentError(f"{self.file}: {message}")
        return PermanentError(f"{self.file}:{line}: {_POSITION.sub('', message, 1)}")

    def with_parameters(self, context: StepContext, sql: str) -> Query:
        return Query(
            sql=sql,
            parameters={name: self._parameter(context, name) for name in parameter_names(sql)},
            labels=context.labels,
            max_bytes_billed=self.max_bytes_billed,
        )

    def _parameter(self, context: StepContext, name: str) -> Parameter:
        scope = context.scope
        if name in self.parameters:
            return _typed(context.evaluate(self.parameters[name]))
        if name in scope.get("match", {}):
            return _typed(scope["match"][name])
        if name in scope["params"] and name in context.plan.params:
            kind, value = context.plan.params[name].type, scope["params"][name]
            if kind == "json" and value is not None:
                value = json.dumps(value, ensure_ascii=False)
            return Parameter(type=_DECLARED_TYPES[kind], value=value)
        if name in ("ds", "ts"):
            return Parameter(type="DATE" if name == "ds" else "TIMESTAMP", value=scope[name])
        if name in ("item", "run_id") and name in scope:
            return _typed(scope[name])
        if name in ("file_name", "file_uri") and "file" in scope:
            return _typed(scope["file"][name.removeprefix("file_")])
        raise BadInput(
            f"This run has no value for @{name}. A parameter that the query takes needs a "
            "default, or an uploaded file if it is a part of the file's name."
        )


def _typed(value: Any) -> Parameter:
    kinds = {type(each) for each in (value if isinstance(value, list) else [value])} or {str}
    kind = float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else dict
    if kind is float and len(kinds) > 1 and (wide := [n for n in value if float(n) != n]):
        raise BadInput(
            f"A list with decimals is bound as FLOAT64, which would round {wide[0]}. "
            "Write its numbers as text, and cast them in the query."
        )
    if kind in _VALUE_TYPES:
        return Parameter(type=_VALUE_TYPES[kind], value=value)
    return Parameter(type="STRING", value=json.dumps(value))
