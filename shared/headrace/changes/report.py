"""A comparison for people: as plain text, and as Markdown for a pull request."""

import difflib
import json
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from headrace.changes.model import Change, Comparison

# Sets a user's text apart from the words around it.
type _Quote = Callable[[str], str]


def as_text(comparison: Comparison) -> Iterator[str]:
    for heading, groups in _sections(comparison, str):
        yield heading
        for group in groups:
            for change in group:
                yield f"  {'DANGEROUS ' * change.dangerous}{_sentence(change, str)}"
                yield from (f"      {line}" for line in filter(None, [change.reason]))
                yield from (f"      {line}" for line in _sql_lines(change))
            yield from (f"    {line}" for line in _reach(group[0], str))
        yield ""
    yield from (f"Note: {note}" for note in comparison.notes)
    yield _summary(comparison, str)


def as_markdown(comparison: Comparison) -> Iterator[str]:
    yield f"## {_summary(comparison, _code).removesuffix('.')}"
    for heading, groups in _sections(comparison, _code):
        yield f"\n### {heading}\n"
        for group in groups:
            for change in group:
                yield f"- {'**Dangerous:** ' * change.dangerous}{_sentence(change, _code)}"
                yield from (f"  - {line}" for line in filter(None, [change.reason]))
                if lines := _sql_lines(change):
                    fence = _backticks("\n".join(lines), 3)
                    yield from (f"  {line}" for line in (f"{fence}diff", *lines, fence))
            yield from (f"  - {line}" for line in _reach(group[0], _code))
    if comparison.notes:
        yield "\n### Notes\n"
        yield from (f"- {_code(note)}" for note in comparison.notes)


def _sections(comparison: Comparison, quote: _Quote) -> Iterator[tuple[str, list[list[Change]]]]:
    """Changes that follow each other and affect the same are a group, which says that once."""
    sections: dict[str, list[Change]] = {}
    for change in comparison.changes:
        heading = f"Pipeline {quote(change.pipeline)}" if change.pipeline else "Project"
        heading = {"grant": "Grants", "table": "Tables"}.get(change.subject, heading)
        if change.environments:
            heading += f", in {' and '.join(map(quote, change.environments))}"
        sections.setdefault(heading, []).append(change)
    for heading, changes in sections.items():
        groups = groupby(changes, lambda each: (each.tables, each.downstream, each.destinations))
        yield heading, [list(group) for _, group in groups]


def _sentence(change: Change, quote: _Quote) -> str:
    before, after = (quote(_value(value)) for value in (change.before, change.after))
    name, subject = quote(change.name), change.subject
    if subject == "column":
        name = quote(change.name.removeprefix("load.columns").removeprefix(".") or "order")
    what = {"sql": f"SQL in {name}", "setting": name, "trigger": name}.get(subject)
    what = what or f"{subject} {name}"
    if change.step and subject != "step":
        what = f"step {quote(change.step)}: {what}"
    if subject == "grant":
        return f"{change.action}: {name}"
    if subject == "table":
        return f"{what} is no longer written"
    if change.action == "renamed":
        return f"{what} renamed from {before}"
    if subject == "sql" or (change.before is None and change.after is None):
        return f"{what} {change.action}"
    values = {"added": after, "removed": before}.get(change.action, f"{before} -> {after}")
    return f"{what} {change.action}: {values}"


def _value(value: Any) -> str:
    is_plain = isinstance(value, str) and value and value == value.strip() and value.isprintable()
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _sql_lines(change: Change) -> list[str]:
    if change.subject != "sql":
        return []
    before, after = ((sql or "").splitlines() for sql in (change.before, change.after))
    return list(difflib.unified_diff(before, after, n=2, lineterm=""))[2:]


def _reach(change: Change, quote: _Quote) -> Iterator[str]:
    own = () if change.subject == "table" else change.tables
    lists = {"Writes": own, "Downstream": change.downstream, "Reaches": change.destinations}
    return (f"{key}: {', '.join(map(quote, names))}" for key, names in lists.items() if names)


def _summary(comparison: Comparison, quote: _Quote) -> str:
    count = len(comparison.changes)
    dangerous = sum(change.dangerous for change in comparison.changes)
    where = f" in {quote(comparison.environment)}" if comparison.environment else ""
    since = f"{count or 'No'} change{'s' * (count != 1)}{where} since {quote(comparison.ref)}"
    return f"{since}, {dangerous} of them dangerous." if dangerous else f"{since}."


def _code(text: str) -> str:
    """In a code span, nothing is a link, a tag or a mention."""
    text = " ".join(text.splitlines())
    ticks, gap = _backticks(text, 1), " " * ("`" in text)
    return f"{ticks}{gap}{text}{gap}{ticks}"


def _backticks(text: str, least: int) -> str:
    return "`" * max(least, *(len(run) + 1 for run in re.findall("`*", text)))
