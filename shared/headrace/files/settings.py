"""The settings that say how a file is read and what its columns are."""

import io
import re
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from headrace.files.limits import MAX_COLUMNS, MAX_DESCRIPTION_LENGTH, MAX_NAME_LENGTH
from headrace.files.names import column_name
from headrace.files.values.dates import EPOCHS
from headrace.files.values.formats import ExcessDigits, Unfit, ValueFormat
from headrace.files.values.parser import DATE_TYPES, NUMBERS, Parser
from headrace.manifest.patterns import compile_pattern
from headrace.manifest.templates import is_template
from headrace.spec.base import Mistake, Model, TimeZone, suggest
from headrace.spec.fields import Template
from headrace.spec.secrets import Secret

_SYNONYMS = {
    "INTEGER": "INT64",
    "INT": "INT64",
    "FLOAT": "FLOAT64",
    "BOOLEAN": "BOOL",
    "DECIMAL": "NUMERIC",
}
_ESCAPED = re.compile(r"\\(t|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|0[0-7]{2})")
_Scalar = str | int | float | bool


def _canonical_type(name: Any) -> Any:
    return _SYNONYMS.get(name.upper(), name.upper()) if isinstance(name, str) else name


def _text(value: Any) -> Any:
    if value is None:
        raise ValueError('YAML reads this as no value. Put quotes around it, as in "NULL".')
    return str(value).lower() if isinstance(value, int | float) else value


def _as_text(value: Any) -> Any:
    """For a setting in which 1.10 is not 1.1."""
    if isinstance(value, float):
        raise ValueError("YAML would drop this number's last zeros. Put quotes around it.")
    return value


def _markers(value: Any) -> Any:
    return list(map(_as_text, value)) if isinstance(value, list) else _as_text(value)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, _Scalar) else value


def _format(written: str) -> str:
    if written in EPOCHS:
        return written
    if "%Z" in written:
        raise ValueError("%Z would drop the zone. Use %z for an offset, or set read.timezone.")
    try:
        datetime.strptime(datetime.now(UTC).strftime(written), written)  # noqa: DTZ007
        is_usable = "%" in written
    except (ValueError, re.error):
        is_usable = False
    if not is_usable:
        raise ValueError(
            f'"{written}" is not a format. Write it like "%d/%m/%Y %H:%M", '
            f"or use one of: {', '.join(EPOCHS)}."
        )
    if ("%I" in written) != ("%p" in written):
        raise ValueError(
            "%I and %p need each other, or afternoons would become mornings. %H counts to 24."
        )
    return written


def _date_format(written: str) -> str:
    has_month = re.search("%[mbBj]", written)
    if written not in EPOCHS and not (re.search("%[Yy]", written) and has_month):
        raise ValueError(f'"{written}" lacks a year (%Y) or a month (%m; %M is the minute).')
    return written


def _regular_expression(written: str) -> str:
    try:
        re.compile(written)
    except re.error as error:
        raise ValueError(f"this is not a regular expression: {error}.") from None
    return written


def _unit(text: str) -> str:
    if not re.fullmatch(r"[^\s\d.,()+\u2212-].{0,19}", text := text.strip()):
        raise ValueError(
            'a unit is a short text that starts with no digit or sign, such as "$", "%" or "kg".'
        )
    return text


def _description(text: str) -> str:
    if len(text) > MAX_DESCRIPTION_LENGTH:
        raise ValueError(
            f"BigQuery holds {MAX_DESCRIPTION_LENGTH:,} characters of a column's description, "
            f"and this has {len(text):,}. Shorten it."
        )
    return text


ColumnType = Annotated[
    Literal[
        "STRING",
        "INT64",
        "NUMERIC",
        "BIGNUMERIC",
        "FLOAT64",
        "BOOL",
        "DATE",
        "DATETIME",
        "TIMESTAMP",
        "TIME",
        "JSON",
        "BYTES",
    ],
    BeforeValidator(_canonical_type),
]
_AS_TEXT = BeforeValidator(_text, json_schema_input_type=_Scalar)
_Text = Annotated[str, _AS_TEXT]
_Texts = Annotated[
    list[_Text], BeforeValidator(_listed, json_schema_input_type=list[_Scalar] | _Scalar)
]
_Format = Annotated[str, AfterValidator(_format)]


