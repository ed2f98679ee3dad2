"""The pieces of SQL from which the write modes are made."""

from collections.abc import Collection, Mapping, Sequence

from headrace.ports.warehouse import Field, Table, TableRef


def quoted(name: str) -> str:
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def literal(text: str) -> str:
    """For the project's own text. A value from outside is bound as a parameter."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def column_list(names: Sequence[str], alias: str = "") -> str:
    return ", ".join(f"{alias}{quoted(name)}" for name in names)


def filtered(existing: Table | None, condition: str = "", alias: str = "") -> str:
    """The condition, with the one that `require_partition_filter` needs. That excludes no row."""
    if not existing or not existing.required_filter:
        return condition
    column = f"{alias}{quoted(existing.required_filter)}"
    return f"({column} IS NULL OR {column} IS NOT NULL){also(condition)}"


def partition_start(column: Field, granularity: str) -> str:
    """The start of a row's partition. A TIMESTAMP's is in UTC."""
    if (column.type, granularity) == ("DATE", "day"):
        return quoted(column.name)
    # DATETIME_TRUNC prunes nothing. TIMESTAMP_TRUNC takes a DATETIME too.
    function = "DATE_TRUNC" if column.type == "DATE" else "TIMESTAMP_TRUNC"
    return f"{function}({quoted(column.name)}, {granularity.upper()})"


def append(table: TableRef, columns: Sequence[str], source: str) -> str:
    names = column_list(columns)
    return f"INSERT INTO {table.sql} ({names})\nSELECT {names} FROM (\n{source}\n)"


def delete(table: TableRef, existing: Table | None, condition: str) -> str:
    return f"DELETE FROM {table.sql} WHERE {filtered(existing, condition)}"


def delete_targets(table: TableRef, condition: str) -> str:
    """The condition calls the table's rows `_target`, and has the filter that the table needs."""
    return f"DELETE FROM {table.sql} AS _target WHERE {condition}"


def merge(
    table: TableRef,
    columns: Sequence[str],
    source: str,
    keys: Sequence[str],
    order: Sequence[str],
    *,
    nullable: Collection[str] = (),
    within: str = "",
    deletes: str = "",
    updates: Mapping[str, str] | None = None,
) -> str:
    """Of all rows with one key, in the source or the table, the highest in `order` stays.

    `within` is a condition that every row of `_target` with a key of the source meets. A row of
    `_source` that meets `deletes` removes its key. `updates` are further or other assignments.
    """
    wins = also(is_not_older(order) if order else "")
    return (
        f"MERGE {table.sql} AS _target\n"
        f"USING (\nSELECT * FROM (\n{source}\n) WHERE TRUE\nQUALIFY {_one_per_key(keys, order)}\n)"
        f" AS _source\nON {same_keys(keys, nullable)}{also(within)}\n"
        + (f"WHEN MATCHED{wins} AND {deletes} THEN DELETE\n" if deletes else "")
        + f"WHEN MATCHED{wins} THEN UPDATE SET {assignments(columns, updates)}\n"
        + insert_clause(columns, f"NOT {deletes}" if deletes else "")
    )


def in_order(*statements: str) -> str:
    return ";\n".join(filter(None, statements))


def counted(statement: str, variable: str = "_written") -> str:
    """The statement of a script whose rows are the script's `written`, or its `deleted`."""
    return f"{statement};\nSET {variable} = @@row_count"


def script(*statements: str, variables: Mapping[str, str] | None = None) -> str:
    """Its result is one row: `written`, and the other counts for which it has a variable."""
    types = {"_written": "INT64", **(variables or {})}
    declarations = [f"DECLARE {name} {kind}" for name, kind in types.items()]
    # Variables alone, so that nothing is left to fail once the rows are committed.
    counts = ("written", "deleted", "left_out", "is_superseded", "checks")
    results = ", ".join(f"_{name} AS {name}" for name in counts if f"_{name}" in types)
    return in_order(*declarations, *statements, f"SELECT {results}")


def same_keys(keys: Sequence[str], nullable: Collection[str] = ()) -> str:
    return " AND ".join(
        f"_target.{quoted(key)} {'IS NOT DISTINCT FROM' if key in nullable else '='} "
        f"_source.{quoted(key)}"
        for key in keys
    )


def assignments(columns: Sequence[str], updates: Mapping[str, str] | None = None) -> str:
    values = {name: f"_source.{quoted(name)}" for name in columns} | dict(updates or {})
    return ", ".join(f"{quoted(name)} = {value}" for name, value in values.items())


def insert_clause(columns: Sequence[str], condition: str = "") -> str:
    names, values = column_list(columns), column_list(columns, "_source.")
    return f"WHEN NOT MATCHED{also(condition)} THEN INSERT ({names}) VALUES ({values})"


def newest_first(order: Sequence[str]) -> str:
    return ", ".join(f"{quoted(name)} DESC" for name in order)


def also(condition: str) -> str:
    return f" AND {condition}" if condition else ""


def _one_per_key(keys: Sequence[str], order: Sequence[str]) -> str:
    partition = f"PARTITION BY {column_list(keys)}"
    if not order:
        # BigQuery would insert every copy of a new key.
        message = "Several rows have the same keys. Set order_by to say which of them wins."
        return f"IF(COUNT(*) OVER ({partition}) = 1, TRUE, ERROR('{message}'))"
    return f"ROW_NUMBER() OVER ({partition} ORDER BY {newest_first(order)}) = 1"


def is_not_older(order: Sequence[str]) -> str:
    """Compare with `_target` column by column, with NULL as the oldest value, as ORDER BY does."""
    source, target = f"_source.{quoted(order[0])}", f"_target.{quoted(order[0])}"
    if len(order) == 1:
        return f"({target} IS NULL OR {source} >= {target})"
    return (
        f"({source} > {target} OR ({target} IS NULL AND {source} IS NOT NULL)"
        f" OR ({source} IS NOT DISTINCT FROM {target} AND {is_not_older(order[1:])}))"
    )
