"""The control record with which a file proves that it is whole."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal

from headrace.core.errors import BadInput
from headrace.files.readers.base import Block, FooterRow, Sheet
from headrace.files.settings import Trailer
from headrace.files.values.formats import Cell, Comma, Unfit, ValueFormat
from headrace.files.values.numbers import UNROUNDED, shortest
from headrace.files.values.parser import Parser

_IF_CUT = "If the file was cut short or changed, ask for it again. Otherwise check read.trailer."


@dataclass
class ControlTotals:
    """What the rows of one file add up to so far, whether they are good or not."""

    rows: int = 0
    sums: dict[str, Decimal] = field(default_factory=dict)
    # The rows that are in no sum, because they could not be split into fields,
    malformed: int = 0
    # and by column, those in which it is no number.
    unreadable: dict[str, int] = field(default_factory=dict)

    def count(self, block: Block) -> None:
        self.rows += block.cells.height + len(block.faults)
        self.malformed += len(block.faults)

    def add(self, column: str, amount: Decimal, unreadable: int) -> None:
        self.sums[column] = UNROUNDED.add(self.sums.get(column, 0), amount)
        self.unreadable[column] = self.unreadable.get(column, 0) + unreadable

    def check(
        self, name: str, trailer: Trailer, sheet: Sheet, formats: Mapping[str, ValueFormat]
    ) -> str:
        """A note that says what agrees. Raises unless all does."""
        if not sheet.footer:
            raise BadInput(
                f"{name} has {_rows(self.rows)} and no trailer, which read.trailer expects as the "
                f"last line of CSV, fixed-width text or a sheet. {_IF_CUT}"
            )
        record, agreed = sheet.footer[0], []
        where = f"{name} line {record.line}"
        if trailer.rows:
            either_way = ValueFormat(comma=Comma.USUAL)
            stated = self._figures(where, record, trailer.rows, either_way, "the count of rows")
            if self.rows not in stated:
                raise BadInput(
                    f"{where}: the trailer says {shortest(stated[0])} rows, and the file has "
                    f"{self.rows} above it. {_IF_CUT}"
                )
            agreed.append(_rows(self.rows))
        for column, position in trailer.sums.items():
            what, found = f"the sum of {column}", self.sums.get(column, Decimal(0))
            stated = self._figures(where, record, position, formats[column], what)
            if found not in stated:
                left_out = self.malformed + self.unreadable.get(column, 0)
                without = f", without {_rows(left_out)} in which it cannot be read" * bool(left_out)
                raise BadInput(
                    f"{where}: the trailer says that {what} is {_amount(stated[0], found)}, and "
                    f"the rows add up to {_amount(found, *stated)}{without}. {_IF_CUT}"
                )
            agreed.append(f"{what}, {_amount(found, *stated)}")
        return f"{name} agrees with its trailer: {'; '.join(agreed)}."

    def _figures(
        self, where: str, record: FooterRow, position: int, value_format: ValueFormat, what: str
    ) -> list[Decimal]:
        """What a field may mean, since one value alone need not show its decimal mark."""
        text = record.fields[position - 1] if position <= len(record.fields) else ""
        value_format = replace(value_format, keeps_zeros=False, excess_digits="refuse")
        parser = Parser("BIGNUMERIC", value_format, _cell(record, position))
        figures = []
        for reading in parser.readings(text):
            with suppress(Unfit):
                figures.append(parser.value(text, reading))
        if not figures:
            raise BadInput(
                f"{where}: the trailer is missing. This last line should have {what} in its field "
                f"{position}, and has no number there. It follows {_rows(self.rows)}. {_IF_CUT}"
            )
        return figures


def _cell(record: FooterRow, position: int) -> Cell:
    kind = record.block.kinds.get(str(position - 1), Cell.TEXT)
    return kind if isinstance(kind, Cell) else Cell(kind[0] if len(kind) and kind[0] else 0)


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count} rows"


def _amount(value: Decimal, *others: Decimal) -> str:
    """With cents, if any of these has a fraction."""
    text = shortest(value)
    has_fraction = any("." in shortest(each) for each in (value, *others))
    return f"{value:.2f}" if has_fraction and len(text.partition(".")[2]) < 2 else text
