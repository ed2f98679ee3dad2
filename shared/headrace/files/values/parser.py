"""What each type accepts, one value at a time."""

import base64
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import time
from decimal import Decimal
from typing import Any

from headrace.files.values import dates, nested, numbers, units
from headrace.files.values.dates import DateTimeParts
from headrace.files.values.formats import Cell, Unfit, ValueFormat
from headrace.files.values.numbers import Number

NUMBERS = ("INT64", "NUMERIC", "BIGNUMERIC", "FLOAT64")
DATE_TYPES = ("DATE", "DATETIME", "TIMESTAMP")
# In the order in which inference tries them.
INFERRED = ("BOOL", "INT64", "NUMERIC", "FLOAT64", *DATE_TYPES, "TIME")

BOOLEANS = {"true": True, "false": False}
BOOLEAN_WORDS = (
    BOOLEANS
    | dict.fromkeys(["t", "yes", "y", "1"], True)
    | dict.fromkeys(["f", "no", "n", "0"], False)
)
_NO_VALUE = {
    Cell.ERROR: "is a spreadsheet error. Fix the cell, or list it in read.null_values.",
    Cell.FORMULA: "is a formula without a saved value. Open the workbook in Excel and save it.",
}
_INFERRED_FROM = {
    Cell.TEXT: INFERRED,
    Cell.STRING: (*DATE_TYPES, "TIME"),
    Cell.NUMBER: NUMBERS,
    Cell.BOOLEAN: ("BOOL",),
    Cell.DATETIME: (*DATE_TYPES, "TIME"),
}
_SHEET_DIGITS = 15


