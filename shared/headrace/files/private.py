"""Columns whose values must not be kept: dropping and hashing them, and not quoting their file.

A row that is split wrongly can put such a value into any column. So while a file with private
columns is read, no message and no rejected row holds any of its text.
"""

import hmac
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

HIDDEN = "(private)"
_is_hiding = ContextVar("is_hiding", default=False)


@contextmanager
def hiding(is_wanted: bool) -> Iterator[None]:
    token = _is_hiding.set(is_wanted)
    try:
        yield
    finally:
        _is_hiding.reset(token)


def is_hiding() -> bool:
    return _is_hiding.get()


def unless_private(text: str) -> str:
    """For a message that quotes a file."""
    return HIDDEN if is_hiding() else text


def keyed_hash(key: bytes, text: str) -> str:
    return hmac.digest(key, text.encode(), "sha256").hex()
