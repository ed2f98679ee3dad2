"""Files that sit at the top of the repository and inside the wheel."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def asset(name: str) -> Path:
    packaged = _PACKAGE / "_assets"
    return (packaged if packaged.is_dir() else _PACKAGE.parents[1]) / name


def cache_folder() -> Path:
    """For what takes long to make, and may be deleted at any time."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "headrace")
