"""Starts a `python` step's process with just the packages that its function has on GCP.

python -m headrace.local.python_environment [PACKAGE...] FOLDER
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from headrace.core.assets import cache_folder
from headrace.core.errors import UsageError
from headrace.core.ids import digest
from headrace.deploy.packages import requirements, uv

# Headrace may lie among all the packages of this environment, so its folder is left again.
_START = """
import site, sys
sys.path.append(sys.argv[1]); import headrace.runner; sys.path.pop()
site.addsitedir(sys.argv[2])
from headrace.runner.calling import main
sys.exit(main())
"""


def environment(packages: Sequence[str]) -> Path:
    """A folder of installed packages, made on first use."""
    pins = requirements(packages)
    folder = cache_folder() / "python" / digest(pins, sys.version, "" if packages else sys.prefix)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        try:
            _install(draft, pins, packages) if packages else _link(draft, pins)
            # Another process may have been quicker.
            with suppress(OSError):
                draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return folder


def _install(folder: Path, pins: str, packages: Sequence[str]) -> None:
    print(f"Installing {', '.join(packages)}.", flush=True)
    (listed := folder / "requirements.txt").write_text(pins)
    doing = f"install {', '.join(packages)}"
    uv(doing, "install", "--compile-bytecode", "--target", folder, "-r", listed)


def _link(folder: Path, pins: str) -> None:
    """Headrace's own environment has them all, so this needs no network."""
    for line in pins.splitlines():
        distribution = metadata.distribution(line.partition("==")[0])
        for file in distribution.files or ():
            if file.parts[0] != ".." and not (link := folder / file).is_symlink():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(str(distribution.locate_file(file)))


if __name__ == "__main__":
    try:
        installed = environment(sys.argv[1:-1])
    except UsageError as error:
        sys.exit(str(error))
    arguments = [str(Path(__file__).parents[2]), str(installed), sys.argv[-1]]
    os.execv(sys.executable, [sys.executable, "-I", "-S", "-B", "-u", "-c", _START, *arguments])