class Column(Model):
    type: ColumnType = "STRING"
    """It may be left out with `drop` or `hash`."""
    description: Annotated[str, AfterValidator(_description)] | None = None
    aliases: _Texts = []
    """Other headers that mean this column."""
    renamed_from: Annotated[_Text, AfterValidator(column_name), Field(min_length=1)] | None = None
    """Its former name. The table's column is renamed, and files may have either header."""
    formats: Annotated[
        list[_Format], BeforeValidator(_listed, json_schema_input_type=list[str] | str)
    ] = []
    """How its dates or times are written. The first that fits is taken."""
    value: Annotated[Template, _AS_TEXT] | None = None
    """A template, filled in for each file, that takes the place of a column in the file."""
    required: bool = False
    min: _Text | None = None
    max: _Text | None = None
    allowed: Annotated[_Texts, Field(min_length=1)] | None = None
    pattern: Annotated[str, AfterValidator(_regular_expression)] | None = None
    """A regular expression that the whole text must match."""
    unit: Annotated[str, AfterValidator(_unit)] | None = None
    """What may stand before or after its numbers, such as $, % or kg. 12% is loaded as 12."""
    excess_digits: ExcessDigits = "refuse"
    """What becomes of digits past the column's scale, or past the microseconds of a time."""
    drop: bool = False
    """Leave it out. Its values reach no table, record or log."""
    hash: Secret | None = None
    """Store the HMAC-SHA256 of its text under this key, and the text itself nowhere."""

    @model_validator(mode="before")
    @classmethod
    def _has_a_type(cls, data: Any) -> Any:
        if isinstance(data, dict) and not any(map(data.get, ("type", "drop", "hash"))):
            unknown = data.keys() - cls.model_fields.keys()
            if not unknown:
                raise ValueError("`type` is required, such as STRING, INT64 or DATE.")
        return data

    @model_validator(mode="after")
    def _private_columns_are_text(self) -> Self:
        unused = self.model_fields_set - {"type", "drop", "aliases", "description"}
        if self.drop and unused:
            raise Mistake("it has no effect on a column that is dropped.", min(unused))
        if self.hash and self.type != "STRING":
            raise Mistake("a hash is text. Leave `type` out, or make it STRING.", "type")
        if self.hash and self.value is not None:
            raise Mistake("a `value` is in the run's record, so it cannot be private.", "hash")
        return self

    def literal(self, text: str, timezone: str = "UTC") -> Any:
        """A value that is written in the settings. Raises Unfit."""
        value_format = ValueFormat(formats=tuple(self.formats), timezone=timezone, unit=self.unit)
        return Parser(self.type, value_format).parse(text)

    def check_literals(self, timezone: str, *location: str) -> None:
        literals = [("min", self.min), ("max", self.max)]
        literals += [("allowed", text) for text in self.allowed or ()]
        for setting, text in literals:
            try:
                _ = text is None or self.literal(text, timezone)
            except Unfit as error:
                raise Mistake(f'"{text}" {error}', *location, setting) from None

    @model_validator(mode="after")
    def _settings_fit_the_type(self) -> Self:
        applies: dict[str, tuple[str, ...]] = {"formats": (*DATE_TYPES, "TIME")}
        applies["min"] = applies["max"] = (*NUMBERS, *DATE_TYPES, "TIME")
        applies["allowed"] = (*NUMBERS, *DATE_TYPES, "TIME", "STRING", "BOOL")
        applies["unit"] = NUMBERS
        applies["excess_digits"] = ("NUMERIC", "BIGNUMERIC", "DATETIME", "TIMESTAMP", "TIME")
        for setting, types in applies.items():
            if getattr(self, setting) not in (None, [], "refuse") and self.type not in types:
                raise Mistake(f"it applies to {', '.join(types)}, and not to {self.type}.", setting)
        self.check_literals("UTC")
        if self.min and self.max and self.literal(self.min) > self.literal(self.max):
            raise Mistake("it is above `max`, so no value could pass.", "min")
        for written in self.formats if self.type in DATE_TYPES else ():
            try:
                _date_format(written)
            except ValueError as error:
                raise Mistake(str(error), "formats") from None
        if self.value is not None and self.aliases:
            raise Mistake("a column with a `value` is not read from the file.", "aliases")
        return self


