"""A merge of files that do not all have the same columns.

Each column takes its value from the key's newest row that has the column, whenever that row came.
For that, a table's row says in `_column_sources` which rows its values are from, one on each line:
its own first, and then older ones with their position in the order.

A line names a row's columns by how they differ from the table's original ones, as ` +new -old `.
Those are the columns before `_column_sources` in the schema, so a row that was written before the
table had that column, and holds NULL in it, is a row with just the original columns.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import takewhile

from headrace.core.ids import digest
from headrace.files.names import SOURCE_MEMBER, SOURCE_URI, UPLOADED_AT
from headrace.ports.warehouse import Field
from headrace.state.uploads import upload_name
from headrace.tables.casts import from_text, to_text
from headrace.tables.modes.base import Mode
from headrace.tables.modes.uploads import UPLOAD
from headrace.tables.rows import FileRows
from headrace.tables.schema import field_named
from headrace.tables.statements import column_list, literal, newest_first, quoted, same_keys

COLUMN_SOURCES = Field(
    name="_column_sources",
    type="STRING",
    description="Which rows the values are from, where a file lacked some columns",
)
_SOURCES = quoted(COLUMN_SOURCES.name)


class PartialRows:
    def __init__(
        self, mode: Mode, rows: FileRows, order: Sequence[str], fixed: Collection[str]
    ) -> None:
        self._mode, self._gaps, self._keys = mode, rows.gaps, mode.settings.keys
        existing, fields, keys = mode.existing, rows.fields, {key.lower() for key in self._keys}
        self._held = {field.name.lower(): field for field in existing.fields} if existing else {}
        self._staged = {field.name.lower(): field for field in fields}
        self._order = list(dict.fromkeys(field_named(name, fields) for name in order))
        self._own = [n for n in self._staged if n not in keys and (n in fixed or n[0] == "_")]
        self._values = [n for n in self._held | self._staged if n not in fixed and n[0] != "_"]
        names = self._held or self._staged
        self._original = set(takewhile(lambda name: name != COLUMN_SOURCES.name, names))
        # The order decides which columns count as original.
        self.fields = (COLUMN_SOURCES, *fields) if existing else (*fields, COLUMN_SOURCES)

    @property
    def unstaged(self) -> list[str]:
        """The table's columns that no file has. A late deletion can still take their values."""
        return [name for name in self._values if name not in self._staged]

    def combined(self, staged: str, within: str, deletes: str) -> str:
        """What each key becomes, if the staged rows change it. All arguments are SQL."""
        keys = column_list(self._keys)
        by_key = f"OVER (PARTITION BY {keys})"
        order = newest_first([*(field.name for field in self._order), "_is_staged"])
        ranked = (
            f"SELECT *, COUNT(*) {by_key} + 1"
            f" - ROW_NUMBER() OVER (PARTITION BY {keys} ORDER BY {order}) AS _rank\n"
            f"FROM (\n{self._staged_rows(staged, deletes)}\nUNION ALL\n"
            f"{self._held_rows(within)}\n)"
        )
        # Nothing from before a deletion is kept.
        cut = f"MAX(IF(_is_deletion, _rank, 0)) {by_key}"
        alive = (
            f"SELECT *, IFNULL(MIN(IF(_is_staged, NULL, _rank)) {by_key} < {cut}, FALSE) AS _is_cut"
            f"\nFROM ({ranked}) WHERE TRUE QUALIFY _rank >= {cut}"
        )
        # A value that no file gave, such as one that an UPDATE set, stays until one does.
        otherwise = "IF(_is_staged OR _is_cut, -1, 0)"
        claims = [
            f"IF(NOT _is_deletion AND {self._has(name)}, _rank, {otherwise}) AS _claim_{n}"
            for n, name in enumerate(self._values)
        ]
        gives = [f"_rank = MAX(_claim_{n}) {by_key}" for n in range(len(self._values))]
        marked = (
            f"SELECT *, _rank = MAX(_rank) {by_key} AS _wins,"
            f" {' OR '.join(gives) or 'FALSE'} AS _gives\n"
            f"FROM (SELECT {', '.join(['*', *claims])} FROM ({alive}))"
        )
        columns = [
            keys,
            *(f"{_of_highest(quoted(name), '_rank')} AS {quoted(name)}" for name in self._own),
            *(
                f"{_of_highest(f'IF(_claim_{n} < 0, NULL, {quoted(name)})', f'_claim_{n}')}"
                f" AS {quoted(name)}"
                for n, name in enumerate(self._values)
            ),
            f"STRING_AGG({self._line()}, '\\n' ORDER BY _rank DESC) AS {_SOURCES}",
        ]
        return (
            f"SELECT {', '.join(columns)}\nFROM ({marked})\nGROUP BY {keys}\n"
            "HAVING LOGICAL_OR(_is_cut OR (_is_staged AND (_wins OR _gives)))"
        )

    def _shape(self, lacking: Collection[str] = ()) -> str:
        """How a row names its columns, if it has all staged ones but these."""
        changes = []
        for name in self._values:
            has = name in self._staged and name not in lacking
            if has != (name in self._original):
                changes.append(f"{'+' if has else '-'}{name}")
        return f" {' '.join(changes)} "

    def _staged_shape(self) -> str:
        """SQL for the shape of a staged row's file."""
        lacking, uploads, bind = defaultdict[str, set[str]](set), defaultdict(list), self._mode.bind
        for gap in self._gaps:
            for file in gap.files:
                lacking[upload_name(file)].update(name.lower() for name in gap.columns)
        for upload, names in lacking.items():
            uploads[self._shape(names)].append(upload)
        whole = bind("whole_shape", "STRING", self._shape())
        file_name = UPLOAD
        if SOURCE_MEMBER.name in self._staged:
            file_name = f"CONCAT({UPLOAD}, IFNULL(CONCAT('/', {SOURCE_MEMBER.name}), ''))"
        cases = [
            f"WHEN {file_name} IN UNNEST({bind(f'uploads_{n}', 'STRING', names)}) "
            f"THEN {bind(f'shape_{n}', 'STRING', shape)}"
            for n, (shape, names) in enumerate(uploads.items())
        ]
        return f"CASE {' '.join(cases)} ELSE {whole} END" if cases else whole

    def _has(self, name: str) -> str:
        if name in self._original:
            return f"STRPOS(_shape, {literal(f' -{name} ')}) = 0"
        return f"STRPOS(_shape, {literal(f' +{name} ')}) > 0"

    def _staged_rows(self, staged: str, deletes: str) -> str:
        values = [
            quoted(name) if name in self._staged else f"NULL AS {quoted(name)}"
            for name in (*self._own, *self._values)
        ]
        return (
            f"SELECT {column_list(self._keys)}, {', '.join(values)}, "
            f"{self._staged_shape()} AS _shape, TRUE AS _is_staged, "
            f"{deletes or 'FALSE'} AS _is_deletion\n"
            f"FROM ({staged}) AS _source"
        )

    def _held_rows(self, within: str) -> str:
        """A row of the table once for each of its lines. Each holds the values that it gave."""
        held = (
            f"SELECT _target.* FROM {self._mode.table.sql} AS _target\n"
            f"JOIN (SELECT DISTINCT {column_list(self._keys)} FROM ({self._mode.source}))"
            f" AS _source ON {same_keys(self._keys)} WHERE {within or 'TRUE'}"
        )
        values = {name: f"_target.{quoted(name)}" for name in (*self._own, *self._values)}
        is_own = "JSON_VALUE(_line, '$.older') IS NULL"
        for field in self._order:
            if (name := field.name.lower()) in values:
                text = f"JSON_VALUE(_line, '$.{_order_key(field.name)}')"
                value = from_text(text, field.type, safe=True)
                values[name] = f"IF({is_own}, {values[name]}, {value})"
        return (
            f"SELECT {column_list(self._keys, '_target.')}, {', '.join(values.values())},"
            " IFNULL(JSON_VALUE(_line, '$.columns'), ''), FALSE, FALSE\n"
            f"FROM ({held}) AS _target\n"
            f"CROSS JOIN UNNEST(SPLIT(IFNULL(_target.{_SOURCES}, '{{}}'), '\\n')) AS _line"
        )

    def _line(self) -> str:
        texts = (f"{to_text(quoted(f.name), f.type)} AS {_order_key(f.name)}" for f in self._order)
        return (
            "CASE WHEN _wins THEN TO_JSON_STRING(STRUCT(_shape AS columns)) WHEN _gives THEN "
            f"TO_JSON_STRING(STRUCT(_shape AS columns, TRUE AS older, {', '.join(texts)})) END"
        )