@dataclass(frozen=True)
class Parser:
    type: str
    value_format: ValueFormat
    cell: Cell = Cell.TEXT
    # The type is only inferred, so a format that it would lose, as in 007, counts against it.
    strict: bool = False

    @property
    def admits_cell(self) -> bool:
        if self.cell in _NO_VALUE:
            return False
        if self.type in ("STRING", "JSON"):
            return True
        return self.type in _INFERRED_FROM.get(self.cell, ()) or not self.strict

    def parse(self, text: str) -> Any:
        """For a value that stands alone, with no others to settle how it is meant."""
        first, second = self.readings(text)
        if first is not None and second is not None and first != second:
            raise Unfit("can be read in two ways. Say which, with the column's `formats`.")
        return self.value(text, second if first is None else first)

    def readings(self, text: str) -> tuple[Any, Any]:
        """What the text says under each of two possible conventions. None where it says nothing."""
        if not self.admits_cell:
            return None, None
        if self.type in ("STRING", "JSON") or (self.type, text) == ("BYTES", ""):
            return text, text
        text = text.strip()
        if not text:
            return None, None
        if self.type in NUMBERS:
            if self.cell is Cell.NUMBER:
                number = numbers.native(text)
                return number, number
            text = units.without(text, self.value_format.unit)
            return numbers.readings(text, self.value_format, strict=self.strict)
        return self._dates(text) if self.type in DATE_TYPES else (text, text)

    def value(self, text: str, reading: Any) -> Any:
        """Raises Unfit."""
        if self.cell in _NO_VALUE:
            raise Unfit(_NO_VALUE[self.cell])
        value = None if reading is None else self._fitted(reading)
        if value is not None:
            return value
        advice = ""
        if self.type in NUMBERS and reading is None and text.strip():
            bare = units.without(text.strip(), self.value_format.unit)
            advice = numbers.advice(bare) or units.advice(bare, self.value_format.unit)
        elif self.type in DATE_TYPES or (self.type == "TIME" and dates.has_finer_digits(text)):
            advice = dates.advice(text)
        if self.type in DATE_TYPES and (formats := self.value_format.formats):
            advice = (
                f" It is read as {' or '.join(formats)}.{advice * dates.has_finer_digits(text)}"
            )
        raise Unfit(f"is not a valid {self.type}.{advice}")

    def _dates(self, text: str) -> tuple[DateTimeParts | None, DateTimeParts | None]:
        formats, day_zero = self.value_format.formats, self.value_format.day_zero
        if self.strict and text.isdigit():
            return None, None
        formats, excess = (
            () if self.cell is Cell.DATETIME else formats,
            self.value_format.excess_digits,
        )
        both = dates.readings(text, formats)
        if both == (None, None) and (cut := dates.to_microseconds(text, formats, excess)):
            first, second = (
                p and p._replace(rounds_up=cut[1]) for p in dates.readings(cut[0], formats)
            )
            return first, second
        if both == (None, None) and self.cell is Cell.NUMBER and day_zero:
            parts = dates.from_day_number(Decimal(text), day_zero)
            return parts, parts
        return both

    def _fitted(self, reading: Any) -> Any:
        if self.type in NUMBERS:
            return self._number(reading)
        if self.type in DATE_TYPES:
            return self._date_or_time(reading)
        match self.type:
            case "BOOL":
                return (BOOLEANS if self.strict else BOOLEAN_WORDS).get(reading.lower())
            case "TIME":
                # 10:30 may as well be a length or a score.
                if self.strict and not re.match("[0-9]{2}:[0-9]{2}:", reading):
                    return None
                return self._time(reading)
            case "JSON" if self.cell in (Cell.STRING, Cell.DATETIME):
                return json.dumps(reading, ensure_ascii=False)
            case "JSON":
                return nested.checked(reading)
            case "BYTES":
                with suppress(ValueError):
                    return base64.b64encode(base64.b64decode(reading, validate=True)).decode()
                raise Unfit("is not base 64, in which BYTES are written.")
        return reading

    def _time(self, text: str) -> time | None:
        formats, excess = self.value_format.formats, self.value_format.excess_digits
        text, rounds_up = dates.to_microseconds(text, formats, excess) or (text, False)
        value = dates.clock_by_format(text, formats) or dates.clock(text)
        return dates.clock_rounded_up(value) if value and rounds_up else value

    def _number(self, number: Number) -> Any:
        value, is_native = number.value, self.cell is Cell.NUMBER
        is_whole = not (number.has_point or number.has_exponent)
        if self.strict and not self._suggests_type(number, is_whole):
            return None
        if number.is_padded and self.value_format.keeps_zeros:
            raise Unfit(
                f"would lose its leading 0 or + in the table's {self.type} column. If that is "
                f"fine, declare the column {self.type}; if not, it needs a STRING column."
            )
        if is_native and self.value_format.day_zero and self.value_format.unit == "%" and value:
            raise Unfit(
                "is a number cell, and a workbook stores 12% as 0.12. Leave out the column's "
                "`unit` to load the stored numbers, or save the sheet as CSV."
            )
        if self.type == "FLOAT64":
            return numbers.as_float(value)
        if is_native and self.value_format.day_zero and not (is_whole or self.strict):
            # A sheet shows 15 digits. Any beyond them are the noise of its arithmetic.
            value = Decimal(f"{value:.{_SHEET_DIGITS}g}") if abs(value) < 10**14 else value
        if self.type != "INT64":
            return numbers.as_decimal(value, self.type, self.value_format)
        if number.has_exponent and not is_native:
            raise Unfit("has an exponent, so a spreadsheet may have cut digits from this INT64.")
        return numbers.as_integer(value)

    def _suggests_type(self, number: Number, is_whole: bool) -> bool:
        if self.type == "INT64":
            return is_whole and number.value.is_finite()
        if is_whole and number.value.is_finite():
            # A longer one is an id, and no quantity.
            return number.value.adjusted() < (15 if self.type == "FLOAT64" else 18)
        return self.type == "FLOAT64" or self.cell is Cell.NUMBER or not number.has_exponent

    def _date_or_time(self, parts: DateTimeParts) -> Any:
        if self.type == "DATE":
            return None if self.strict and parts.has_time else dates.as_date(parts)
        if self.type == "DATETIME":
            value = dates.as_datetime(parts)
        elif self.strict and not parts.value.tzinfo:
            return None
        else:
            value = dates.as_timestamp(parts, self.value_format.timezone)
        return dates.rounded_up(value) if parts.rounds_up else value
