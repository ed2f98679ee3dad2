"""Positions in syntax errors count from the start of the job's SQL, as BigQuery's do.

The server counts from the first word of the statement, and so leaves out the comments before it.
"""

import re
from collections.abc import Callable
from typing import Any

import sqlglot
from local_bigquery.errors import BigQueryError
from local_bigquery.jobs import query
from local_bigquery.sql import script
from local_bigquery.sql.dialect import BigQueryDialect

from headrace.local.bigquery.patches import wraps

_POSITION = re.compile(r" at \[(\d+):(\d+)\]$")
_TOKEN = re.compile(r"<Token .*? text: (.*?), line: .*>")


def apply() -> None:
    @wraps(query, "_execute")
    def placed(original: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        try:
            return original(*arguments, **named)
        except BigQueryError as error:
            given = (getattr(each, "query", None) for each in (*arguments, *named.values()))
            sql = next((each for each in given if isinstance(each, str)), "")
            if found := _POSITION.search(error.message):
                line = int(found[1]) + _lines_before_the_fault(sql)
                cause = _TOKEN.sub(r"\1", error.message[: found.start()])
                error.message = f"{cause} at [{line}:{found[2]}]"
                error.args = (error.message,)
            raise


def _lines_before_the_fault(sql: str) -> int:
    start, statements = 0, script.parse_script(sql)
    for statement in statements:
        start = max(sql.find(statement.text, start), start)
        try:
            sqlglot.parse(statement.text, dialect=BigQueryDialect)
        except sqlglot.errors.SqlglotError:
            return sql.count("\n", 0, start)
    return sql.count("\n", 0, start) if len(statements) == 1 else 0
