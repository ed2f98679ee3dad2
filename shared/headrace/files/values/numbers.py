"""Numbers as people write them, and the types that hold them without rounding."""

import functools
import math
import re
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

from headrace.files.values.formats import IF_EXCESS, Comma, Unfit, ValueFormat
from headrace.ports.warehouse import Field

# Digits before and after the point. A BIGNUMERIC also holds some numbers with one more before it.
DIGITS = {"NUMERIC": (29, 9), "BIGNUMERIC": (38, 38)}
EMBEDDED_BIGNUMERIC_DIGITS = (20, 18)
_BIGNUMERIC_BOUND = Decimal(f"{2**255}e-38")
# Half away from zero, as BigQuery rounds.
ROUNDINGS = {"refuse": ROUND_DOWN, "truncate": ROUND_DOWN, "round": ROUND_HALF_UP}
SPACES = " \u00a0\u202f\u2009"
_MAX_LENGTH = 400
UNROUNDED = Context(prec=_MAX_LENGTH)
_ONE_GROUP = re.compile(r"[^0-9]?[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9]?")
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)


class Number(NamedTuple):
    value: Decimal
    has_point: bool = False
    has_exponent: bool = False
    is_padded: bool = False


def digits_of(field: Field) -> tuple[int, int]:
    """How many a decimal column takes before and after the point."""
    if field.precision is None:
        return DIGITS[field.type]
    return field.precision - (field.scale or 0), field.scale or 0


def readings(
    text: str, value_format: ValueFormat, *, strict: bool
) -> tuple[Number | None, Number | None]:
    """With a decimal point and with a decimal comma, or twice the one that is certain."""
    if value_format.decimal:
        number = _read(text, value_format.decimal, value_format.thousands, strict)
    elif value_format.comma:
        number, other = _read(text, ".", None, strict), _read(text, ",", None, strict)
        return number, other if number or value_format.comma is Comma.USUAL else None
    elif "," in text and _ONE_GROUP.fullmatch(text):
        number = None
    else:
        number = _read(text, ".", None, strict)
    return number, number


def native(text: str) -> Number | None:
    if len(text) > _MAX_LENGTH or len(text.lower().partition("e")[2]) > len("+308"):
        return None
    return Number(Decimal(text), "." in text, "e" in text.lower())


def advice(text: str) -> str:
    with_point, with_comma = _read(text, ".", None, False), _read(text, ",", None, False)
    if with_point and with_comma:
        return ' Set read.thousands: "," if that separates thousands, or else read.decimal: ",".'
    if with_comma:
        return ' If this file uses a decimal comma, set read.decimal: ",".'
    return ' If this file uses a decimal point, set read.decimal: ".".' if with_point else ""


@functools.cache
def _grammar(decimal: str, thousands: str | None, strict: bool) -> re.Pattern[str]:
    usual = f"{',' if decimal == '.' else '.'}'\u2019{SPACES}"
    marks = re.escape({None: usual, " ": SPACES, "'": "'\u2019"}.get(thousands, thousands or ""))
    # India groups in twos above the first thousand.
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if "," in marks else ""
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+{lakhs}"
    sign, plain, some = ("-", "0|[1-9][0-9]*", "+") if strict else ("-+", "[0-9]*", "*")
    return re.compile(
        rf"(?P<sign>[{sign}\u2212]?)(?:(?P<plain>{plain})|(?P<grouped>{grouped}))"
        rf"(?:{re.escape(decimal)}(?P<fraction>[0-9]{some}))?(?:[eE](?P<power>[+-]?[0-9]{{1,3}}))?"
    )


def _read(text: str, decimal: str, thousands: str | None, strict: bool) -> Number | None:
    if not strict:
        if _NOT_FINITE.fullmatch(text):
            return Number(Decimal(text))
        # Two ways in which ledgers write a negative amount.
        if text[0] == "(" and text[-1] == ")":
            text = f"-{text[1:-1]}"
        elif text[-1] == "-":
            text = f"-{text[:-1]}"
    found = len(text) <= _MAX_LENGTH and _grammar(decimal, thousands, strict).fullmatch(text)
    if not found:
        return None
    sign, plain, grouped, fraction, power = found.groups()
    if not (plain or grouped or fraction):
        return None
    if strict and fraction is None:
        # 12E3 may be a code, and 100,200,300 a list or an address.
        is_code = power is not None and power[0].isdigit()
        if is_code or (grouped and not thousands and not _ONE_GROUP.fullmatch(text)):
            return None
    whole = re.sub("[^0-9]", "", grouped) if grouped else plain
    minus = "" if sign in ("", "+") else "-"
    value = Decimal(f"{minus}{whole or 0}.{fraction or 0}e{power or 0}")
    is_padded = sign == "+" or (len(whole) > 1 and whole[0] == "0")
    return Number(value, fraction is not None, power is not None, is_padded)


def as_integer(value: Decimal) -> int:
    if not value.is_finite() or value != value.to_integral_value():
        raise Unfit("is not a whole number, as an INT64 must be.")
    if not -(2**63) <= value < 2**63:
        raise Unfit("is too large for an INT64. NUMERIC and STRING hold more digits.")
    return int(value)


def as_decimal(value: Decimal, kind: str, value_format: ValueFormat) -> Decimal:
    (before, after), excess = DIGITS[kind], value_format.excess_digits
    if not value.is_finite():
        raise Unfit(f"is not a valid {kind}.")
    if excess != "refuse" and value_format.scale is not None:
        after = value_format.scale
    scaled = value
    if not value or value.adjusted() <= before:
        scaled = value.quantize(Decimal(1).scaleb(-after), ROUNDINGS[excess], UNROUNDED)
    is_held = kind == "BIGNUMERIC" and _BIGNUMERIC_BOUND.copy_negate() <= scaled < _BIGNUMERIC_BOUND
    if scaled and scaled.adjusted() >= before and not is_held:
        raise Unfit(f"has over {before} digits before the point, too many for a {kind}.")
    if scaled != value and excess == "refuse":
        raise Unfit(
            f"has over {after} decimal places, so a {kind} would round it. "
            f"FLOAT64 or STRING can hold it. {IF_EXCESS}"
        )
    return scaled


def shortest(value: Decimal) -> str:
    """Without an exponent or a zero that says nothing, so that equal numbers are equal texts."""
    return f"{value.normalize(UNROUNDED):f}" if value else "0"


def as_float(value: Decimal) -> float:
    """The float, if printing it with as many digits gives the same number again."""
    result = float(value)
    if not value.is_finite() or Decimal(repr(result)) == value:
        return result
    digits = len(value.normalize(UNROUNDED).as_tuple().digits)
    if not math.isfinite(result) or Decimal(f"{result:.{digits - 1}e}") != value:
        raise Unfit("would be rounded by a FLOAT64. NUMERIC, BIGNUMERIC or STRING may hold it.")
    return result
