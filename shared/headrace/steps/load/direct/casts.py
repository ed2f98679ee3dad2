"""The plain forms of each type, in SQL.

As in `files.values.bulk`, each expression gives either the value that `Parser` gives, or NULL.
NULL only means "ask Parser". No expression fails, whatever the text.
"""

import re
from collections.abc import Iterator

from headrace.files.columns import Columns
from headrace.files.values.numbers import DIGITS, EMBEDDED_BIGNUMERIC_DIGITS, digits_of
from headrace.files.values.parser import BOOLEAN_WORDS
from headrace.ports.warehouse import Field
from headrace.steps.load.direct.parameters import Parameters, as_text
from headrace.tables import casts
from headrace.tables.casts import DATE_SHAPE, JSON_STRING, TIME_SHAPE, significant_digits

_LOCAL = f"{DATE_SHAPE}(?:[T ]{TIME_SHAPE})?"
_OFFSET = r"(?:Z|[+-](?:0\d|1[0-3]):[0-5]\d|[+-](?:0\d|1[0-4]))"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"

# The syntax in which BigQuery's RE2 matches no more than Python does.
_ESCAPE = r"\\[dw!-/:-@\[-`{-~]"
_PORTABLE_PATTERN = re.compile(
    rf"(?:(?:[^\\\[\](){{}}*+?]|{_ESCAPE}|\\s|\)|\[(?!\^)(?:[^\\\[\]]|{_ESCAPE})+\]|\[\^[^\\\[\]]+\])"
    r"(?:[*+?]|\{\d{1,2}(?:,\d{0,2})?\})?|\((?:\?:)?)*"
)


def is_portable(pattern: str) -> bool:
    return bool(_PORTABLE_PATTERN.fullmatch(pattern))


