"""A pipeline as the text that a careful person would have written."""

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

_SHORT_LIST = 60


def given(**settings: Any) -> dict[str, Any]:
    """Those that are not empty."""
    return {key: value for key, value in settings.items() if value}


def as_yaml(pipeline: dict[str, Any]) -> str:
    """With an empty line between the top keys, and between the steps."""
    steps = [_dumped({"steps": {name: step}}) for name, step in pipeline["steps"].items()]
    blocks = [_dumped({key: value}) for key, value in pipeline.items() if key != "steps"]
    return "\n".join([*blocks, steps[0], *(step.partition("\n")[2] for step in steps[1:])])


def _dumped(data: dict[str, Any]) -> str:
    writer, text = YAML(), io.StringIO()
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.width = 10_000
    writer.dump(_styled(data), text)
    return text.getvalue()


def _styled(value: Any) -> Any:
    match value:
        case dict():
            return {key: _styled(inner) for key, inner in value.items()}
        case list():
            items = CommentedSeq(map(_styled, value))
            if all(isinstance(each, str) for each in value) and len(str(value)) < _SHORT_LIST:
                items.fa.set_flow_style()
            return items
        case str() if "\n" in value and value.replace("\n", "").replace("\t", "").isprintable():
            return LiteralScalarString(value.removesuffix("\n") + "\n")
        case str() if not value.isprintable() or any(mark in value for mark in "*{"):
            return DoubleQuotedScalarString(value)
    return value
