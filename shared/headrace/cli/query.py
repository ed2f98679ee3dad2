"""The command that runs SQL."""

import json
from typing import Annotated, Any

import typer

from headrace.cli.output import progress, show_json, show_table
from headrace.cli.runs import JsonOption
from headrace.cli.session import deployable, here, querying
from headrace.files.reports.values import plain
from headrace.handlers.app import App
from headrace.ports.warehouse import Query


@deployable
def query(
    statements: Annotated[list[str], typer.Argument(metavar="SQL...")], as_json: JsonOption = False
) -> None:
    """Run each statement in BigQuery and print its rows."""
    project = here()
    if project.environment and (renames := project.manifest().renames).datasets:
        from headrace.project.sql_renaming import renamed_statement  # slow to import

        statements = [renamed_statement(sql, renames) for sql in statements]
    with querying(project) as app:
        for sql in statements:
            show_result(app, sql, as_json=as_json)


def show_result(app: App, sql: str, *, as_json: bool = False) -> None:
    rows = [plain(row) for row in app.services.warehouse.rows(Query(sql=sql))]
    if as_json:
        show_json(rows)
    elif rows:
        show_table(list(rows[0]), ([cell(value) for value in row.values()] for row in rows))
    else:
        progress("No rows.")


def cell(value: Any) -> str:
    if value is None:
        return "NULL"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