class Casts:
    def __init__(self, columns: Columns, parameters: Parameters) -> None:
        self._columns, self._bind = columns, parameters.bind
        self._read = columns.settings.read

    def cleaned(self, text: str, field: Field) -> str:
        """NULL if it means no value."""
        markers = [*self._read.null_values]
        if field.type not in ("STRING", "JSON", "BYTES"):
            if any(marker != marker.strip() for marker in markers):
                text = f"IF({text} IN UNNEST({self._bind(markers)}), NULL, {text})"
            text = f"NULLIF(TRIM({text}, ' '), '')"
        return f"IF({text} IN UNNEST({self._bind(markers)}), NULL, {text})" if markers else text

    def value(self, text: str, field: Field) -> str:
        kind = field.type
        match kind:
            case "STRING":
                return text
            case "JSON":
                is_kept = has_unique_keys(text, casts.from_text(text, kind, safe=True))
                return f"IF({is_kept} AND {has_narrow_numbers(text)}, {text}, NULL)"
            case "BYTES":
                return f"REGEXP_EXTRACT({text}, r'^({_BASE64})$')"
            case "BOOL":
                true, false = (
                    "|".join(word for word, meant in BOOLEAN_WORDS.items() if meant is truth)
                    for truth in (True, False)
                )
                return (
                    f"CASE WHEN REGEXP_CONTAINS({text}, r'^(?i:{true})$') THEN TRUE "
                    f"WHEN REGEXP_CONTAINS({text}, r'^(?i:{false})$') THEN FALSE END"
                )
            case "TIMESTAMP":
                return self._timestamp(text)
        return _shaped(text, self._shape(field), kind)

    def conditions(self, text: str, value: str, field: Field) -> Iterator[str]:
        """What else must be true of a value that is not NULL."""
        name, kind = field.name, field.type
        if kind == "FLOAT64":
            # A float holds any 15 digits, and more if it prints them again.
            digits = significant_digits(text)
            printed = f"FORMAT('%.*e', GREATEST(LENGTH({digits}) - 1, 0), {value})"
            yield f"(LENGTH({text}) <= 15 OR {digits} = {significant_digits(printed)})"
        if kind in ("DATE", "DATETIME", "TIMESTAMP"):
            yield f"{text} >= '0001'"
        if (limited := self._columns.limited.get(name)) and (most := limited.max_length):
            if kind == "BYTES":
                yield f"LENGTH(RTRIM({value}, '=')) * 3 < {(most + 1) * 4}"
            else:
                yield f"LENGTH({value}) <= {most}"
        if name in self._columns.required and kind in ("STRING", "BYTES"):
            yield f"{value} != ''"
        if column := self._columns.settings.columns.get(name):
            zone = self._read.timezone
            for bound, operator in ((column.min, ">="), (column.max, "<=")):
                if bound is not None:
                    literal = self._bind(as_text(column.literal(bound, zone)))
                    yield f"{value} {operator} CAST({literal} AS {kind})"
                    yield from [f"NOT IS_NAN({value})"] if kind == "FLOAT64" else ()
            if column.allowed:
                allowed = self._bind([as_text(column.literal(a, zone)) for a in column.allowed])
                yield f"{value} IN (SELECT CAST(_each AS {kind}) FROM UNNEST({allowed}) AS _each)"
            if column.pattern is not None and is_portable(column.pattern):
                yield f"REGEXP_CONTAINS({text}, {self._bind(f'^(?:{column.pattern})$')})"

    def _shape(self, field: Field) -> str:
        """Its one group is what to cast, which alone would round decimals and read 0x10 as 16."""
        # Only a declared column may lose a leading 0 or +.
        start = "[+-]?0{0,40}" if field.name in self._columns.settings.columns else "-?"
        if field.type in DIGITS:
            before, after = digits_of(self._columns.limited.get(field.name, field))
            if field.type == "BIGNUMERIC" and self._columns.is_embedded:
                before, after = map(min, (before, after), EMBEDDED_BIGNUMERIC_DIGITS)
            whole = rf"(?:0|[1-9]\d{{0,{before - 1}}})" if before else "0"
            return rf"({start}{whole}(?:\.\d{{0,{after}}}0{{0,40}})?)"
        fraction = r"(?:\.\d{1,40})?(?:[eE][+-]?[01]?\d\d?)?"
        return {
            "INT64": rf"({start}(?:0|[1-9]\d{{0,18}}))(?:\.0{{1,40}})?",
            "FLOAT64": rf"({start}(?:0|[1-9]\d{{0,40}}){fraction}|(?i:nan|-?inf))",
            "DATE": rf"({DATE_SHAPE})(?:[T ]00:00:00(?:\.0{{1,6}})?)?",
            "DATETIME": f"({_LOCAL})",
            "TIME": f"({TIME_SHAPE})",
        }[field.type]

    def _timestamp(self, text: str) -> str:
        # An offset could carry the first or the last year out of range.
        time = f"[T ]{TIME_SHAPE}"
        with_offset = rf"[1-8]\d{{3}}-\d\d-\d\d{time}{_OFFSET}|{DATE_SHAPE}{time}(?:Z|\+00:00)"
        if self._read.timezone == "UTC":
            return _shaped(text, f"({with_offset}|{_LOCAL})", "TIMESTAMP")
        # Validation has found it among the names of zones.
        zone = f"'{self._read.timezone}'"
        local = _shaped(text, rf"((?:19|20)\d\d-\d\d-\d\d(?:{time})?)", "DATETIME")
        # By the offsets of the day before and the day after. As clocks change, both or neither fit.
        early, late = (
            f"TIMESTAMP_ADD(TIMESTAMP(DATETIME_SUB({local}, INTERVAL {hours} HOUR), {zone}), "
            f"INTERVAL {hours} HOUR)"
            for hours in (24, -24)
        )
        only = (
            f"(SELECT IF(MIN(_each) = MAX(_each), MIN(_each), NULL) "
            f"FROM UNNEST([{early}, {late}]) AS _each WHERE DATETIME(_each, {zone}) = {local})"
        )
        return f"COALESCE({_shaped(text, f'({with_offset})', 'TIMESTAMP')}, {only})"


def has_unique_keys(text: str, parsed: str) -> str:
    """Of a repeated key, BigQuery keeps one value, so that a colon goes missing."""
    before, after = (
        f"""LENGTH(REGEXP_REPLACE({each}, r'{JSON_STRING}|[^:"]+', ''))"""
        for each in (text, f"TO_JSON_STRING({parsed})")
    )
    return f"{parsed} IS NOT NULL AND {before} = {after}"


def has_narrow_numbers(text: str) -> str:
    # Near zero a float has fewer digits, so `Parser` judges those numbers.
    return f"NOT EXISTS(SELECT 1 {casts.rounded_numbers(text, or_tiny=True)})"


def _shaped(text: str, shape: str, kind: str) -> str:
    return f"SAFE_CAST(REGEXP_EXTRACT({text}, r'^{shape}$') AS {kind})"