def _of_highest(value: str, rank: str) -> str:
    # In a STRUCT, because ANY_VALUE may pass over a NULL, and that is a value too.
    return f"(ANY_VALUE(STRUCT({value} AS value) HAVING MAX {rank})).value"


def older_sources() -> tuple[str, str, str]:
    """A join that gives a row once for each older one with a value in it, its time and its URI."""
    time, uri = (f"JSON_VALUE(_line, '$.{_order_key(name)}')" for name in (UPLOADED_AT, SOURCE_URI))
    lines = f"CROSS JOIN UNNEST(SPLIT({_SOURCES}, '\\n')) AS _line"
    return lines, from_text(time, "TIMESTAMP", safe=True), uri


def renamed_sources(old: str, new: str) -> str:
    """SQL for `_column_sources` once a column has a new name."""
    sources = _SOURCES
    for before, after in (
        *((f" {sign}{old} ", f" {sign}{new} ") for sign in "+-"),
        (f'"{_order_key(old)}":', f'"{_order_key(new)}":'),
    ):
        sources = f"REPLACE({sources}, {literal(before)}, {literal(after)})"
    return sources


def _order_key(name: str) -> str:
    """By its name, so that a line is not misread once `order_by` has changed."""
    return f"at_{digest(name.lower(), length=6)}"
