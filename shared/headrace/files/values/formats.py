"""What is known about how a value was written."""

from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import Literal, NamedTuple

ExcessDigits = Literal["refuse", "truncate", "round"]
IF_EXCESS = "To lose the digits, set the column's `excess_digits` to truncate or round."


class Cell(IntEnum):
    """Every reader gives its cells as text. This says what the file itself took each one for."""

    # Typed by someone, in their own way: a CSV field, or a text cell of a sheet.
    TEXT = 0
    # Text in a format that could have said number or boolean, and did not.
    STRING = 1
    # These three are written as in JSON or ISO 8601, whatever the `read` settings say.
    NUMBER = 2
    BOOLEAN = 3
    DATETIME = 4
    NESTED = 5
    # No value: a spreadsheet's #DIV/0!, and a formula that was never calculated.
    ERROR = 6
    FORMULA = 7


class Comma(IntEnum):
    """How likely a file is to have a decimal comma, when no setting says."""

    UNLIKELY = 0
    # 1.234 is ambiguous.
    POSSIBLE = 1
    # And 12,5 is a number.
    USUAL = 2


@dataclass(frozen=True)
class ValueFormat:
    decimal: str | None = None
    thousands: str | None = None
    comma: Comma = Comma.UNLIKELY
    # The type was once inferred, from values that had no leading zero or plus to lose.
    keeps_zeros: bool = False
    formats: tuple[str, ...] = ()
    timezone: str = "UTC"
    # In a workbook, the time that day number 0 stands for.
    day_zero: datetime | None = None
    unit: str | None = None
    excess_digits: ExcessDigits = "refuse"
    # The decimal places of the table's column, if it has fewer than its type.
    scale: int | None = None


class Known(NamedTuple):
    """What a column's values have shown so far of its convention."""

    # 0 for the day first or a decimal point, 1 for the month first or a decimal comma.
    choice: int | None
    # A value that could be either has been met.
    has_doubt: bool


class Unfit(Exception):
    """The value would not survive. The message continues a sentence that starts with the value."""
