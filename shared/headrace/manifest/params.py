"""A run's parameters, from whatever a command line or a request held."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import msgspec

from headrace.core.errors import UsageError
from headrace.manifest.plan import Param, ParamType, find_all

_EXPECTED = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "date": "a date such as 2026-03-01",
    "timestamp": "a time with its offset, such as 2026-03-01T06:00:00Z",
    "json": "any JSON value",
}
_BEYOND_MICROSECONDS = r"[.,][0-9]{6}0*[1-9]"


class LosesDigits(ValueError):
    def __init__(self, message: str, nearest: float | str) -> None:
        super().__init__(message)
        self.nearest = nearest


@dataclass(frozen=True)
class WideNumber:
    """A number in JSON that no float holds. It fits no parameter, but may be in another field."""

    text: str

    def __repr__(self) -> str:
        return self.text


def json_number(text: str) -> float | WideNumber:
    """A JSON decoder's `float_hook`, without which it rounds before `coerce` can look."""
    return float(text) if fits_float(text) else WideNumber(text)


def fits_float(text: str) -> bool:
    """Whether the nearest float, printed with as many digits, is the same number again."""
    nearest = float(text)
    try:
        number = Decimal(text)
    except ArithmeticError:  # an exponent beyond all bounds
        return False
    places = max(len(bytes(number.as_tuple().digits).rstrip(b"\0")) - 1, 0)
    printed = (repr(nearest), f"{nearest:.{places}e}")
    return math.isfinite(nearest) and number in map(Decimal, printed)


def coerce(kind: ParamType, value: object) -> Any:
    """The value as JSON holds that type. Text is read; nothing else is converted."""
    try:
        match kind, value:
            case ("string", str()) | ("boolean", bool()):
                return value
            case "json", _:
                for _, wide in find_all(WideNumber, value):
                    advice = "Round it to 15 digits, or send it as text."
                    raise LosesDigits(f"{wide.text:.80} would lose digits. {advice}", wide.text)
                return value
            case "boolean", str(text) if text.lower() in ("true", "false"):
                return text.lower() == "true"
            case "integer", int() | str() if re.fullmatch(r"-?[0-9]+", str(value)):
                if -(2**63) <= int(str(value)) < 2**63:
                    return int(str(value))
            case "number", int() | float() | str() | WideNumber():
                if math.isfinite(float(str(value))):
                    return _number(str(value))
            case "date", str(text) if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
                return date.fromisoformat(text).isoformat()
            case "timestamp", str(text) if datetime.fromisoformat(text).tzinfo:
                return _timestamp(text)
    except LosesDigits:
        raise
    except (ValueError, OverflowError, RecursionError):
        pass
    advice = " Put quotes around it." if kind == "string" else ""
    if isinstance(value, dict | list):
        advice = " A parameter holds one value. Give each its own, or use the type json."
    raise ValueError(f"{value!r:.80} is not {_EXPECTED[kind]}.{advice}")


def _number(text: str) -> float:
    if not fits_float(text):
        advice = "Round it to 15 digits, or make the parameter an integer or a string."
        raise LosesDigits(f"{text:.80} would lose digits as a number. {advice}", float(text))
    return float(text)


def _timestamp(text: str) -> str:
    timestamp = datetime.fromisoformat(text)
    timestamp.astimezone(UTC)  # overflows outside BigQuery's years
    if re.search(_BEYOND_MICROSECONDS, text):
        advice = "Round it to microseconds, or make the parameter a string."
        message = f"{text:.80} would lose digits as a timestamp. {advice}"
        raise LosesDigits(message, timestamp.isoformat())
    return timestamp.isoformat()


def resolve(declared: Mapping[str, Param], given: Mapping[str, object]) -> dict[str, Any]:
    """Every declared parameter with its value, or an error that names all that is wrong."""
    known = ", ".join(declared) or "none"
    problems = [
        f"Unknown parameter {name!r:.80}. The pipeline takes: {known}."
        for name in given
        if name not in declared
    ]
    values = {}
    for name, param in declared.items():
        value = param.default if given.get(name) is None else given[name]
        if value is None and param.required:
            problems.append(f"Parameter {name} is required: {_EXPECTED[param.type]}.")
        try:
            values[name] = None if value is None else coerce(param.type, value)
        except ValueError as error:
            problems.append(f"Parameter {name}: {error}")
    if problems:
        raise UsageError(" ".join(problems))
    return values


def of_texts(declared: Mapping[str, Param], given: Mapping[str, str]) -> dict[str, object]:
    """From a command line or a form, where JSON is text as well."""
    values, decoder = dict[str, object](given), msgspec.json.Decoder(float_hook=json_number)
    for name in (n for n, param in declared.items() if param.type == "json" and n in given):
        try:
            values[name] = decoder.decode(given[name])
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise UsageError(f"Parameter {name} must be JSON: {error}.") from None
    return values


def of_message(declared: Mapping[str, Param], body: bytes) -> dict[str, Any]:
    decoder = msgspec.json.Decoder(dict[str, Any], float_hook=json_number)
    try:
        given = decoder.decode(body) if body and declared else {}
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise UsageError(f"Its body must be a JSON object of parameters: {error}.") from None
    if "body" in declared and declared["body"].type == "json" and body:
        given = {"body": given} | given
    for name, param in declared.items():
        if param.required and given.get(name) is None and (path := _nested(given, name)):
            raise UsageError(
                f"Parameter {name} is required, and the body has it only as {path:.200}. Only a "
                "body's top-level fields become parameters, so have the publisher send it there."
            )
    # A topic has other readers, so its messages may say more than a pipeline asks.
    return resolve(declared, {name: given[name] for name in declared if name in given})


def _nested(body: dict[str, Any], name: str) -> str | None:
    """The path of a field below the top that is meant: order.id, for `id` or for `order_id`."""
    paths = (list(map(str, at)) for at, _ in find_all(object, body) if len(at) > 1)
    with suppress(RecursionError):
        return next((".".join(p) for p in paths if name in (p[-1], "_".join(p[-2:]))), None)
    return None
