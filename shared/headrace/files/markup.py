"""An XML element as nested values, every one of them text. Files and replies are read alike."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any
from xml.etree.ElementTree import Element

_NIL = re.compile(r"(\{http://www\.w3\.org/2001/XMLSchema-instance\}|[\w.-]+:)nil")


def value_of(element: Element, lists: Collection[str]) -> Any:
    attributes = list(element.items())
    if attributes:
        if any(text in ("true", "1") and _NIL.fullmatch(name) for name, text in attributes):
            return None
        attributes = [each for each in attributes if each[0].partition(":")[0] != "xmlns"]
    if not len(element) and not attributes:
        return element.text
    children = defaultdict(list)
    for child in element:
        children[local_name(child.tag)].append(value_of(child, lists))
    value = {
        name: each if len(each) > 1 or name in lists else each[0] for name, each in children.items()
    }
    extras = [(local_name(name), text) for name, text in attributes]
    if any(text and text.strip() for text in (element.text, *(child.tail for child in element))):
        extras.append(("text", "".join(element.itertext())))
    for name, text in extras:
        while name in value:
            name = f"@{name}"
        value[name] = text
    return value


@functools.lru_cache(maxsize=16_384)
def local_name(tag: str) -> str:
    """Without its namespace, whether the parser has resolved that or has left its prefix."""
    return tag.rpartition("}")[2].rpartition(":")[2]
