"""JSON that BigQuery will hold just as it was written."""

import json
import math
from contextlib import suppress
from decimal import Decimal
from typing import Any

from headrace.files.limits import MAX_NESTING
from headrace.files.private import unless_private
from headrace.files.rejects import shown
from headrace.files.values.formats import Unfit
from headrace.files.values.printing import printed_in_json

TOO_DEEP = f"is nested over {MAX_NESTING} levels deep."


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise Unfit(f"has the key {shown(key)} twice, and one value would be lost.")
            seen.add(key)
    return found


def _refuse(text: str) -> None:
    raise Unfit(
        f"holds the number {unless_private(text):.50}, which a JSON column cannot keep. "
        "Declare the column STRING to keep it."
    )


def _whole(text: str) -> None:
    if len(text) > 20 or not -(2**63) <= int(text) < 2**64:
        _fraction(text)


def _fraction(text: str) -> None:
    """JSON holds it as a FLOAT64, so it must be that float's own digits."""
    number = float(text)
    with suppress(ArithmeticError):
        value = Decimal(text)
        if math.isfinite(number) and (
            value == Decimal(repr(number)) or value == printed_in_json(number)
        ):
            return
    _refuse(text)


_CHECKER = json.JSONDecoder(
    object_pairs_hook=unique_keys, parse_int=_whole, parse_float=_fraction, parse_constant=_refuse
)


def checked(text: str) -> str:
    """PARSE_JSON would round a number, or fail the whole statement, so each value is tried here."""
    try:
        value = _CHECKER.decode(text)
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()
    except ValueError:
        raise Unfit("is not valid JSON.") from None
    except RecursionError:
        raise Unfit(TOO_DEEP) from None
    if is_too_deep(value, text):
        raise Unfit(TOO_DEEP)
    return text


def is_too_deep(value: Any, text: str) -> bool:
    if text.count("[") + text.count("{") <= MAX_NESTING:
        return False
    level = [value]
    for _ in range(MAX_NESTING):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for values in inner for each in values if isinstance(each, dict | list)]
    return bool(level)
