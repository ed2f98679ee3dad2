"""A project's folder as it was at a git revision."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from headrace.core.errors import UsageError

_GIT = ("git", "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")


@contextmanager
def checked_out(root: Path, revision: str) -> Iterator[Path]:
    """A copy in a temporary folder. It is empty if the revision has no such folder."""
    place = _git(root, "rev-parse", "--absolute-git-dir", "--show-prefix")
    if place.returncode:
        raise UsageError(f"diff needs a git repository, and git says: {place.stderr.strip()}")
    repository, prefix, *_ = place.stdout.split("\n")
    found = _git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if found.returncode or not found.stdout[:1].isalnum():
        raise UsageError(
            f'git knows no revision "{revision}". Name a branch, a tag or a commit. '
            "A shallow clone, as in CI, has to fetch it first."
        )
    tree = f"{found.stdout.strip()}:{prefix}"
    with tempfile.TemporaryDirectory(prefix="headrace-diff-") as name:
        copy = Path(name, "project").resolve()
        copy.mkdir()
        # An index of its own leaves the user's alone. `git archive` would obey export-ignore.
        apart = {
            "GIT_DIR": repository,
            "GIT_WORK_TREE": str(copy),
            "GIT_INDEX_FILE": str(Path(name, "index")),
        }
        if _git(root, "cat-file", "-t", tree).stdout.strip() == "tree":
            for command in (("read-tree", tree), ("checkout-index", "--all")):
                if (result := _git(copy, *command, **apart)).returncode:
                    raise UsageError(f"git cannot read {revision}: {result.stderr.strip()}")
        yield copy


def _git(folder: Path, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            [*_GIT, *arguments],
            cwd=folder,
            env=os.environ | variables,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            check=False,
        )
    except FileNotFoundError:
        raise UsageError("diff needs git, which is not on the PATH. Install it.") from None
