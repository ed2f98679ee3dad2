"""The tables, views, models and routines that SQL reads and writes.

This goes by sqlglot's tokens, because its parser passes over scripts and much of BigQuery's syntax.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from sqlglot.dialects.bigquery import BigQuery
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from headrace.manifest.templates import without_templates

# A token as a keyword would be written, and its text. A path counts as one token.
type Word = tuple[str, str]

_STRINGS = (TokenType.STRING, TokenType.RAW_STRING, TokenType.BYTE_STRING)
_NAME = re.compile(r"(?:([a-z0-9][a-z0-9.:-]*)\.)?(\w+)\.([^.]+)")
_TARGET = re.compile(r"([a-z0-9-]+\.)?\w+\.[\w-]+", re.IGNORECASE)
_WRITING = {
    *("INSERT", "INSERT INTO", "MERGE", "MERGE INTO", "UPDATE", "DELETE", "DELETE FROM"),
    *(f"{verb} TABLE" for verb in ("ALTER", "DROP", "TRUNCATE")),
    *(f"CREATE {kind}" for kind in ("TABLE", "VIEW", "FUNCTION", "PROCEDURE", "MODEL")),
    *("CREATE MATERIALIZED VIEW", "CREATE EXTERNAL TABLE", "CREATE SNAPSHOT TABLE"),
    *("CREATE TABLE FUNCTION", "LOAD DATA INTO", "LOAD DATA OVERWRITE"),
}
_FUNCTION_PREFIXES = {
    *("AEAD", "AI", "BQ", "HLL_COUNT", "KEYS", "KLL_QUANTILES", "ML", "NET", "OBJ"),
    *("SAFE", "VECTOR_INDEX"),
}
# After these, a name with a parenthesis behind it is being defined or written, not called.
_DEFINING = {
    *("EXISTS", "FUNCTION", "INSERT", "INTO", "MODEL", "OVERWRITE", "PROCEDURE", "REFERENCES"),
    *("TABLE", "VIEW"),
}
_AFTER_FROM = {
    *("GROUP", "HAVING", "LIMIT", "ORDER", "QUALIFY", "SELECT", "WHEN", "WHERE", "WINDOW", "|>"),
    *("GROUP BY", "ORDER BY", "SET"),
}
_SET_OPERATORS = {"UNION", "INTERSECT", "EXCEPT"}


class _Tokenizer(BigQuery.Tokenizer):
    # Or all that follows BEGIN, CALL or WHILE would be one string.
    COMMANDS = set()


@dataclass
class _Scope:
    """A query, or whatever else stands in a pair of parentheses."""

    outer: "_Scope | None" = None
    opened_by: str = ""
    statement: str = ""
    is_in_from: bool = False
    # A subquery in FROM cannot refer to the tables beside it.
    is_from_item: bool = False
    aliases: set[str] = field(default_factory=set)

    def visible_aliases(self) -> set[str]:
        outer = self.outer.outer if self.outer and self.is_from_item else self.outer
        if outer is None or self.opened_by == "AS":
            return set()
        return outer.aliases | outer.visible_aliases()


def with_gaps(template: str) -> str:
    """Each expression leaves a gap, so that no dataset is made up from one."""
    return without_templates(template.replace(".{{", ".x{{"), " ? ")


def names_read(sql: str) -> set[str]:
    return read_in(list(words_of(sql)))


def names_written(template: str) -> Iterator[str]:
    """What a statement or a script creates or changes."""
    targets = targets_in(words_of(with_gaps(template)))
    return (name[0] for text in targets if (name := _TARGET.match(text)))


def read_in(words: Sequence[Word]) -> set[str]:
    return {name for _, path in paths_in(words) if (name := in_a_dataset(path))}


def targets_in(words: Iterable[Word]) -> Iterator[str]:
    """What follows each verb that writes. It may be a temporary table, or only a keyword."""
    before: list[str] = []
    for word, text in words:
        if word != "'" and any(" ".join(before[-count:]) in _WRITING for count in (1, 2, 3)):
            yield text
        if word not in ("OR", "REPLACE", "IF", "NOT", "EXISTS", "TEMP", "TEMPORARY"):
            before.append(word)


def routines_in(words: Sequence[Word]) -> set[str]:
    """The functions and procedures that are called or defined."""
    return {
        re.sub(r"(?i)^SAFE\.", "", text)
        for (last, _), (_, text), (following, _) in zip(words, words[1:], words[2:], strict=False)
        if following == "(" and _is_routine(text)
        if last not in _DEFINING - {"FUNCTION", "PROCEDURE"} and last != "MERGE"
    }


def paths_in(found: Sequence[Word]) -> Iterator[tuple[int, str]]:
    """What is read or called, each with the index of its word."""
    # Also where the last table stood that an alias may follow.
    scope, table_at = _Scope(), -2
    # Each with the aliases before it. Those of an outer query may come after it.
    sources: list[tuple[int, set[str], _Scope]] = []
    words = ["", "", *(word for word, _ in found), ""]
    for index, (word, text) in enumerate(found):
        second_last, last, _, following = words[index : index + 4]
        starts_item = scope.is_in_from and last in ("FROM", "JOIN", "USING", "UPDATE", ",", "(")
        if word in ("(", "["):
            is_item = starts_item and (last != "USING" or scope.statement == "MERGE")
            scope = _Scope(scope, last, is_in_from=is_item, is_from_item=is_item)
        elif word in (")", "]"):
            scope = scope.outer or scope
        elif word == ";":
            scope = _Scope()
        elif word in _SET_OPERATORS and following in ("ALL", "DISTINCT"):
            scope = _Scope(scope.outer, scope.opened_by, is_from_item=scope.is_from_item)
        elif word == "FROM":
            is_comparison = last == "DISTINCT" and second_last in ("IS", "NOT")
            scope.is_in_from |= scope.opened_by != "EXTRACT" and not is_comparison
        elif word in ("JOIN", "UPDATE") or (word == "USING" and scope.statement == "MERGE"):
            scope.is_in_from = True
        elif word in _AFTER_FROM:
            scope.is_in_from, scope.statement = False, ""
        elif word in ("MERGE", "CREATE"):
            scope.statement = word
        elif word == "'" and last == "IMMEDIATE":
            yield from ((index, name) for name in names_read(text))
        elif following == "(" and last not in _DEFINING and _is_routine(text):
            yield index, re.sub(r"(?i)^SAFE\.", "", text)
        elif word != "'" and following != "(" and (starts_item or _is_changed(last, word, scope)):
            if starts_item:
                sources.append((index, set(scope.aliases), scope))
            table_at = index + (following == "AS")
            if following != "AS":
                scope.aliases.add(text.rpartition(".")[2].lower())
        elif _names_a_table(second_last, last, scope):
            yield index, text
        elif index == table_at + 1 or (scope.is_in_from and last in ("AS", ")")):
            scope.aliases.add(text.lower())
    for index, earlier, around in sources:
        _, path = found[index]
        if path.partition(".")[0].lower() not in earlier | around.visible_aliases():
            yield index, path


def _is_changed(last: str, word: str, scope: _Scope) -> bool:
    """Whether it is the table of a MERGE, or of a DELETE without FROM."""
    if last == "DELETE":
        return word != "WHEN"
    return scope.statement == "MERGE" and last in ("MERGE", "INTO") and word != "INTO"


def _names_a_table(second_last: str, last: str, scope: _Scope) -> bool:
    if last in ("TABLE", "MODEL"):
        return second_last in ("(", ",", "=>")
    return last in ("LIKE", "CLONE", "COPY") and scope.statement == "CREATE"


def _is_routine(path: str) -> bool:
    parts = path.upper().removeprefix("SAFE.").split(".")
    return len(parts) > 1 and parts[0] not in _FUNCTION_PREFIXES


def words_of(sql: str) -> Iterator[Word]:
    return (word for word, _ in located_words(sql))


def located_words(sql: str) -> Iterator[tuple[Word, tuple[int, int]]]:
    """Each with where it starts and ends."""
    tokenizer = _Tokenizer("bigquery")
    # Up to a quote that is never closed, the tokens are good.
    with contextlib.suppress(TokenError):
        tokenizer.tokenize(sql)
    tokens, index = tokenizer.tokens, 0
    while index < len(tokens):
        first, end = tokens[index], index + 1
        if first.token_type in _STRINGS:
            yield ("'", first.text), (first.start, first.end + 1)
        else:
            is_name = first.token_type is TokenType.IDENTIFIER or first.text[:1].isidentifier()
            while is_name and end < len(tokens) and _continues(tokens[end - 1], tokens[end]):
                end += 1
            text = "".join(token.text for token in tokens[index:end])
            is_quoted = first.token_type is TokenType.IDENTIFIER
            word = f"`{text}`" if is_quoted else text.upper()
            yield (word, text), (first.start, tokens[end - 1].end + 1)
        index = end


def _continues(last: Token, token: Token) -> bool:
    if last.text.endswith(".") or token.text == ".":
        return True
    # As in my-project-1.sales.events_*
    touches = token.start == last.end + 1 and token.token_type not in _STRINGS
    is_part = token.text in ("-", "*") or last.text == "-" or last.text.isdigit()
    return touches and is_part and re.fullmatch(r"[\w.*-]+", token.text) is not None


def in_a_dataset(path: str) -> str | None:
    if view := re.search(r"(?i)(^|\.)INFORMATION_SCHEMA\.", path):
        # What comes before it may as well be a region or a project, which no dataset is like.
        is_of_project = path.upper().endswith(".SCHEMATA")
        path = "" if is_of_project else f"{path[: view.start()]}.INFORMATION_SCHEMA"
    found = _NAME.fullmatch(path)
    return path if found and found[2].upper() != "_SESSION" else None
