"""One pool for each allocator. Otherwise every thread keeps the megabytes that it has freed."""

import ctypes
import os
import platform
import sys

_M_ARENA_MAX = -8


def configure() -> None:
    """It must be called before Polars is first imported."""
    if "narenas" not in (given := os.environ.get("_RJEM_MALLOC_CONF", "")):
        wanted = "narenas:1,muzzy_decay_ms:0,dirty_decay_ms:100"
        os.environ["_RJEM_MALLOC_CONF"] = f"{given},{wanted}".lstrip(",")
    # Elsewhere, `libc_ver` would search the whole executable.
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
