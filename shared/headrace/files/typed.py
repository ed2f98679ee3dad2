"""One reading of one file: typed rows, and the faults of those that cannot be loaded."""

from collections.abc import Iterable, Mapping
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from headrace.core.errors import BadInput
from headrace.files.columns import Binding, Columns, Guess
from headrace.files.conversion import Cells, Convention, Entry, Family, Unfits, family, refutes
from headrace.files.input_file import InputFile
from headrace.files.names import SOURCE_LINE
from headrace.files.private import keyed_hash
from headrace.files.readers.base import Block, Sheet
from headrace.files.rejects import Fault, at_line, shown
from headrace.files.rules import Texts, beyond_embedded, breaches, excesses
from headrace.files.settings import Trailer
from headrace.files.trailer import ControlTotals
from headrace.files.values.bulk import DTYPES, series_of
from headrace.files.values.formats import Cell, Unfit, ValueFormat

# Below this, starting a Polars query takes longer than parsing each value.
_BULK_FROM_ROWS = 30

# By column. They outlast a reading, and msgspec writes and reads them as JSON.
type Conventions = dict[str, dict[Family, Convention]]


@dataclass
class TypedFile:
    source: InputFile
    sheet: Sheet
    columns: Columns
    conventions: Conventions
    # A later value has shown that rows which were already given out have the wrong type,
    is_retyped: bool = False
    # or were read by the wrong convention.
    is_misread: bool = False
    binding: Binding = field(default_factory=Binding)
    # Otherwise the blocks' lines only tell their rows apart.
    has_lines: bool = True
    # By column.
    hash_keys: Mapping[str, bytes] = field(default_factory=dict)
    totals: ControlTotals = field(default_factory=ControlTotals)

    def convert(self, block: Block) -> tuple[pl.DataFrame, list[Fault]]:
        """The good rows, without the columns that they leave empty, and the others' faults."""
        columns, name, cells = self.columns, self.source.version.name, block.cells
        if markers := columns.settings.read.null_values:
            cells = _as_text(block, cells.columns[:-1])
            each = pl.exclude(SOURCE_LINE)
            cells = cells.with_columns(pl.when(~each.is_in(markers)).then(each).name.keep())
        series = cells.get_columns()
        unfilled = {
            position for position, texts in enumerate(series) if texts.null_count() == len(texts)
        }
        is_first, found = not self.binding.headers, dict(columns.found)
        positions = columns.bind(name, block.headers, unfilled, self.binding)
        if is_first and self.sheet.form.header_row:
            # The header alone may be enough to refuse the file.
            columns.review(name, self.binding, self.sheet.form.format)
        self.totals.count(block)
        if cells.is_empty():
            # Without a row, a file adds no column to the table.
            columns.found = found
            return cells.select(SOURCE_LINE), list(block.faults)
        for column, position in positions.items():
            stated = self.sheet.types.get(block.headers[int(position)])
            if stated and columns.found[column] == Guess():
                columns.found[column] = Guess(stated, is_stated=True)
        lines = series[-1]
        positions = {column: at for column, at in positions.items() if int(at) not in unfilled}
        ready = {c: at for c, at in positions.items() if self._is_ready(c, series[int(at)])}
        if block.texts and not markers:
            cells = _as_text(block, [at for c, at in positions.items() if c not in ready])
        filled = {
            column: self._cells(column, cells[position], block.kinds.get(position), lines)
            for column, position in positions.items()
            if column not in ready
        }
        values, faults = self._values(cells, filled)
        values = {c: cells[at] if c in ready else values[c] for c, at in positions.items()}
        self._add_to_sums(filled)
        texts: dict[str, Texts] = {column: _texts_of(each.texts) for column, each in filled.items()}
        if block.texts:
            texts |= {column: partial(block.texts, at) for column, at in ready.items()}
        for column, fill_in in self.source.values.items():
            text = fill_in()
            values[column] = self._constant(column, text, cells.height)
            texts[column] = _texts_of(pl.repeat(text, cells.height, dtype=pl.String, eager=True))
        faults += self._breaches(values, texts, lines, faults)
        for column in values.keys() & self.hash_keys.keys():
            values[column] = _hashed(values[column], self.hash_keys[column])
        typed = pl.DataFrame({**values, SOURCE_LINE: lines})
        if faults:
            typed = typed.filter(~lines.is_in(list({fault.line for fault in faults})))
        return typed, sorted([*block.faults, *faults], key=lambda fault: fault.line)

    def review(self) -> list[str]:
        """Notes about the file. Raises if its columns will not do, or a value is ambiguous."""
        name = self.source.version.name
        notes = self.columns.review(name, self.binding, self.sheet.form.format)
        for column, conventions in self.conventions.items():
            kind = self.columns.type_of(column)
            convention = conventions.get(family(kind))
            if convention and (objection := convention.objection(kind)):
                where = at_line(objection[0] if self.has_lines else 0)
                raise BadInput(f"{name} {where}, column {column}: {objection[1]}")
        return [*self.sheet.notes, *notes, *self._review_footer()]

    def _is_ready(self, column: str, cells: pl.Series) -> bool:
        """Whether the file has typed them just as the column is to hold them."""
        if cells.dtype == pl.String or cells.dtype != DTYPES[self.columns.type_of(column)]:
            return False
        guess, declared = self.columns.found[column], self.columns.settings.columns.get(column)
        is_changed = declared and (declared.excess_digits != "refuse" or declared.unit)
        return (guess is None or guess.is_stated) and not is_changed

    def _review_footer(self) -> list[str]:
        name, footer = self.source.version.name, self.sheet.footer
        if trailer := self.columns.settings.read.trailer:
            # Sums under a wrong convention say nothing, so the next reading judges.
            return [] if self.is_misread else self._review_trailer(trailer)
        for row in footer:
            if not row.is_marked and self._is_data(row.block):
                raise BadInput(
                    f"{name} line {row.line}: read.footer_rows: {self.sheet.form.footer_rows} "
                    f"would drop {shown(row.text)}, which looks like data: it fits every column, "
                    "and neither an empty line above it nor a word such as Total marks it as a "
                    "footer. If the file was cut short, upload all of it. Otherwise lower "
                    "read.footer_rows, or mark the footer."
                )
        quoted = "; ".join(f"line {row.line}, {shown(row.text)}" for row in footer)
        who = (
            "read.footer_rows dropped"
            if self.sheet.form.footer_rows
            else "the closing notice was left out:"
        )
        return [f"{name}: {who} {quoted:.2000}."] if footer else []

    def _add_to_sums(self, filled: dict[str, Cells]) -> None:
        trailer = self.columns.settings.read.trailer
        for column in filled.keys() & trailer.sums.keys() if trailer else ():
            as_written = replace(
                filled[column].value_format, keeps_zeros=False, excess_digits="refuse"
            )
            cells = replace(filled[column], value_format=as_written)
            self.totals.add(column, *cells.total())
            self._heed(cells.convention("NUMERIC"))

    def _review_trailer(self, trailer: Trailer) -> list[str]:
        name = self.source.version.name
        if self.sheet.footer and (lacking := trailer.sums.keys() - self.binding.headers.keys()):
            raise BadInput(f"{name} has no column {min(lacking)}, whose sum read.trailer checks.")
        formats = {column: self._value_format(column) for column in trailer.sums}
        return [self.totals.check(name, trailer, self.sheet, formats)]

    def _heed(self, convention: Convention) -> None:
        if convention.has_misled:
            convention.has_misled, self.is_misread = False, True

    def _is_data(self, row: Block) -> bool:
        """Whether it would load, without turning a column into text, and not as text alone."""
        columns = copy(self.columns)
        columns.found = dict(columns.found)
        trial = TypedFile(self.source, self.sheet, columns, deepcopy(self.conventions))
        _, faults = trial.convert(row)
        typed, typed_before = (
            {name for name in trial.binding.headers if each.type_of(name) != "STRING"}
            for each in (columns, self.columns)
        )
        return not faults and bool(typed) and typed >= typed_before

    def _cells(
        self, column: str, texts: pl.Series, kinds: Cell | pl.Series | None, lines: pl.Series
    ) -> Cells:
        conventions = self.conventions.setdefault(column, {})
        kinds, markers = (
            Cell.TEXT if kinds is None else kinds,
            self.columns.settings.read.null_values,
        )
        return Cells(texts, kinds, lines, self._value_format(column), markers, conventions)

    def _value_format(self, column: str) -> ValueFormat:
        settings, limited = self.columns.settings, self.columns.limited.get(column)
        return replace(
            settings.value_format(column),
            decimal=settings.read.decimal_mark,
            thousands=settings.read.thousands,
            comma=self.sheet.comma,
            keeps_zeros=column not in settings.columns,
            day_zero=self.sheet.day_zero,
            scale=(limited.scale or 0) if limited and limited.precision else None,
        )

    def _values(
        self, frame: pl.DataFrame, filled: dict[str, Cells]
    ) -> tuple[dict[str, pl.Series], list[Fault]]:
        found, before = self.columns.found, dict(self.columns.found)
        inferred = {name for name in filled if (guess := found[name]) and not guess.is_stated}
        for name in inferred:
            found[name] = filled[name].guess(found[name] or Guess())
        values: dict[str, pl.Series] = {}
        faults: list[Fault] = []
        waiting = dict(filled)
        while waiting:
            kinds = {name: self.columns.type_of(name) for name in waiting}
            for name, (finished, unfit) in _converted(frame, waiting, kinds, inferred).items():
                cells = waiting[name]
                if name in inferred and (against := refutes(unfit)):
                    self._guess_again(name, cells, against)
                    continue
                del waiting[name]
                values[name] = finished
                lines = cells.lines.gather(list(unfit)).to_list() if unfit else ()
                faults += [
                    Fault(line, name, text, reason)
                    for line, ((text, _), reason) in zip(lines, unfit.values(), strict=True)
                ]
                self._heed(cells.convention(kinds[name]))
        for name in inferred:
            earlier, guess = before[name] or Guess(), found[name] or Guess()
            if guess.type is None:
                found[name] = replace(guess, has_blanks=True)
            given_out = earlier.type or ("STRING" if earlier.has_blanks else None)
            if given_out and given_out != self.columns.type_of(name):
                self.is_retyped = True
        return values, faults

    def _guess_again(self, name: str, cells: Cells, against: list[Entry]) -> None:
        guess = self.columns.found[name] or Guess()
        refuted = guess.refuted | {self.columns.type_of(name)}
        self.columns.found[name] = cells.guess(replace(guess, refuted=refuted), against)

    def _constant(self, column: str, text: str, height: int) -> pl.Series:
        try:
            value = self.columns.settings.constant(column, text)
        except Unfit as unfit:
            name = self.source.version.name
            raise BadInput(
                f"{name}: the `value` of column {column}, {shown(text)}, {unfit}"
            ) from None
        return series_of([value], self.columns.type_of(column)).new_from_index(0, height)

    def _breaches(
        self,
        values: dict[str, pl.Series],
        texts: dict[str, Texts],
        lines: pl.Series,
        unfit: list[Fault],
    ) -> list[Fault]:
        columns, faults = self.columns, []
        known = {(fault.line, fault.column) for fault in unfit}
        for name in sorted(columns.required):
            empty, series = lines, values.get(name)
            if series is not None and series.dtype == pl.String:
                empty = lines.filter(series.fill_null("") == "")
            elif series is not None:
                empty = lines.filter(series.is_null()) if series.has_nulls() else lines.clear()
            reason = (
                "a key is empty (NULL)." if name in columns.keys else "a required value is empty."
            )
            faults += [
                Fault(n, name, None, reason) for n in empty.to_list() if (n, name) not in known
            ]
        zone = columns.settings.read.timezone
        for name, series in values.items():
            column, limited = columns.settings.columns.get(name), columns.limited.get(name)
            is_narrowed = columns.is_embedded and columns.type_of(name) == "BIGNUMERIC"
            for is_broken, how in (
                *(breaches(column, series, texts[name], zone) if column else ()),
                *(excesses(limited, series) if limited else ()),
                *([beyond_embedded(series)] if is_narrowed else ()),
            ):
                if is_broken.any():
                    rows = is_broken.arg_true()
                    broken = zip(lines[rows].to_list(), texts[name](rows).to_list(), strict=True)
                    faults += [Fault(n, name, text, f"{shown(text)} {how}") for n, text in broken]
        return faults


