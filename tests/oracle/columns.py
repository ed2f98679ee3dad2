"""Seeded columns of values: mostly as they should be, and now and then as they really come."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any


@dataclass(frozen=True)
class Source:
    """One way in which a column is written."""

    # The types that it may be declared as, or that the table may have. The first is the usual one.
    types: Sequence[str]
    usual: Callable[[random.Random], Any]
    odd: Sequence[Any] = ()
    # What else a file needs to hold the column, such as an Arrow type or a number format.
    storage: Any = None


INTEGER = ("INT64", "NUMERIC", "FLOAT64", "STRING", "BOOL", "JSON", "BIGNUMERIC")
DECIMAL = ("NUMERIC", "FLOAT64", "INT64", "STRING", "JSON", "BIGNUMERIC")
FLOAT = ("FLOAT64", "NUMERIC", "STRING", "INT64")
DATE = ("DATE", "DATETIME", "TIMESTAMP", "STRING")
DATETIME = ("DATETIME", "TIMESTAMP", "DATE", "STRING")
TIMESTAMP = ("TIMESTAMP", "DATETIME", "DATE", "STRING")
BOOL = ("BOOL", "STRING", "INT64")
TEXT = ("STRING", "STRING", "STRING", "INT64", "JSON")
RULES = {
    "INT64": [{"min": 0}, {"max": 90_000}, {"pattern": "[0-9]{1,5}"}],
    "NUMERIC": [{"min": 0}, {"max": "9000.5"}, {"pattern": r"[0-9.,]+"}],
    "FLOAT64": [{"min": 0}],
    "DATE": [{"min": "2024-01-10"}],
    "DATETIME": [{"max": "2024-12-01 00:00:00"}],
    "STRING": [{"pattern": "[^x]*"}],
}


def integer(rng):
    return rng.randrange(-2000, 100_000)


def amount(rng):
    return rng.randrange(-20_000, 999_999) / 100


def measure(rng):
    return rng.random() * 10 ** rng.randrange(-3, 7)


def timestamp(rng):
    return datetime.fromisoformat("2024-01-01") + timedelta(seconds=rng.randrange(31_000_000))


def fine_timestamp(rng):
    return timestamp(rng) + timedelta(microseconds=rng.randrange(1_000_000))


def word(rng):
    return rng.choice(["placed", "shipped", "gift, wrapped", "Zürich", f"SKU-{rng.randrange(999)}"])


def formatted(layout, source=timestamp):
    return lambda rng: source(rng).strftime(layout)


def european(rng):
    return f"{amount(rng):,.2f}".translate(str.maketrans(",.", ".,"))


ODD_TEXTS = [" ", " padded ", 'say "hi"', "two\nlines", "NULL", "x", "007", "a\\b", "<&>", "😀"]
ODD_TEXTS += ['", "id": 1}', "a;b", "\t", "{[:", "_x000D_"]
_NUMBERS = ["n/a", " ", " 12 ", "007", "+5", "-0", "1e3", "(12)", "12-", "NULL", "1.", ".5", "NaN"]
_NUMBERS += ["1,234", "1.234", "12,5", "1.50", "1 234", "0.1234567891", "1,23,456", "\u22123"]
_NUMBERS += ["9223372036854775808", "12.34.56", "1,2345.6", "1.2345,6", "0,123", "--1", "1_000"]
_DATES = ["n/a", " ", "NULL", "2024-02-30", "2024-3-4", "20240304", "0001-01-01", "4 Mar 2024"]
_DATES += ["2024-03-04 10:00", "2024-03-04T00:00:00", "2024-03-04 24:00:00", " 2024-03-04 "]
_DATES += ["2024-03-31 02:30:00", "2024-03-04 10:00:60", "2024-03-04T10:00:00+05:30", "9999-12-31"]
_LOCAL_DATES = [*_DATES, "30.02.2024", "02/30/2024", "1/2/2024", "13/13/2024", "1.2.2024", "1/2/24"]
_LOCAL_DATES += ["12/31/2024 13:00:00 PM", "12/31/2024 00:10:00 AM", "12/31/2024 1:05 pm"]

PLAIN = Source(TEXT, word, ODD_TEXTS)
ISO_DATES = [
    Source(DATE, formatted("%Y-%m-%d"), _DATES),
    Source(DATETIME, formatted("%Y-%m-%d %H:%M:%S"), _DATES),
    Source(DATETIME, formatted("%Y-%m-%dT%H:%M:%S.%f", fine_timestamp), _DATES),
    Source(TIMESTAMP, formatted("%Y-%m-%dT%H:%M:%SZ"), _DATES),
    Source(TIMESTAMP, formatted("%Y-%m-%d %H:%M:%S-03:00"), _DATES),
    Source(("TIME", "STRING"), formatted("%H:%M:%S"), ["25:00:00", "1:05 pm", "10:30", "n/a"]),
]
_ANYWHERE = [
    PLAIN,
    Source(INTEGER, lambda rng: str(integer(rng)), _NUMBERS),
    Source(BOOL, lambda rng: rng.choice(["true", "false"]), ["TRUE", "yes", "0", "maybe", " f "]),
]
ISO_TEXTS = [
    *_ANYWHERE,
    *ISO_DATES,
    Source(DECIMAL, lambda rng: f"{amount(rng):.2f}", _NUMBERS),
    Source(FLOAT, lambda rng: repr(measure(rng)), [*_NUMBERS, "0.12345678901234567891", "inf"]),
]
EUROPEAN_TEXTS = [
    *_ANYWHERE,
    Source(DECIMAL, european, _NUMBERS),
    Source(DECIMAL, lambda rng: f"{amount(rng):.3f}".replace(".", ","), _NUMBERS),
    Source(INTEGER, lambda rng: f"{integer(rng):,}".replace(",", "."), _NUMBERS),
    Source(DATE, formatted("%d.%m.%Y"), _LOCAL_DATES),
    Source(DATETIME, formatted("%d.%m.%Y %H:%M:%S"), _LOCAL_DATES),
    Source(DATETIME, formatted("%d/%m/%Y %H:%M"), _LOCAL_DATES),
]
AMERICAN_TEXTS = [
    *_ANYWHERE,
    Source(DECIMAL, lambda rng: f"{amount(rng):,.2f}", _NUMBERS),
    Source(INTEGER, lambda rng: f"{integer(rng):,}", _NUMBERS),
    Source(DATE, formatted("%m/%d/%Y"), _LOCAL_DATES),
    Source(DATE, lambda rng: "{0.month}/{0.day}/{0.year}".format(timestamp(rng)), _LOCAL_DATES),
    Source(DATETIME, formatted("%m/%d/%Y %I:%M:%S %p"), _LOCAL_DATES),
]


def values_of(source, rng, rows):
    """None is an empty cell. The first and last rows are usual, or they would be margins."""
    odd_share, empty_share = rng.choice([0, 0, 0.01, 0.1]), rng.choice([0, 0, 0.02, 0.5])
    odd = rng.sample(source.odd, min(len(source.odd), rng.choice([1, 2, 30])))

    def value(row):
        if 0 < row < rows - 1 and rng.random() < empty_share:
            return None
        is_odd = odd and 0 < row < rows - 1 and rng.random() < odd_share
        return rng.choice(odd) if is_odd else source.usual(rng)

    return [value(row) for row in range(rows)]


def settings_for(sources, rng):
    """The arguments of `read`, for a first load, declared columns, or a table that exists."""
    types = {
        name: source.types[0] if rng.random() < 0.7 else rng.choice(source.types)
        for name, source in sources.items()
    }
    settings = {"max_rejected": "100%", "read": {}, "keys": rng.choice([[], ["id"]])}
    match rng.choice(["inferred", "declared", "declared", "table"]):
        case "declared":
            settings["columns"] = {name: _declared(kind, rng) for name, kind in types.items()}
        case "table":
            settings["table"] = types
    if rng.random() < 0.2:
        settings["read"]["null_values"] = rng.sample(["NULL", "n/a", "0", "#N/A", "true", "-1"], 2)
    if rng.random() < 0.2:
        settings["read"]["timezone"] = "Europe/Berlin"
    return settings


def _declared(kind, rng):
    rule = rng.choice(RULES.get(kind, [{}])) if rng.random() < 0.25 else {}
    return {"type": kind, "required": rng.random() < 0.1, **rule}