def _column(value: Any) -> Any:
    if isinstance(value, dict) and _canonical_type(value.get("type")) == "STRING":
        _as_text(value.get("value"))
    return {"type": value} if isinstance(value, str) else value


def _column_names(columns: dict[str, Column]) -> dict[str, Column]:
    if len(columns) > MAX_COLUMNS:
        raise ValueError(f"a table holds up to {MAX_COLUMNS:,} columns.")
    named: dict[str, Column] = {}
    owners: dict[str, str] = {}
    for written, column in columns.items():
        name = column_name(written)
        if not name or name in named:
            raise Mistake(f'"{written}" gives no column name of its own. Rename it.', written)
        if len(name) > MAX_NAME_LENGTH:
            raise Mistake(f"a name has up to {MAX_NAME_LENGTH} characters.", written)
        named[name] = column
        for alias in column.aliases:
            if (owner := owners.setdefault(alias.strip().casefold(), name)) != name:
                raise Mistake(f'"{alias}" is also an alias of {owner}.', written, "aliases")
    formers = Counter(column.renamed_from for column in named.values())
    for written, column in columns.items():
        if (former := column.renamed_from) and (former in named or formers[former] > 1):
            message = f"{former} is still a column, or the former name of two. Keep one of them."
            raise Mistake(message, written, "renamed_from")
    return named


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=name)
    except LookupError:
        raise ValueError(f'"{name}" is not an encoding. Try utf-8, cp1252 or utf-16.') from None
    return name


def _delimiter(text: str) -> str:
    # YAML reads these only inside double quotes, and a shell hardly at all.
    text = _ESCAPED.sub(lambda found: found[0].encode().decode("unicode_escape"), text)
    if not re.fullmatch(r'[^"\r\n\0\ud800-\udfff]{1,10}', text):
        raise ValueError(
            'a delimiter has up to 10 characters, as ";", "::", "\\t" and "\\x01" do, '
            "and no quote or line break."
        )
    return text


def _glob(text: str) -> str:
    compile_pattern(text)
    return text


def _allowance(value: Any) -> Any:
    text = str(value).replace(" ", "")
    if re.fullmatch("[0-9]+", text):
        return int(text)
    if re.fullmatch(r"[0-9]*\.?[0-9]+%", text) and Decimal(text[:-1]) <= 100:
        return text
    raise ValueError(f"{value!r} is neither a count of rows, such as 10, nor a share, such as 1%.")


def _summed_columns(sums: dict[str, int]) -> dict[str, int]:
    return {column_name(name) or name: position for name, position in sums.items()}


_FieldNumber = Annotated[int, Field(ge=1)]


class Trailer(Model):
    rows: _FieldNumber | None = None
    """Which of its fields, counted from 1, holds the number of rows."""
    sums: Annotated[dict[str, _FieldNumber], AfterValidator(_summed_columns)] = {}
    """For each column, which of its fields holds that column's sum."""

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not self.rows and not self.sums:
            raise ValueError(
                "give `rows` or `sums`. To drop a last line unchecked, set footer_rows: 1."
            )
        return self