def _as_text(block: Block, positions: Iterable[str]) -> pl.DataFrame:
    typed = [position for position in positions if block.cells.schema[position] != pl.String]
    return block.cells.with_columns(block.texts(at, None) for at in typed if block.texts)


def _texts_of(texts: pl.Series) -> Texts:
    return lambda rows: texts if rows is None else texts.gather(rows)


def _hashed(texts: pl.Series, key: bytes) -> pl.Series:
    distinct = texts.drop_nulls().unique()
    hashes = pl.Series([keyed_hash(key, text) for text in distinct.to_list()], dtype=pl.String)
    return texts.replace(distinct, hashes)


def _converted(
    frame: pl.DataFrame, columns: dict[str, Cells], kinds: dict[str, str], inferred: set[str]
) -> dict[str, tuple[pl.Series, Unfits]]:
    if frame.height < _BULK_FROM_ROWS:
        return {n: cells.one_by_one(kinds[n], strict=n in inferred) for n, cells in columns.items()}
    quick = frame.select(
        cells.quickly(kinds[name], strict=name in inferred).alias(name)
        for name, cells in columns.items()
    )
    return {
        name: cells.finish(values, kinds[name], strict=name in inferred)
        for (name, cells), values in zip(columns.items(), quick.get_columns(), strict=True)
    }
