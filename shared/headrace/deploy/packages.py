"""The exact versions that a `python` step runs with, the same on a laptop and in its bundle."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from headrace.core.assets import cache_folder
from headrace.core.errors import UsageError
from headrace.core.ids import digest
from headrace.deploy.pins import pinned

# What every function has: two libraries for its user, and what Headrace calls it with.
BASE = ("polars", "pyarrow", "functions-framework", "google-cloud-storage", "msgspec", "tzdata")


def requirements(packages: Sequence[str]) -> str:
    """Resolved once on a machine. Headrace's own versions stay where the packages allow."""
    own = pinned(BASE)
    if not packages:
        return own
    cached = cache_folder() / "python" / f"{digest(sorted(packages), own)}.txt"
    if not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
            wanted, pins = Path(folder, "wanted.in"), Path(folder, "pins.txt")
            wanted.write_text("\n".join([*BASE, *packages]))
            # uv keeps the versions that its output already has.
            pins.write_text(own)
            options = ("--universal", "--python-version=3.13", "--no-header", "--no-annotate")
            uv(f"resolve {', '.join(packages)}", "compile", *options, "-o", pins, wanted)
            pins.replace(cached)
    return cached.read_text()


def uv(doing: str, command: str, *arguments: str | Path) -> None:
    line = [sys.executable, "-m", "uv", "pip", command, "--quiet", "--python", sys.executable]
    done = subprocess.run([*line, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise UsageError(
            f"uv could not {doing}. Check the step's `packages`.\n{done.stderr.strip()}"
        )
