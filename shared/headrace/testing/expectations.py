"""Comparing what a test's events have caused with its `then`."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import to_builtins

from headrace.core.errors import PermanentError
from headrace.files.names import column_name
from headrace.manifest.plan import Location
from headrace.ports.warehouse import Query
from headrace.project.pipeline_tests import Contains, ExpectedFile, ExpectedRows, ExpectedRun
from headrace.spec.base import Model, suggest
from headrace.state.records import Status
from headrace.state.runs import Journal
from headrace.state.views import view
from headrace.steps.load.quarantine import rejected_files
from headrace.testing import rows
from headrace.testing.captures import Record
from headrace.testing.cases import as_json
from headrace.testing.rows import Table, comparable, shown
from headrace.testing.sandbox import Sandbox

_SHOWN = 10
_PARTIAL_TEXTS = ("error", "reason")
_ADDRESSES = ("to", "cc", "bcc")


@dataclass(frozen=True)
class Failure:
    # The part of the test's file that it is about.
    location: Location
    # The first goes on from the location, and the others stand below it.
    lines: Sequence[str]


def failed_run(journal: Journal) -> Failure:
    run, state = journal.run, journal.state
    cause = f" for {run.files[0].version.uri}" if run.files else ""
    lines = [f"the run of {run.plan.pipeline}{cause} {state.status}."]
    lines += (state.error or "").splitlines()
    if re.search(r"Not found: (Table|Dataset)", state.error or ""):
        lines.append("A test begins with no tables. Add those that it reads under given.tables.")
    return Failure(("when",), lines)


class Expectations:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._then = sandbox, sandbox.case.spec.then

    def of_runs(self) -> Iterator[Failure]:
        journals, expected = self._sandbox.journals(), self._then.runs
        if expected is None and not journals:
            unmatched = [f"No pipeline matches {path}." for path in self._sandbox.unmatched]
            advice = "If that is right, say so with `runs: []` under `then`."
            yield Failure(("when",), ["no run began.", *unmatched[:_SHOWN], advice])
        # Without a name, or without an entry, the list is about every pipeline.
        names = set() if expected is None else {run.pipeline for run in expected} or {None}
        listed = [each for each in journals if names & {None, each.plan.pipeline}]
        for journal in journals:
            if journal not in listed and journal.state.status in (Status.FAILED, Status.CANCELLED):
                yield failed_run(journal)
        each_run = [run for run in expected or () for _ in range(min(run.count, len(listed) + 1))]
        if lines := self._unmatched(each_run, list(map(_run_record, listed)), "run"):
            yield Failure(("then", "runs"), lines)

    def of_sent(self) -> Iterator[Failure]:
        for kind, expected in self._then.sent:
            found = self._sandbox.captures.sent[kind]
            if expected is not None and (lines := self._unmatched(expected, found, "message")):
                yield Failure(("then", "sent", kind), lines)

    def of_data(self) -> Iterator[Failure]:
        for name, table in self._then.tables.items():
            if lines := _explained(self._table, name, table):
                yield Failure(("then", "tables", name), lines)
        for name, file in self._then.files.items():
            if lines := _explained(self._object, name, file):
                yield Failure(("then", "files", name), lines)

    def _table(self, name: str, expected: ExpectedRows | None) -> list[str]:
        warehouse, table = self._sandbox.services.warehouse, self._sandbox.table(name)
        found = warehouse.table(table)
        if expected is None:
            return ["the table exists."] if found else []
        if found is None:
            return ["there is no such table. If that is right, write null in place of its rows."]
        sql = f"SELECT * FROM {table.sql} LIMIT {rows.MAX_ROWS + 1}"
        content = list(warehouse.rows(Query(sql=sql)))
        if len(content) > rows.MAX_ROWS:
            return [f"it has over {rows.MAX_ROWS:,} rows, which is more than a test takes."]
        return self._compared(expected, Table(found.fields, content))

    def _object(self, path: str, expected: ExpectedFile | None) -> list[str]:
        objects, (bucket, name) = self._sandbox.services.objects, self._sandbox.locate(path)
        content = objects.read(bucket, name)
        if expected is None:
            return [] if content is None else ["the file exists."]
        if content is None:
            others = [f"{bucket}/{each.name}" for each in objects.list(bucket, "")]
            return [f"there is no such file. {suggest(path, others)}"]
        return self._file(name, content, expected)

    def _file(self, name: str, content: bytes, expected: ExpectedFile) -> list[str]:
        # The reader makes column names of the file's headers, so a test may write either.
        named = expected.rows and [{column_name(k): v for k, v in r.items()} for r in expected.rows]
        renamed = {"rows": named, "ignore": list(map(column_name, expected.ignore))}
        actual = rows.read_file(name, content, read=expected.read)
        return self._compared(expected.model_copy(update=renamed), actual)

    def _compared(self, expected: ExpectedRows, actual: Table) -> list[str]:
        if expected.count is not None:
            is_right = expected.count == len(actual.rows)
            return (
                []
                if is_right
                else [f"expected {expected.count:,} rows, found {len(actual.rows):,}."]
            )
        wanted = expected.rows or []
        if expected.file:
            content = (self._sandbox.case.root / expected.file).read_bytes()
            wanted = list(rows.read_file(expected.file, content, actual.fields).rows)
        return rows.differences(wanted, actual, expected.ignore)

    def _unmatched(
        self, expected: Sequence[Model], found: Sequence[Record], what: str
    ) -> list[str]:
        """Why the two cannot be paired off, in any order. Empty if they can."""
        faults = [[self._mismatches(wanted, record) for record in found] for wanted in expected]
        partners = _pairing([[n for n, lines in enumerate(row) if not lines] for row in faults])
        spare = [n for n in range(len(found)) if n not in partners]
        lines = []
        for number in sorted(set(range(len(expected))) - set(partners.values())):
            if spare:
                spare.remove(closest := min(spare, key=lambda n: len(faults[number][n])))
                lines += faults[number][closest]
            else:
                lines.append(f"missing: {shown(expected[number].model_dump(exclude_unset=True))}")
        lines += [f"unexpected: {shown(_summary(found[n]))}" for n in spare[:_SHOWN]]
        if len(expected) != len(found):
            return [
                f"it lists {len(expected):,}, and {len(found):,} were found.",
                *lines,
            ]
        return lines and [f"a {what} differs.", *lines]

    def _mismatches(self, expected: Model, found: Record, at: str = "") -> list[str]:
        """Of the keys that the test gives."""
        wanted = {key: value for key, value in expected if key in expected.model_fields_set}
        if isinstance(expected, ExpectedRun):
            wanted.pop("count", None)
            wanted["state"] = expected.state or _implied_state(expected, found["state"])
        lines = [
            line
            for key, value in wanted.items()
            for line in self._mismatch(key, value, found.get(key), f"{at}{key}")
        ]
        if "state" in wanted and wanted["state"] != found.get("state") and found.get("error"):
            lines += (f"  {line}" for line in found["error"].splitlines())
        return lines

    def _mismatch(self, key: str, wanted: Any, found: Any, at: str) -> list[str]:
        if key == "steps":
            return [
                line
                for name, step in wanted.items()
                for line in self._mismatches(step, found.get(name, {}), f"{at}.{name}.")
            ]
        if key == "rejects":
            lines = self._unmatched(wanted or [], found or [], "reject")
            return lines and [f"{at}: {lines[0]}", *(f"  {line}" for line in lines[1:])]
        if key == "attachments" and isinstance(wanted, dict) and wanted.keys() == found.keys():
            return [
                f"{at}.{name}: {line}" if number == 0 else f"  {line}"
                for name, file in wanted.items()
                for number, line in enumerate(_explained(self._file, name, found[name], file))
            ]
        if key in (*_ADDRESSES, "attachments"):
            wanted, found = sorted(wanted or ()), sorted(found)
        if key in _PARTIAL_TEXTS and wanted:
            wanted = Contains(contains=[wanted])
        if isinstance(wanted, Contains):
            absent = [part for part in wanted.contains if part not in (found or "")]
            return [f"{at}: expected to contain {shown(p)}, found {shown(found)}" for p in absent]
        if key in ("subject", "body", "text") and wanted:
            wanted = wanted.strip()
        if comparable(as_json(wanted)) == comparable(as_json(found)):
            return []
        return [f"{at}: expected {shown(wanted)}, found {shown(found)}"]


def _explained(compare: Callable[..., list[str]], *arguments: object) -> list[str]:
    try:
        return compare(*arguments)
    except PermanentError as error:
        return str(error).splitlines()


def _implied_state(expected: ExpectedRun, found: str) -> str:
    if expected.error or any(s.error or s.state == "failed" for s in expected.steps.values()):
        return "failed"
    return "skipped" if found == "skipped" else "succeeded"


def _run_record(journal: Journal) -> Record:
    """As `runs --json` shows it, with each step's output and rejects."""
    record: Record = to_builtins(view(journal))
    files = rejected_files(journal)
    for name, step in record["steps"].items():
        outputs = [journal.value(item.output) for item in journal.state.items_of(name)]
        step["output"] = outputs if name in journal.state.fanouts else outputs[0]
        step["rejects"] = [
            f._asdict() for file in files if file.step == name for f in file.faults()
        ]
    return record


def _summary(record: Record) -> Record:
    if "steps" in record:
        record = {key: record[key] for key in ("pipeline", "state", "files", "error")}
    if "attachments" in record:
        record = record | {"attachments": list(record["attachments"])}
    return {key: value for key, value in record.items() if value not in (None, [], {})}


def _pairing(fitting: Sequence[Sequence[int]]) -> dict[int, int]:
    """From each record to its expectation, for as many as can be. A loose one must give way."""
    partners: dict[int, int] = {}

    def place(expectation: int, tried: set[int]) -> bool:
        for record in sorted(fitting[expectation], key=partners.__contains__):
            if record not in tried:
                tried.add(record)
                if record not in partners or place(partners[record], tried):
                    partners[record] = expectation
                    return True
        return False

    for expectation in range(len(fitting)):
        place(expectation, set())
    return partners
