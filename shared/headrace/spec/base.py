"""What every model of a user's YAML is made of."""

import difflib
import re
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_DAYS = 36_500
_BYTES = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_BINARY_BYTES = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


def nearest(word: str, known: Collection[str], cutoff: float = 0.6) -> str | None:
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[close[0]] if close else None


def suggest(word: str, known: Collection[str]) -> str:
    """A sentence that leads from a wrong name to the right ones."""
    if close := nearest(word, known):
        return f'Did you mean "{close}"?'
    if not known:
        return "There are none here."
    names = sorted(known)
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."


class Mistake(ValueError):
    """Raised by a validator to point at a key below the value that it checks."""

    def __init__(self, message: str, *location: str | int) -> None:
        super().__init__(message)
        self.location = location


class Model(BaseModel):
    """Unknown keys are errors that name the nearest valid key."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="wrap")
    @classmethod
    def _explain(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return handler(cls._without_bare_keys(data))
        except ValidationError as error:
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            problems = _explained(error.errors(), keys)
            raise ValidationError.from_exception_data(cls.__name__, problems) from None

    @classmethod
    def _without_bare_keys(cls, data: Any) -> Any:
        """`read:` or `vars:` with nothing under it is YAML's null, and means that it is empty."""
        if not isinstance(data, dict):
            return {} if data is None else data
        fields = cls.model_fields
        return {
            key: value
            for key, value in data.items()
            if value is not None or key not in fields or fields[key].default not in ({}, [])
        }

    def changed_values(self, written: Any) -> Iterable[Mistake]:
        """Where it holds something other than what was written. Asked of a whole file's model."""
        return ()

    def frozen(self) -> dict[str, Any]:
        """As a plan holds it."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


def _explained(errors: list[ErrorDetails], keys: list[str]) -> list[InitErrorDetails]:
    unknown = [str(e["loc"][-1]) for e in errors if e["type"] == "extra_forbidden"]
    meant = {nearest(key, keys) for key in unknown}
    problems = []
    for error in errors:
        if error["type"] == "missing" and error["loc"][-1] in meant:
            continue
        location, message = describe(error, keys)
        explained = PydanticCustomError("explained", "{message}", {"message": message})
        problems.append(InitErrorDetails(type=explained, loc=location, input=error["input"]))
    return problems


def describe(error: ErrorDetails, keys: Collection[str] = ()) -> tuple[tuple[str | int, ...], str]:
    location, given = error["loc"], error["input"]
    match error["type"]:
        case "explained":
            return location, error["msg"]
        case "extra_forbidden":
            return location, f'unknown key "{location[-1]}". {suggest(str(location[-1]), keys)}'
        case "missing":
            return location[:-1], f'"{location[-1]}" is missing. Add it.'
        case "value_error":
            cause = error["ctx"]["error"]
            return (*location, *getattr(cause, "location", ())), str(cause)
        case "too_short" | "string_too_short" if not given:
            return location, "it cannot be empty."
        case _ if given is None:
            return location, "it has no value. Give it one, indented if it is on the next line."
        case "literal_error":
            choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
            return location, f"{given!r} is not allowed. {suggest(str(given), choices)}"
        case "model_type" if keys and not location:
            known = f"Its keys are: {', '.join(keys)}."
            return location, f"expected `key: value` lines, found {given!r:.60}. {known}"
        case "model_type" | "dict_type":
            return location, f"expected `key: value` lines, found {given!r:.60}."
        case "string_type" if isinstance(given, dict) and given.keys() & {"secret", "env"}:
            advice = "A command takes one under `secrets`, and a fetch under `auth`."
            return location, f"this setting is stored with each run, and takes no secret. {advice}"
        case "string_type" if isinstance(given, dict | int | float):
            return location, "expected text. Put quotes around the value."
    return location, f"{error['msg'].replace('Input should', 'it should')}, found {given!r:.60}."


def _seconds(value: object) -> object:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e9:
        return value
    part = r"(\d{1,8}(?:\.\d+)?) ?(ms|s|m|h|d) ?"
    if not isinstance(value, str) or not re.fullmatch(f"(?:{part})+", value):
        raise ValueError(f"{value!r} is not a duration. Write it like 30s, 5m, 1h30m or 2d.")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, value))
    if seconds > _LONGEST_DAYS * _SECONDS["d"]:
        raise ValueError(f"{value} is too long. The limit is {_LONGEST_DAYS}d.")
    return seconds


def _bytes(value: object) -> object:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(I)?)?B?", str(value).upper())
    if not found or not float(found[1]):
        raise ValueError(f"{value!r} is not a size. Write it like 500MB, 10GB or 1TiB.")
    return int(float(found[1]) * (_BINARY_BYTES if found[3] else _BYTES)[found[2] or ""])


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def short_for(key: str, model: type[Model]) -> BeforeValidator:
    """Lets a plain string stand for the model with just this key."""

    def expanded(value: object) -> object:
        return {key: value} if isinstance(value, str) else value

    return BeforeValidator(expanded, json_schema_input_type=str | model)


def _time_zone(name: str) -> str:
    if name != "UTC" and name not in (zones := available_timezones()):
        close = nearest(name, zones) or "Europe/Paris"
        raise ValueError(f'"{name}" is not a time zone. Use an IANA name, such as {close}.')
    return name


def named(expression: str, rule: str) -> AfterValidator:
    def check(name: str) -> str:
        if not re.fullmatch(expression, name):
            raise ValueError(f'"{name}" cannot be used: {rule}.')
        return name

    return AfterValidator(check)


Duration = Annotated[float, BeforeValidator(_seconds, json_schema_input_type=str | float)]
Size = Annotated[int, BeforeValidator(_bytes, json_schema_input_type=str | int)]
ONE_OR_MORE = BeforeValidator(_listed, json_schema_input_type=list[str] | str)
Names = Annotated[list[str], ONE_OR_MORE]
TimeZone = Annotated[str, AfterValidator(_time_zone)]
Identifier = Annotated[
    str, named(r"[A-Za-z][A-Za-z0-9_]{0,62}", "use up to 63 letters, digits and _, a letter first")
]
Slug = Annotated[
    str,
    named(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", "use up to 63 letters, digits, - and _"),
]
BUCKET = r"[a-z0-9][a-z0-9_-]{0,62}"
BucketName = Annotated[
    str,
    named(BUCKET, "a bucket's logical name has lower-case letters, digits, - and _, and no gs://"),
]
TopicName = Annotated[
    str,
    named(
        r"(?!goog)[A-Za-z][A-Za-z0-9_.-]{2,199}",
        "a topic's name has 3 to 200 letters, digits, -, _ and dots, a letter first",
    ),
]
