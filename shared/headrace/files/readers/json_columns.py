"""Reading the flat records of JSON Lines with Polars.

Polars takes one of two equal keys, and passes a number through a float. So a line gets there only
if it matches a pattern made from the first records, and decimals are cut from the line's own text.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import polars as pl

from headrace.files.values.formats import Cell

_MAX_KEYS = 300
_PLAIN_KEY = re.compile(r'[\w$@#][^"\\\x00-\x1f]{0,200}')
_HEX = "[0-9a-fA-F]"
# Neither half of a surrogate pair, nor a zero.
_CODE = (
    rf"[1-9a-cA-CefEF]{_HEX}{{3}}|[dD][0-7]{_HEX}{{2}}|0[1-9a-fA-F]{_HEX}{{2}}|00[1-9a-fA-F]{_HEX}"
)
_VALUES = {
    "string": rf'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u(?:{_CODE}))*"',
    "integer": "0|-?[1-9][0-9]{0,17}",
    "decimal": r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]{1,30})?(?:[eE][-+]?[0-9]{1,2})?",
    "boolean": "true|false",
    "null": "null",
}
_BARE_TEXT = r'"[^"\\\x00-\x1f]*"'
_CELLS = {"string": Cell.STRING, "boolean": Cell.BOOLEAN}


class Shape:
    """The keys that most records have, in their order, and the kind of each one's value."""

    def __init__(self, records: Iterable[Mapping[str, Any]]) -> None:
        order, seen = list[str](), defaultdict[str, Counter[str]](Counter)
        for record in records:
            at = 0
            for key, value in list(record.items())[: _MAX_KEYS + 1]:
                if key not in seen:
                    order.insert(at, key)
                at = order.index(key, 0) + 1 if order[at : at + 1] != [key] else at + 1
                seen[key][_kind(value)] += 1
        self.kinds = {key: _usual(seen[key]) for key in order}
        texts = (seen[key] for key, kind in self.kinds.items() if kind == "string")
        self._is_dense = len({seen[key].total() for key in order}) == 1 and not any(
            kinds["null"] for kinds in texts
        )

    @property
    def is_usable(self) -> bool:
        names = {key.strip().casefold() for key in self.kinds if _PLAIN_KEY.fullmatch(key)}
        return (
            0 < len(names) == len(self.kinds) <= _MAX_KEYS and "nested" not in self.kinds.values()
        )

    def fits(self, lines: pl.Series) -> tuple[pl.Series, bool]:
        """Which lines have the shape, and whether all of those have their quotes in one place."""
        if not self._is_dense:
            return self._fits_loosely(lines), False
        members = ", ?".join(
            _member(key, _BARE_TEXT if kind == "string" else f"{_VALUES[kind]}|null")
            for key, kind in self.kinds.items()
        )
        fits = lines.str.contains(rf"^\{{ ?{members} ?\}}$")
        others = (~fits).arg_true()
        more = others.filter(self._fits_loosely(lines[others])) if len(others) else others
        return fits.scatter(more, True), more.is_empty()

    def _fits_loosely(self, lines: pl.Series) -> pl.Series:
        """Any key may be missing, but not all."""
        members = "".join(
            rf"(?:{_member(key, f'{_VALUES[kind]}|null')}(?:, ?| ?\}}$))?"
            for key, kind in self.kinds.items()
        )
        return lines.str.contains(rf"^\{{ ?{members}$") & lines.str.ends_with("}")

    def cell(self, key: str) -> Cell:
        return _CELLS.get(self.kinds[key], Cell.NUMBER)

    def columns(self, lines: pl.Series, data: bytes) -> dict[str, pl.Series]:
        """The text of each key's values. `data` is these lines, all of which fit."""
        parsed = [key for key, kind in self.kinds.items() if kind not in ("decimal", "null")]
        schema = dict.fromkeys(parsed, pl.String)
        found = pl.read_ndjson(data, schema=schema).to_dict() if parsed else {}
        for key, kind in self.kinds.items():
            if kind == "decimal":
                found[key] = lines.str.extract(rf'"{pl.escape_regex(key)}" ?: ?([-0-9][^, }}]*)')
        return found

    def columns_by_quotes(self, data: bytes) -> dict[str, pl.Series]:
        """The same, four times as fast: split at its quotes, a line has each value in its field."""
        values, at = {}, 0
        for key, kind in self.kinds.items():
            at += 4 if kind == "string" else 2
            if kind == "string":
                values[key] = pl.col(str(at - 1)).fill_null("")
            else:
                bare = pl.col(str(at)).str.strip_chars(" :,}")
                values[key] = pl.when(bare != "null").then(bare)
        schema = dict.fromkeys(map(str, range(at + 1)), pl.String)
        fields = pl.scan_csv(data, has_header=False, separator='"', quote_char=None, schema=schema)
        found = fields.select(value.alias(str(n)) for n, value in enumerate(values.values()))
        return dict(zip(values, found.collect(), strict=True))


def _member(key: str, value: str) -> str:
    return f'"{pl.escape_regex(key)}" ?: ?(?:{value})'


def _kind(value: Any) -> str:
    if isinstance(value, msgspec.Raw):
        return "integer" if bytes(value).lstrip(b"-").isdigit() else "decimal"
    return {str: "string", bool: "boolean", type(None): "null"}.get(type(value), "nested")


def _usual(kinds: Counter[str]) -> str:
    if kinds["decimal"]:
        kinds["decimal"] += kinds.pop("integer", 0)
    return next((kind for kind, _ in kinds.most_common() if kind != "null"), "null")
