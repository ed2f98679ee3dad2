"""Object-name patterns: `*` and `{name}` stay inside one folder, `**` crosses folders."""

import functools
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from headrace.core.ids import digest

# In a user's bucket: where Headrace keeps files, which trigger nothing.
OWN_FOLDER = ".headrace"

_WILDCARD = re.compile(r"(\*\*/|\*\*|\*|\{[^{}]*\})")
_EXTENSION = re.compile(r"(\.[A-Za-z0-9]+)+$")
# Code points that Unicode reserves for a program's own use, so that no name has them.
_LITERAL = str.maketrans("*{}", "\ufdd0\ufdd1\ufdd2")
_SHOWN = {stand_in: character for character, stand_in in _LITERAL.items()}
_ARCHIVE_STAMP = re.compile(
    r"(.*\.[0-9]{8}T[0-9]{6}Z-[0-9a-f]{10})([0-9a-f]{6})(\.[^/]*)?", re.DOTALL
)
_EXPRESSIONS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}


@dataclass(frozen=True)
class Pattern:
    # What every matching name starts with.
    prefix: str
    names: tuple[str, ...]
    # Texts and wildcards in turn, up to the extension, which matches in either case.
    pieces: tuple[str, ...]
    extension: str
    _expression: re.Pattern[str]

    def match(self, name: str) -> dict[str, str] | None:
        found = self._expression.fullmatch(name)
        return found.groupdict() if found else None


@functools.lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> Pattern:
    """Raises ValueError for a pattern that cannot be meant."""
    if pattern.startswith("/"):
        raise ValueError('an object name does not start with "/". Leave it out')
    # Some programs save ORDERS.CSV, and nobody means `*.csv` to pass it over.
    found = _EXTENSION.search(pattern) if _WILDCARD.search(pattern) else None
    extension = found[0] if found else ""
    pieces = tuple(_WILDCARD.split(pattern.removesuffix(extension)))
    names: list[str] = []
    expression = ""
    for piece in pieces:
        if piece in _EXPRESSIONS:
            expression += _EXPRESSIONS[piece]
        elif _WILDCARD.fullmatch(piece):
            name = piece[1:-1]
            if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
                raise ValueError(f"{piece} must hold one name of letters, digits and _")
            expression += f"(?P={name})" if name in names else f"(?P<{name}>[^/]+)"
            names.append(name)
        elif "{" in piece or "}" in piece:
            raise ValueError("a brace is not closed. Name a part of the path as {name}")
        else:
            expression += re.escape(shown(piece))
    compiled = re.compile(f"{expression}(?i:{re.escape(extension)})", re.DOTALL)
    return Pattern(shown(pieces[0]), tuple(dict.fromkeys(names)), pieces, extension, compiled)


def literal(text: str) -> str:
    """The pattern that matches just this text."""
    return text.translate(_LITERAL)


def shown(pattern: str) -> str:
    return pattern.translate(_SHOWN)


def archive_name(bucket: str, name: str, uploaded: datetime, identity: str) -> str:
    """The name, with a stamp before its extension that no other upload's copy has.

    The stamp ends in a check of the copy's own place. So an event alone shows that it is an archive
    copy, and the same file put anywhere else is an ordinary upload.
    """
    found = _EXTENSION.search(name)
    extension = found[0] if found else ""
    stem = (
        f"{name.removesuffix(extension)}.{uploaded.astimezone(UTC):%Y%m%dT%H%M%S}Z-{identity:.10}"
    )
    return f"{stem}{digest(bucket, stem, length=6)}{extension}"


def is_archive_copy(bucket: str, name: str) -> bool:
    found = _ARCHIVE_STAMP.fullmatch(name)
    return found is not None and found[2] == digest(bucket, found[1], length=6)


def is_scaffolding(name: str) -> bool:
    """Whether an object is a folder placeholder or an upload's temporary, rather than a file."""
    *folders, base = name.split("/")
    return (
        not base
        or base.startswith((".", "~$"))
        or base.endswith(("_$folder$", ".gstmp", ".crdownload", ".filepart"))
        or base == "_SUCCESS"
        or "_temporary" in folders
        or folders[:1] == [OWN_FOLDER]
        or any(folder.startswith(".spark-staging") for folder in folders)
        or "gcloud/tmp/parallel_composite_uploads/" in name
        or "gsutil/tmp/parallel_composite_uploads/" in name
    )
