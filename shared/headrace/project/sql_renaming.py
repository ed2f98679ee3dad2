"""SQL with the datasets of an environment. Nothing else in it changes."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from headrace.core.errors import BadInput
from headrace.engine.step import date_names
from headrace.manifest.renames import Renames, renamed_path
from headrace.manifest.templates import is_template, render
from headrace.project.sql_names import Word, located_words, paths_in

_SOME_DAY = date_names(datetime(2026, 3, 1, tzinfo=UTC), "UTC")
_TAG = re.compile(r"\{\{.*?\}\}|\{%[-+]?\s*(\w*).*?%\}|\{#.*?#\}", re.DOTALL)
_QUOTED = re.compile(r"""[rR]?('{3}|"{3}|'|")(.*)\1""", re.DOTALL)
# An expression is as many of these as it is long, which makes it part of a name.
_HOLE = "\u01c3"
# A path that follows one of these is never a column.
_BEFORE_A_NAME = {
    *("CALL", "DELETE", "FUNCTION", "INSERT", "INTO", "MERGE", "MODEL", "OVERWRITE", "PROCEDURE"),
    *("REFERENCES", "TABLE", "UPDATE", "VIEW"),
}
_BEFORE_SCHEMA = {"ALTER", "CREATE", "DROP", "EXTERNAL", "ON", "UNDROP"}
_ON_A_TABLE = {"INDEX", "POLICY", "POLICIES"}
_MOST_BRANCHES = 20

# Where a name starts and ends, and whether it is a dataset's own.
type _Place = tuple[int, int, bool]


def renamed_statement(sql: str, renames: Renames) -> str:
    """Of SQL that someone has typed, which has no templates and may have the real names."""

    def rename(name: str, is_dataset: bool) -> str:
        return renames.table(f"{name}.x").removesuffix(".x") if is_dataset else renames.table(name)

    return _replaced(sql, set(_places(sql)), rename)


def renamed_template(template: str, datasets: Mapping[str, str], variables: dict[str, Any]) -> str:
    """Raises ValueError if it would still name a dataset that should have been renamed."""
    rename = partial(_renamed, datasets)
    if not is_template(template):
        return _replaced(template, set(_places(template)), rename)
    branches = min(len(re.findall(r"\{%[-+]?\s*el(?:se|if)\b", template)) + 1, _MOST_BRANCHES)
    places = {place for branch in range(branches) for place in _places(_masked(template, branch))}
    result = _replaced(template, places, rename)
    scope = _SOME_DAY | {"vars": variables}
    try:
        sql = render(template, scope)
    except BadInput:
        return result
    right = _replaced(sql, set(_places(sql)), rename)
    if missed := _paths(render(result, scope)) ^ _paths(right):
        raise ValueError(
            f"a template puts {min(missed & _paths(sql) or missed)} into the SQL where its dataset "
            "cannot be renamed. Have it give the name alone, as in FROM {{ vars.table }}."
        )
    return result


def builds_statements(sql: str) -> bool:
    """Whether the SQL may name a dataset in text that it puts together as it runs."""
    words = [word for (word, _), _ in located_words(sql)]
    following = (words[at + 1 : at + 3] for at, word in enumerate(words) if word == "IMMEDIATE")
    is_joined = any(after[:1] != ["'"] or after[1:] == ["||"] for after in following)
    return is_joined or "DATASET_ID" in {
        words[at + 1] for at, w in enumerate(words[:-1]) if w == "@@"
    }


def _renamed(datasets: Mapping[str, str], name: str, is_dataset: bool) -> str:
    if is_dataset:
        return _renamed(datasets, f"{name}.x", False).removesuffix(".x")
    if "{{" not in name:
        return renamed_path(name, datasets)
    if re.fullmatch(r"[^{]*\.[^.]*", _TAG.sub("{", name)):
        head, _, rest = name.partition("{{")
        return f"{renamed_path(f'{head}x', datasets)[:-1]}{{{{{rest}"
    # Its dataset is known only once the template has been filled in.
    return f"{{% filter in_datasets({json.dumps(dict(datasets))}) %}}{name}{{% endfilter %}}"


def _masked(template: str, branch: int) -> str:
    """As long as the template, without its tags, and with only this branch of each `if`."""
    pieces, end, open_branches = [], 0, list[int]()
    for tag in _TAG.finditer(template):
        text = template[end : tag.start()] + (_HOLE if tag[0][1] == "{" else " ") * len(tag[0])
        pieces.append(text if open_branches[-1:] in ([], [branch]) else " " * len(text))
        end = tag.end()
        if tag[1] == "if":
            open_branches.append(0)
        elif tag[1] in ("elif", "else") and open_branches:
            open_branches[-1] += 1
        elif tag[1] == "endif" and open_branches:
            open_branches.pop()
    return "".join(pieces) + template[end:]


def _replaced(text: str, places: set[_Place], rename: Callable[[str, bool], str]) -> str:
    pieces, done = [], 0
    for start, end, is_dataset in sorted(places):
        if start >= done:
            pieces += [text[done:start], rename(text[start:end], is_dataset)]
            done = end
    return "".join(pieces) + text[done:]


def _paths(sql: str) -> set[str]:
    return {sql[start:end].replace("`", "") for start, end, _ in _places(sql)}


def _places(sql: str, offset: int = 0) -> Iterator[_Place]:
    located = list(located_words(sql))
    words = [word for word, _ in located]
    names = {index for index, _ in paths_in(words)}
    quoted = {words[index][0] for index in names if words[index][0].startswith("`")}
    for index, ((word, text), (start, end)) in enumerate(located):
        before = _before(words, index)
        if word == "'":
            if before[-1] == "IMMEDIATE" and (inner := _QUOTED.fullmatch(sql, start, end)):
                yield from _places(inner[2], offset + inner.start(2))
        elif before[-1] == "SCHEMA" and before[-2] in _BEFORE_SCHEMA and word != "IF":
            yield offset + start, offset + end, True
        elif "." not in text and _HOLE not in text:
            continue
        elif index in names or _follows_a_keyword(before):
            is_safe_call = word.startswith("SAFE.") and words[index + 1 :][:1] == [("(", "(")]
            yield offset + start + len("SAFE.") * is_safe_call, offset + end, False
        elif (column := re.match(r"(`[^`]+`)\.", sql[start:end])) and column[1] in quoted:
            # As in SELECT `raw.orders`.id FROM `raw.orders`.
            yield offset + start, offset + start + len(column[1]), False


def _before(words: list[Word], index: int) -> list[str]:
    """The last three words, but for IF NOT EXISTS and the like."""
    near = (word for word, _ in words[max(index - 7, 0) : index])
    text = re.sub(r" (IF( NOT)? EXISTS|OR REPLACE)\b", "", " ".join(["", "", "", *near]))
    return text.split(" ")[-3:]


def _follows_a_keyword(before: list[str]) -> bool:
    is_on_a_table = before[-1] == "ON" and not _ON_A_TABLE.isdisjoint(before)
    return before[-1] in _BEFORE_A_NAME or is_on_a_table or before[-2:] == ["REPLICA", "OF"]
