"""The sign or word that stands beside an amount, as in $5, 12% and 3 kg."""

import functools
import re
from collections.abc import Sequence

from headrace.files.private import unless_private

_MAX_LENGTH = 400
_SIGN = r"[-+(\u2212]?"
_NUMBER = r"[-+(\u2212]?[.,]?[0-9](?:[0-9.,'\u2019\s]*[0-9])?[-)]?"
# These only decide whether a note suggests a unit, so that no code such as A12 is taken for one.
_CURRENCY = (
    r"[A-Z]{0,2}[$¢£¥฿\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CNY|INR|IDR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|"
    r"CZK|HUF|BRL|MXN|ZAR|SGD|HKD|KRW|TRY|AED|Rp\.?|Rs\.?|kr\.?|Fr\.|zł|Kč|円|元"
)
_MEASURE = (
    r"[%‰]|°[CF]?|[mk]?g|KG|t|lbs?|oz|[mck]?m[²³]?|mi|ft|in|[mc]?[lL]|gal|[kMG]?Wh?|[kKMGT]B|ms|"
    r"min|h|pcs|km/h|mph"
)
_AMOUNT = re.compile(
    rf"{_SIGN}\s?(?P<before>{_CURRENCY}|%)\s*{_NUMBER}|{_NUMBER}\s*(?P<after>{_CURRENCY}|{_MEASURE})[-)]?"
)
_BARE = re.compile(_NUMBER)


def without(text: str, unit: str | None) -> str:
    """The number with its sign, if the unit stands on one side of it. Otherwise the text."""
    found = unit and len(text) <= _MAX_LENGTH and _beside(unit).fullmatch(text)
    return "".join(found.groups("")) if found else text


@functools.cache
def _beside(unit: str) -> re.Pattern[str]:
    # The point of Rs.500 belongs to the abbreviation.
    before = re.escape(unit) + (r"(?![.,])" if unit[-1].isalpha() else "")
    return re.compile(rf"({_SIGN})\s*{before}\s*(\S.*)|(.*\S)\s*{re.escape(unit)}\s*([-)]?)")


def common(texts: Sequence[str]) -> str | None:
    """The one unit among these texts, if most of them are amounts with it or without any."""
    texts = [text.strip() for text in texts]
    units = [unit for text in texts if (unit := _unit_of(text))]
    amounts = len(units) + sum(bool(_BARE.fullmatch(text)) for text in texts)
    return units[0] if len(set(units)) == 1 and amounts * 2 > len(texts) else None


def advice(text: str, declared: str | None) -> str:
    if not (unit := _unit_of(text)):
        return ""
    if declared:
        return f" The column's `unit` is {declared}."
    unit = unless_private(unit)
    return f' If {unit} is the unit of all its values, set the column\'s `unit` to "{unit}".'


def _unit_of(text: str) -> str | None:
    found = len(text) <= _MAX_LENGTH and _AMOUNT.fullmatch(text)
    return (found["before"] or found["after"]) if found else None
