"""Judging a table inside the transaction that writes it, so that no reader sees bad rows."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import msgspec

from headrace.core.errors import BadInput, PermanentError
from headrace.files.names import FIX_LINE, FIX_URI, SOURCE_LINE, SOURCE_URI
from headrace.ports.warehouse import Field, Parameter, TableRef
from headrace.state.records import CheckResult
from headrace.tables.statements import column_list, quoted, same_keys

EXAMPLES = 5
_EXAMPLE_LENGTH = 160
# What follows it in a job's error is the verdicts, as JSON.
_FAILED = "A check failed: "


class CheckFailed(PermanentError):
    """Not BadInput: a table that is referenced may have the rows by the next attempt."""


@dataclass(frozen=True, kw_only=True)
class Check:
    kind: Literal["unique", "not_null", "rows", "references", "expression"]
    # As the pipeline has it, for people.
    title: str
    is_warning: bool = False
    columns: Sequence[str] = ()
    # In `rows`: the bounds.
    least: int = 0
    most: int | None = None
    # In `expression`: the condition. In `references`: a SELECT of the values that exist, under the
    # names of `columns`, in which {own} stands for the table itself.
    sql: str = ""
    parameters: dict[str, Parameter] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A table as a write leaves it. Each SELECT gives all of `fields`."""

    table: TableRef
    fields: Sequence[Field]
    keys: Sequence[str]
    # The rows that the write has added or changed. None if it has none.
    written: str | None
    # All rows that count, and those of them in the partitions that the write has touched.
    whole: str
    nearby: str
    partition_by: str | None

    def among(self, condition: str) -> Self:
        """With only those of the table's rows that meet the condition."""
        whole, nearby = (f"{rows} AND {condition}" for rows in (self.whole, self.nearby))
        return replace(self, whole=whole, nearby=nearby)


def judging(checks: Sequence[Check], subject: Subject) -> list[str]:
    """Statements that set `_checks`, and that fail the script unless it may commit."""
    verdicts = "\nUNION ALL\n".join(
        f"SELECT {number} AS number, {not check.is_warning} AS is_binding, * "
        f"FROM (\n{_verdict(check, subject)}\n)"
        for number, check in enumerate(checks)
    )
    each = _as_json(_Verdict.__struct_fields__)
    return [
        f"CREATE TEMP TABLE _verdicts AS\n{verdicts}",
        f"SET _checks = (SELECT CONCAT('[', STRING_AGG({each}, ','), ']') FROM _verdicts)",
        "IF EXISTS(SELECT 1 FROM _verdicts WHERE is_binding AND is_broken) THEN\n"
        f"RAISE USING MESSAGE = CONCAT('{_FAILED}', _checks);\nEND IF",
    ]


def check_columns(checks: Sequence[Check], fields: Sequence[Field]) -> None:
    known = {each.name.lower() for each in fields}
    for check in checks:
        if lacking := [name for name in check.columns if name.lower() not in known]:
            listed = ", ".join(each.name for each in fields if not each.name.startswith("_"))
            raise BadInput(
                f'The check "{check.title}" names {lacking[0]}, which the table would not have. '
                f"Its columns are: {listed}. Nothing was written."
            )


def _verdict(check: Check, subject: Subject) -> str:
    none = "CAST(NULL AS STRING) AS examples"
    if check.kind == "rows":
        is_many = "FALSE" if check.most is None else f"COUNT(*) > {check.most}"
        is_broken = f"COUNT(*) < {check.least} OR {is_many}"
        return f"SELECT COUNT(*) AS found, {is_broken} AS is_broken, {none} FROM ({subject.whole})"
    if subject.written is None:
        return f"SELECT 0 AS found, FALSE AS is_broken, {none}"
    examples = f"STRING_AGG(_example, '\\n' ORDER BY _place, _example LIMIT {EXAMPLES})"
    return (
        f"SELECT COUNT(*) AS found, COUNT(*) > 0 AS is_broken, {examples} AS examples FROM (\n"
        f"SELECT {_example(check, subject)} FROM (\n{_offenders(check, subject)}\n))"
    )


