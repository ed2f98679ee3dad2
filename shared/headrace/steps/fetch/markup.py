"""A reply in XML as nested values."""

from collections.abc import Collection
from typing import Any

from defusedxml.ElementTree import XMLParser

from headrace.core.errors import BadInput
from headrace.files.markup import local_name, value_of


def parse_xml(source: bytes | str, lists: Collection[str]) -> dict[str, Any]:
    parser = XMLParser()
    parser.parser.StartDoctypeDeclHandler = _refuse_declarations
    parser.feed(source)
    root = parser.close()
    return {local_name(root.tag): value_of(root, lists)}


def _refuse_declarations(name: str, system: object, public: object, has_declarations: bool) -> None:
    # Not only entities: an attribute's default can swell a small reply too.
    if has_declarations:
        raise BadInput("the reply's DOCTYPE declares things, such as entities. None is expanded.")
