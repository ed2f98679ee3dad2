"""From one column of text cells to its values, settling its type and its convention on the way."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal, localcontext
from typing import Any

import polars as pl

from headrace.files.columns import Guess
from headrace.files.rejects import shown
from headrace.files.values import bulk, dates, units
from headrace.files.values.dates import has_finer_digits
from headrace.files.values.formats import Cell, Known, Unfit, ValueFormat
from headrace.files.values.numbers import UNROUNDED
from headrace.files.values.parser import DATE_TYPES, INFERRED, NUMBERS, Parser

type Entry = tuple[str, Cell]
# By row, each cell that has no value, and why.
type Unfits = dict[int, tuple[Entry, str]]
# The types that read text by the same convention: "number", "date", or else the type's name.
type Family = str

_NO_VALUE = (Cell.ERROR, Cell.FORMULA)
_SAMPLE = 20
_LAYOUT_SAMPLE = 12
# For fewer rows, the parser takes less time than another query.
_ROUND_FROM_ROWS = 200
_ROUNDS = 5
_LIKE_A_DATE = re.compile(
    r"\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?([-/])(\d\d?|[A-Za-z]{3})\2(\d\d){1,2}"
    r"|\d\d\.\d\d\.(\d\d){1,2})([T, ]|$)"
)
_LIKE_A_NUMBER = re.compile(r"\s*[-(]?\d+(,\d+)*(\.\d+(,\d+)?)?[-)]?\s*$")
# Such as 007, +4930123 and long ids, which are text on purpose.
_CODE = re.compile(r"\s*\+?\d+\s*")


@dataclass
class Convention:
    """Which of two ways one column of one file has: day or month first, decimal point or comma."""

    # The position in `Parser.readings`, once a value has shown it.
    choice: int | None = None
    is_contradicted: bool = False
    # The first value that could be either, and its line.
    doubt: tuple[int, str] | None = None
    # Doubtful values were converted before the choice was known, and wrongly.
    has_misled: bool = False

    @property
    def known(self) -> Known:
        return Known(self.choice, self.doubt is not None)

    def weigh(self, readings: Iterable[tuple[Any, Any]]) -> None:
        votes = [0, 0]
        for first, second in readings:
            if (first is None) != (second is None):
                votes[first is None] += 1
        if self.choice is None and any(votes):
            self.choice = votes.index(max(votes))
            self.has_misled = bool(self.choice and self.doubt)
        if self.choice is not None and votes[1 - self.choice]:
            self.is_contradicted = True

    def objection(self, kind: str) -> tuple[int, str] | None:
        """Once the whole file is read: the line of a value that is still ambiguous, and why."""
        if self.doubt is None or (self.choice is not None and not self.is_contradicted):
            return None
        line, text = self.doubt
        others = "its other values disagree" if self.is_contradicted else "no other value tells"
        if kind in NUMBERS:
            advice = 'Set read.decimal to "," or to ".", or declare the column STRING.'
            what = "may have three decimal places or a group of thousands"
        else:
            day_first, month_first = dates.example_formats(text.strip())
            advice = f'Set read.date_format to "{day_first}" or "{month_first}".'
            what = "may have the day or the month first"
        return line, f"{shown(text)} is ambiguous: it {what}, and {others}. {advice}"


@dataclass
class Cells:
    """One column of one block."""

    texts: pl.Series
    kinds: Cell | pl.Series
    lines: pl.Series
    value_format: ValueFormat
    null_values: Collection[str]
    # The file's, which outlast the block.
    conventions: dict[Family, Convention]
    present: list[Cell] = field(init=False)

    def __post_init__(self) -> None:
        kinds = self.kinds
        distinct = kinds.drop_nulls().unique() if isinstance(kinds, pl.Series) else [kinds]
        self.present = sorted(map(Cell, distinct))

    def convention(self, kind: str) -> Convention:
        return self.conventions.setdefault(family(kind), Convention())

    def quickly(self, kind: str, *, strict: bool) -> pl.Expr:
        """Null for every cell that `finish` has to look at."""
        known, values = self.convention(kind).known, []
        samples = self.texts.drop_nulls().head(_LAYOUT_SAMPLE * (kind != "STRING")).to_list()
        for cell in self.present:
            parser = Parser(kind, self.value_format, cell, strict)
            layout = bulk.likely_layout(samples or [""], self.texts, parser, known)
            value = bulk.expression(self.texts.name, parser, known, layout)
            if isinstance(self.kinds, pl.Series):
                value = pl.when(self.kinds == int(cell)).then(value)
            values.append(value)
        return pl.coalesce(values) if len(values) > 1 else values[0]

    def finish(self, values: pl.Series, kind: str, *, strict: bool) -> tuple[pl.Series, Unfits]:
        """Fill in what `quickly` has left."""
        if values.null_count() == self.texts.null_count():
            return values, {}
        rows = (values.is_null() & self.texts.is_not_null()).arg_true()
        before = replace(convention := self.convention(kind))
        found, slow, assumed = self._in_rounds(rows, kind, strict)
        rest, unfit = self._parse(slow.to_list(), self._entries(slow), kind, strict)
        if found and (convention.choice or 0) != (assumed or 0):
            # The first values were outvoted.
            self.conventions[family(kind)], found, slow = before, [], rows
            rest, unfit = self._parse(rows.to_list(), self._entries(rows), kind, strict)
        parsed = bulk.series_of(rest, kind)
        if parsed.null_count() < len(parsed):
            found.append((slow, parsed))
        for at, some in found:
            positions = pl.repeat(None, len(values), dtype=pl.UInt32, eager=True)
            positions.scatter(at, pl.int_range(len(at), dtype=pl.UInt32, eager=True))
            values = values.fill_null(some.gather(positions))
        return values, unfit

    def _in_rounds(
        self, rows: pl.Series, kind: str, strict: bool
    ) -> tuple[list[tuple[pl.Series, pl.Series]], pl.Series, int | None]:
        """Let a few of these rows show their layout and convention, and convert the others so.

        Returns rows with their values, the rows that are left to the parser, and the choice taken.
        """
        trial, slow, rest = replace(self.convention(kind)), rows.clear(), rows
        found: list[tuple[pl.Series, pl.Series]] = []
        for _ in range(_ROUNDS):
            if len(rest) < _ROUND_FROM_ROWS or kind in ("STRING", "JSON", "BYTES"):
                break
            head, rest, was_open = rest[:_SAMPLE], rest[_SAMPLE:], trial.choice is None
            slow = pl.concat([slow, head])
            trying = replace(self, conventions={family(kind): trial})
            trying._parse(head.to_list(), self._entries(head), kind, strict)
            if was_open and trial.choice:
                # What has been converted so far was read the other way.
                rest, found = pl.concat([rest, *(at for at, _ in found)]).sort(), []
            some = trying._only(rest)
            values = some.texts.to_frame().select(some.quickly(kind, strict=strict)).to_series()
            is_done = values.is_not_null()
            if not is_done.any():
                break
            found.append((rest.filter(is_done), values.drop_nulls()))
            rest = rest.filter(~is_done)
        return found, pl.concat([slow, rest]).sort(), trial.choice

    def _only(self, rows: pl.Series) -> "Cells":
        kinds = self.kinds.gather(rows) if isinstance(self.kinds, pl.Series) else self.kinds
        return replace(self, texts=self.texts.gather(rows), kinds=kinds, lines=self.lines[rows])

    def one_by_one(self, kind: str, *, strict: bool) -> tuple[pl.Series, Unfits]:
        """What `quickly` and `finish` give, in less time if there are only a few rows."""
        if kind == "STRING" and self.present[-1] < Cell.ERROR:
            return self.texts, {}
        texts = self.texts.to_list()
        kinds = (
            self.kinds.to_list() if isinstance(self.kinds, pl.Series) else [self.kinds] * len(texts)
        )
        rows = [row for row, text in enumerate(texts) if text is not None]
        values, unfit = self._parse(rows, [(texts[r], Cell(kinds[r])) for r in rows], kind, strict)
        by_row = dict(zip(rows, values, strict=True))
        return bulk.series_of([by_row.get(r) for r in range(len(texts))], kind), unfit

    def _parse(
        self, rows: list[int], entries: list[Entry], kind: str, strict: bool
    ) -> tuple[list[Any], Unfits]:
        parsers = {cell: Parser(kind, self.value_format, cell, strict) for cell in self.present}
        readings = {
            entry: parsers[entry[1]].readings(entry[0])
            for entry in dict.fromkeys(entries)
            if not self._is_empty(entry, kind)
        }
        convention = self.convention(kind)
        convention.weigh(readings.values())
        parsed: dict[Entry, Any] = {}
        reasons: dict[Entry, str] = {}
        for entry, both in readings.items():
            if convention.doubt is None and None not in both and both[0] != both[1]:
                convention.doubt = self.lines[rows[entries.index(entry)]], entry[0]
            try:
                parsed[entry] = parsers[entry[1]].value(entry[0], both[convention.choice or 0])
            except Unfit as unfit:
                reasons[entry] = f"{shown(entry[0])} {unfit}"
                if strict and entry[1] not in _NO_VALUE:
                    break
        unfit_rows = zip(rows, entries, strict=True) if reasons else ()
        return (
            [parsed.get(entry) for entry in entries],
            {row: (entry, reasons[entry]) for row, entry in unfit_rows if entry in reasons},
        )

    def total(self) -> tuple[Decimal, int]:
        """The exact sum of the numbers as they are written, and how many cells are no number."""
        values = self.texts.to_frame().select(self.quickly("NUMERIC", strict=False)).to_series()
        rows = (values.is_null() & self.texts.is_not_null()).arg_true()
        rest, unfit = self._parse(rows.to_list(), self._entries(rows), "BIGNUMERIC", False)
        with localcontext(UNROUNDED):
            return sum(filter(None, rest), Decimal(values.sum() or 0)), len(unfit)

    def guess(self, guess: Guess, against: Iterable[Entry] = ()) -> Guess:
        """The first type that is not yet refuted and fits a few of these cells."""
        if Cell.NESTED in self.present:
            candidates: Iterable[str] = ["JSON"]
            if guess.type == "JSON" and "JSON" not in guess.refuted:
                return guess
            guess = replace(guess, refuted=guess.refuted | {*INFERRED})
        elif guess.type and guess.type not in guess.refuted:
            return guess
        else:
            candidates = INFERRED
        rows = self._filled_rows(self.texts.head(_SAMPLE))
        if len(rows) < _SAMPLE:
            rows = self._filled_rows(self.texts)
        sample = [*against, *self._entries(rows.head(_SAMPLE))]
        if not sample:
            return guess
        refuted = set(guess.refuted)
        for kind in candidates:
            if kind not in refuted and all(self._fits(entry, kind) for entry in sample):
                return Guess(kind, frozenset(refuted))
            refuted.add(kind)
        near_miss = None if Cell.NESTED in self.present else self._near_miss(sample)
        return Guess("STRING", frozenset(refuted), near_miss=near_miss)

    def _filled_rows(self, texts: pl.Series) -> pl.Series:
        rows = (texts.is_not_null() & (texts.str.strip_chars() != "")).arg_true()
        if isinstance(self.kinds, pl.Series):
            return rows.filter(self.kinds.gather(rows) < int(Cell.ERROR))
        return rows.clear() if self.kinds in _NO_VALUE else rows

    def _near_miss(self, sample: list[Entry]) -> str | None:
        """The type is for good, so the user hears of the odd value that decided it."""
        dates = [text for text, _ in sample if _LIKE_A_DATE.match(text)]
        amounts = [t for t, cell in sample if cell is not Cell.STRING and _LIKE_A_NUMBER.match(t)]
        if unit := units.common([text for text, _ in sample]):
            return (
                f"because its values are amounts with the unit {unit}. To load them as numbers, "
                f'declare the column as {{type: NUMERIC, unit: "{unit}"}}.'
            )
        if len(dates) * 2 >= len(sample):
            kinds, what, settings = ("DATETIME", "TIMESTAMP"), "dates", "`formats`"
        elif len(amounts) * 2 >= len(sample):
            kinds, what, settings = ("NUMERIC", "FLOAT64"), "numbers", "read.decimal"
        else:
            return None
        odd = (entry for entry in sample if not any(self._fits(entry, kind) for kind in kinds))
        text = next(odd, sample[0])[0]
        if what == "numbers" and _CODE.fullmatch(text):
            return None
        settings = "`excess_digits`" if has_finer_digits(text) else settings
        return (
            f"because of {shown(text)}, though the values look like {what}. If they are, "
            f"declare the type, with {settings} or read.null_values as needed."
        )

    def _fits(self, entry: Entry, kind: str) -> bool:
        parser = Parser(kind, self.value_format, entry[1], strict=True)
        for reading in parser.readings(entry[0]):
            try:
                parser.value(entry[0], reading)
            except Unfit:
                continue
            return True
        return self._is_empty(entry, kind)

    def _entries(self, rows: pl.Series) -> list[Entry]:
        texts = self.texts.gather(rows).to_list()
        if isinstance(self.kinds, pl.Series):
            return list(zip(texts, map(Cell, self.kinds.gather(rows).to_list()), strict=True))
        return [(text, self.kinds) for text in texts]

    def _is_empty(self, entry: Entry, kind: str) -> bool:
        """Spaces around a number or a date are no part of it, so spaces alone are no value."""
        if kind == "STRING" or (entry[1] is Cell.STRING and kind in ("JSON", "BYTES")):
            return False
        text = entry[0].strip()
        return not text or text in self.null_values


def family(kind: str) -> Family:
    return "number" if kind in NUMBERS else "date" if kind in DATE_TYPES else kind


def refutes(unfit: Unfits) -> list[Entry]:
    """The cells that speak against a type. One without a value speaks against none."""
    return [entry for entry, _ in unfit.values() if entry[1] not in _NO_VALUE][:1]
