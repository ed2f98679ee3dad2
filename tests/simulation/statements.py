"""Running one statement that a step really sends, on rows that are held as tuples.

Seeds differ in when a statement runs far more than in what it meets, so results are remembered.
"""

import functools
from typing import NamedTuple

import duckdb
import sqlglot
from sqlglot import exp

from headrace.core.errors import PermanentError
from headrace.ports.warehouse import Field

_TYPES = {"STRING": "VARCHAR", "INT64": "BIGINT", "BOOL": "BOOLEAN", "FLOAT64": "DOUBLE"}
_TYPES |= {"TIMESTAMP": "TIMESTAMP WITH TIME ZONE", "DATETIME": "TIMESTAMP", "BYTES": "BLOB"}
_TYPES |= {"NUMERIC": "DECIMAL(38,9)"}
_GOOGLE_TYPES = {duck: google for google, duck in _TYPES.items()} | {"INTEGER": "INT64"}
_database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
_database.execute("SET TimeZone = 'UTC'")


class Rows(NamedTuple):
    # Each is a name and a type of DuckDB's.
    columns: tuple
    rows: tuple

    @property
    def fields(self):
        return tuple(
            Field(
                name=name,
                type=_GOOGLE_TYPES.get(kind.removesuffix("[]"), kind.removesuffix("[]")),
                mode="REPEATED" if kind.endswith("[]") else "NULLABLE",
            )
            for name, kind in self.columns
        )


class Statement(NamedTuple):
    # SELECT, CREATE, DROP, INSERT, UPDATE, DELETE or MERGE.
    verb: str
    sql: str
    # What it reads, and what it writes or creates.
    tables: tuple
    target: str | None
    # Parameters by their names, and variables as var_NAME.
    inputs: tuple


class _Struct(dict):
    def __hash__(self):
        return hash(tuple(self.items()))


def duck_type(kind, *, is_array=False):
    return _TYPES.get(kind, kind) + "[]" * is_array


def columns_of(fields):
    return tuple((f.name, duck_type(f.type, is_array=f.mode == "REPEATED")) for f in fields)


def frozen(value):
    if isinstance(value, dict):
        return _Struct({name: frozen(each) for name, each in value.items()})
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def thawed(value):
    if isinstance(value, dict):
        return {name: thawed(each) for name, each in value.items()}
    return list(map(thawed, value)) if isinstance(value, tuple) else value


@functools.cache
def translate(sql, types):
    """For DuckDB. `types` pairs each parameter and variable in scope with its type."""
    types, inputs = dict(types), set()

    def bound(name):
        if name not in types:
            raise PermanentError(f"Query parameter '{name}' not found")
        inputs.add(name)
        return exp.var(f"CAST(${name} AS {types[name]})")

    def bind(node):
        if isinstance(node, exp.Parameter):
            is_system = isinstance(node.this, exp.Parameter)
            return bound(f"var_{node.this.name}" if is_system else node.name)
        if isinstance(node, exp.Column) and not node.table and f"var_{node.name}" in types:
            return bound(f"var_{node.name}")
        # DuckDB's aggregates have no LIMIT, and no scenario has rows enough to meet one.
        if isinstance(node, exp.GroupConcat) and isinstance(node.this, exp.Limit):
            node.set("this", node.this.this)
        return node

    tree = sqlglot.parse_one(sql, read="bigquery").transform(bind)
    if isinstance(tree, exp.TruncateTable):
        tree = exp.delete(tree.expressions[0])
    verb = "SELECT" if isinstance(tree, exp.Query) else tree.key.upper()
    target = None if verb == "SELECT" else (tree.this or tree).find(exp.Table).name
    if verb == "CREATE":
        tree = tree.expression or _no_rows(tree.this)
    aliases = {cte.alias for cte in tree.find_all(exp.CTE)}
    tables = tuple(sorted({table.name for table in tree.find_all(exp.Table)} - aliases - {""}))
    return Statement(verb, tree.sql("duckdb"), tables, target, tuple(sorted(inputs)))


def _no_rows(schema):
    nulls = [exp.cast(exp.null(), column.kind).as_(column.name) for column in schema.expressions]
    return exp.select(*nulls).limit(0)


@functools.lru_cache(maxsize=20_000)
def execute(statement, inputs, tables):
    """The rows of a query or of the table that was written, and what a write did to each row."""
    try:
        for name, (columns, rows) in zip(statement.tables, tables, strict=True):
            declared = ", ".join(f'"{column}" {kind}' for column, kind in columns)
            _database.execute(f'CREATE OR REPLACE TABLE "{name}" ({declared})')
            if rows:
                values = ", ".join([f"({', '.join('?' * len(columns))})"] * len(rows))
                cells = [thawed(cell) for row in rows for cell in row]
                _database.execute(f'INSERT INTO "{name}" VALUES {values}', cells)
        bound = dict(zip(statement.inputs, map(thawed, inputs), strict=True))
        if statement.verb in ("SELECT", "CREATE"):
            return _select(statement.sql, bound), ()
        if statement.verb == "MERGE":
            changed = _database.execute(f"{statement.sql} RETURNING merge_action", bound)
            actions = tuple(action for (action,) in changed.fetchall())
        else:
            actions = (statement.verb,) * _database.execute(statement.sql, bound).fetchone()[0]
        return _select(f'SELECT * FROM "{statement.target}"', {}), actions
    except duckdb.Error as error:
        raise PermanentError(str(error)) from error


def _select(sql, bound):
    result = _database.sql(sql, params=bound)
    columns = tuple(zip(result.columns, map(str, result.types), strict=True))
    values = [column.to_pylist() for column in result.to_arrow_table().columns]
    return Rows(columns, frozen(list(zip(*values, strict=True))))
