"""Where the line breaks and the quotes of some bytes are, found without a loop in Python."""

import itertools
from functools import cached_property

import polars as pl

LF, CR = b"\n\r"
_BULK_FROM_BYTES = 100_000


class Octets:
    """As a sequence, it is the lines of the data, each with its line break."""

    def __init__(self, data: bytes) -> None:
        self.data, self.has_returns = data, b"\r" in data

    def __len__(self) -> int:
        if self._is_few_or_odd:
            return len(self._starts) - 1
        return self.count_of_breaks + (not self.data.endswith(b"\n"))

    def __getitem__(self, number: int) -> bytes:
        return self.data[self._starts[number] : self._starts[number + 1]]

    def start_of(self, number: int) -> int:
        return self._starts[number]

    def without(self, numbers: list[int]) -> bytes:
        """The other lines. The numbers are in order."""
        view, ends = memoryview(self.data), [*numbers, len(self)]
        starts = (0, *(number + 1 for number in numbers))
        runs = zip(starts, ends, strict=True)
        return b"".join(view[self._starts[start] : self._starts[end]] for start, end in runs)

    @cached_property
    def texts(self) -> pl.Series:
        """Each line without its line break."""
        # Polars would take some beginnings for compressed data, and knows no lone return.
        if self.data[:1] in b'{"0123456789' and not self._is_few_or_odd:
            return pl.read_lines(self.data).to_series()
        return pl.Series(self.data.splitlines(), dtype=pl.Binary).cast(pl.String)

    def positions_of(self, octet: bytes) -> pl.Series:
        is_used = octet and octet in self.data
        return (self.values == ord(octet)).arg_true() if is_used else pl.Series(dtype=pl.UInt32)

    @cached_property
    def count_of_breaks(self) -> int:
        return int(self._is_break.sum())

    @cached_property
    def breaks(self) -> pl.Series:
        return self._is_break.arg_true()

    @cached_property
    def has_lone_returns(self) -> bool:
        if not self.has_returns or self.data.endswith(b"\r"):
            return self.has_returns
        return not (self.values.gather(self.positions_of(b"\r") + 1) == LF).all()

    @cached_property
    def values(self) -> pl.Series:
        values: pl.Series = pl.Series([self.data]).cast(pl.List(pl.UInt8)).item()
        return values

    @cached_property
    def _is_break(self) -> pl.Series:
        return self.values == LF

    @property
    def _is_few_or_odd(self) -> bool:
        return len(self.data) < _BULK_FROM_BYTES or self.has_lone_returns

    @cached_property
    def _starts(self) -> list[int]:
        if self._is_few_or_odd:
            return [0, *itertools.accumulate(map(len, self.data.splitlines(keepends=True)))]
        unended = [] if self.data.endswith(b"\n") else [len(self.data)]
        return [0, *(self.breaks + 1).to_list(), *unended]