class ReadSettings(Model):
    format: Literal["csv", "json"] | None = None
    """Of a text file. By default its name and its first character tell."""
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None
    """By default the comma, semicolon, tab or | that the first rows use."""
    quote: Literal['"', "'", ""] = '"'
    """Empty if quotes are ordinary characters."""
    escape: Literal["\\"] | None = None
    """For files that put a backslash before a quote instead of doubling it."""
    header: bool = True
    """If false, the fields are the declared columns, in their order."""
    header_row: Annotated[int, Field(ge=1)] | None = None
    """Counted from 1, empty rows included."""
    footer_rows: Annotated[int, Field(ge=0, le=1000)] | None = None
    """How many of the last rows are not data. Empty ones do not count."""
    trailer: Trailer | None = None
    """The last line is a control record, whose count and sums the rows must match."""
    repeated_headers: Literal["refuse", "number"] = "refuse"
    """With `number`, two headers "Labels" give the columns labels and labels_2."""
    sheet: _Text | None = None
    """Its name. Default: the first visible sheet that holds the columns."""
    members: Annotated[_Text, Field(min_length=1), AfterValidator(_glob)] | None = None
    """A glob for the files to read in a zip archive. Default: its only data file."""
    records: Annotated[_Text, Field(min_length=1)] | None = None
    """The dotted path of the records in a JSON or XML document, such as data.items."""
    lists: _Texts = []
    """In XML: the elements that are a list in a JSON column, even where there is only one."""
    widths: Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=1)] | None = None
    """Of fixed-width text: how many characters each field takes."""
    decimal: Literal[".", ","] | None = None
    thousands: Literal[",", ".", " ", "'"] | None = None
    date_format: Annotated[_Format, AfterValidator(_date_format)] | None = None
    """For every column without `formats`. A time may follow the date."""
    null_values: Annotated[_Texts, BeforeValidator(_markers)] = []
    """What means NULL, besides an empty field."""
    timezone: TimeZone = "UTC"
    """Of TIMESTAMP values that have no offset."""

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise Mistake("it cannot be the same as `decimal`.", "thousands")
        if self.header_row and not self.header:
            raise Mistake("it has no effect with `header: false`.", "header_row")
        if {self.quote, self.escape} & {*(self.delimiter or "")}:
            raise Mistake("it cannot be the same as `quote` or `escape`.", "delimiter")
        if self.trailer and self.footer_rows:
            raise Mistake("with a `trailer`, the last line alone is no data.", "footer_rows")
        return self

    @property
    def decimal_mark(self) -> str | None:
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")


class FileSettings(Model):
    columns: Annotated[
        dict[
            str,
            Annotated[Column, BeforeValidator(_column, json_schema_input_type=ColumnType | Column)],
        ],
        AfterValidator(_column_names),
    ] = {}
    """By default they are inferred from the first file, and then held by the table."""
    new_columns: Literal["add", "ignore", "fail"] | None = None
    """Default: add, or ignore with a warning if columns are declared."""
    max_rejected: Annotated[int | str, BeforeValidator(_allowance)] = 0
    """How many of a file's rows may be quarantined before it fails: a count, or a share like 1%."""
    read: ReadSettings = ReadSettings()

    @model_validator(mode="after")
    def _constant_values_fit(self) -> Self:
        for name, column in self.columns.items():
            column.check_literals(self.read.timezone, "columns", name)
            if column.value and not is_template(column.value):
                try:
                    self.constant(name, column.value)
                except Unfit as error:
                    raise Mistake(f'"{column.value}" {error}', "columns", name, "value") from None
        return self

    @model_validator(mode="after")
    def _summed_columns_are_read(self) -> Self:
        is_closed = self.new_columns != "add" and not self.is_open
        for name in self.read.trailer.sums if self.read.trailer else ():
            column, place = self.columns.get(name), ("read", "trailer", "sums")
            if not column and is_closed:
                raise Mistake(
                    f'"{name}" is not in `columns`. {suggest(name, self.columns)}', *place
                )
            if name in self.private_columns:
                raise Mistake(f"{name} is private, and a message would show its sum.", *place)
            if column and (column.value is not None or column.type not in (*NUMBERS, "STRING")):
                raise Mistake(f"{name} is not a column of numbers from the file.", *place)
        return self

    @property
    def private_columns(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.drop or column.hash]

    @property
    def is_open(self) -> bool:
        """Declaring only private columns, or ones with a `value`, says nothing about the others."""
        return all(c.value is not None or c.drop or c.hash for c in self.columns.values())

    def formats(self, name: str) -> tuple[str, ...]:
        column = self.columns.get(name)
        if column and (column.formats or column.type == "TIME"):
            return tuple(column.formats)
        return (self.read.date_format,) if self.read.date_format else ()

    def constant(self, name: str, text: str) -> Any:
        """What a column's `value` stands for. Raises Unfit."""
        return (
            Parser(self.columns[name].type, self.value_format(name)).parse(text) if text else None
        )

    def value_format(self, name: str) -> ValueFormat:
        """What holds for a column's values whether they come from a file or from its `value`."""
        column = self.columns.get(name)
        return ValueFormat(
            formats=self.formats(name),
            timezone=self.read.timezone,
            unit=column.unit if column else None,
            excess_digits=column.excess_digits if column else "refuse",
        )

    def tolerates(self, rejected: int, read: int) -> bool:
        if isinstance(self.max_rejected, int):
            return rejected <= self.max_rejected
        return rejected * 100 <= Decimal(self.max_rejected[:-1]) * read