def _offenders(check: Check, subject: Subject) -> str:
    written, names = f"({subject.written})", check.columns
    if check.kind == "expression":
        return f"SELECT * FROM {written} WHERE NOT (\n{check.sql}\n)"
    if check.kind == "not_null":
        return f"SELECT * FROM {written} WHERE {' OR '.join(f'{quoted(n)} IS NULL' for n in names)}"
    if check.kind == "references":
        known = check.sql.replace("{own}", f"({subject.whole})")
        is_given = " AND ".join(f"_source.{quoted(name)} IS NOT NULL" for name in names)
        return (
            f"SELECT * FROM {written} AS _source WHERE {is_given} AND NOT EXISTS("
            f"SELECT 1 FROM ({known}) AS _target WHERE {same_keys(names)})"
        )
    # Equal values are in one partition only if they include its column.
    is_local = (subject.partition_by or "").lower() in map(str.lower, names)
    return (
        f"SELECT _target.* FROM ({subject.nearby if is_local else subject.whole}) AS _target\n"
        f"JOIN (SELECT DISTINCT {column_list(names)} FROM {written}) AS _source "
        f"ON {same_keys(names)} WHERE TRUE\n"
        f"QUALIFY COUNT(*) OVER (PARTITION BY {column_list(names, '_target.')}) > 1"
    )


def _example(check: Check, subject: Subject) -> str:
    """The columns `_example`, which describes a row, and `_place`, which orders them."""
    held = {each.name.lower(): each.name for each in subject.fields}
    mentioned = re.findall(r"\w+", check.sql) if check.kind == "expression" else check.columns
    wanted = dict.fromkeys(name.lower() for name in (*subject.keys, *mentioned))
    shown = [held[name] for name in wanted if name in held] or [*held.values()][:1]
    values = f"SUBSTR({_as_json(shown)}, 1, {_EXAMPLE_LENGTH})"
    origins = [
        f"CONCAT({uri}, IFNULL(CONCAT(' line ', CAST({line} AS STRING)), ''), ': ')"
        for uri, line in ((FIX_URI.name, FIX_LINE.name), (SOURCE_URI, SOURCE_LINE))
        if uri in held and line in held
    ]
    origin = f"COALESCE({', '.join(origins)}, '')" if origins else "''"
    # Rows that collide stand together.
    place = values if check.kind == "unique" else SOURCE_LINE if SOURCE_LINE in held else "0"
    return f"CONCAT({origin}, {values}) AS _example, {place} AS _place"


def _as_json(names: Sequence[str]) -> str:
    return f"TO_JSON_STRING(STRUCT({', '.join(f'{quoted(n)} AS {quoted(n)}' for n in names)}))"


class _Verdict(msgspec.Struct):
    number: int
    found: int
    is_broken: bool
    examples: str | None = None


def verdicts_in(error: str) -> str | None:
    """Of a job that a check has failed. BigQuery puts words of its own around the message."""
    try:
        text = error.partition(_FAILED)[2]
        return text[: json.JSONDecoder().raw_decode(text)[1]]
    except ValueError:
        return None


def results_of(checks: Sequence[Check], table: TableRef, verdicts: str) -> list[CheckResult]:
    found = msgspec.json.decode(verdicts, type=list[_Verdict], strict=False)
    results = []
    for check, verdict in zip(checks, sorted(found, key=lambda each: each.number), strict=True):
        outcome: Literal["warned", "failed"] = "warned" if check.is_warning else "failed"
        results.append(
            CheckResult(
                check=check.title,
                table=str(table),
                state=outcome if verdict.is_broken else "passed",
                rows=verdict.found,
                examples=tuple(verdict.examples.split("\n")) if verdict.examples else (),
            )
        )
    return results


def described(result: CheckResult) -> str:
    rows = f"{result.rows:,} row{'s' * (result.rows != 1)}"
    if not result.examples:
        return f'The check "{result.check}" {result.state}: {result.table} comes to {rows}.'
    lines = [f'The check "{result.check}" {result.state} on {rows} of {result.table}:']
    return "\n  ".join([*lines, *result.examples])
