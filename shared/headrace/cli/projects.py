"""The commands that make and check projects."""

import json
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from headrace.cli.output import progress, say
from headrace.cli.query import show_result
from headrace.cli.session import running
from headrace.cli.starting import put
from headrace.core.assets import asset
from headrace.core.errors import UsageError
from headrace.project.folder import Project, schemas

_SAMPLE = "examples/shop"
_IGNORED = """\
.headrace/
/build/
/build-*/
/compiled/
/rejects/
*.tfstate
*.tfstate.*
"""
_CI_FILE = ".github/workflows/headrace.yaml"
_CI = """\
name: headrace
on: pull_request
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - uses: actions/setup-python@v5
        with: {python-version: "3.13"}
      # Set this variable of the repository to where Headrace is, such as git+https://HOST/PATH@TAG.
      - run: pip install "headrace[analyzer] @ ${HEADRACE_SOURCE:?}"
        env:
          HEADRACE_SOURCE: ${{ vars.HEADRACE_SOURCE }}
      - run: headrace validate --strict
      - run: headrace test --faults 2
      - run: headrace diff "origin/$GITHUB_BASE_REF" --markdown >> "$GITHUB_STEP_SUMMARY"
"""


def _copy_sample(folder: Path, more: Mapping[str, str] = {}) -> None:
    sample = asset(_SAMPLE)
    files = [
        path.relative_to(sample)
        for path in sorted(sample.rglob("*"))
        if path.is_file() and ".headrace" not in path.relative_to(sample).parts
    ]
    files.remove(Path("README.md"))
    if taken := [folder / name for name in (*files, *map(Path, more)) if (folder / name).exists()]:
        raise UsageError(f"{taken[0]} exists. Choose a new folder.")
    try:
        for name in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(sample / name, folder / name)
        for path, text in more.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
    except OSError as error:
        raise UsageError(f"{folder} cannot be written: {error.strerror}.") from None


def demo() -> None:
    """Run a sample project in a scratch folder, and show the tables that it made."""
    with tempfile.TemporaryDirectory(prefix="headrace-demo-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        _copy_sample(folder)
        with running(Project(folder)) as session:
            for path in sorted(folder.glob("data/*.csv")):
                session.finish(put(session, "landing", {f"orders/{path.name}": path}))
            for table, order in (("raw.orders", "id"), ("reporting.daily_sales", "order_date")):
                hidden = " EXCEPT (_uploaded_at, _run_id)" if table == "raw.orders" else ""
                say(f"\n{table}")
                show_result(session.app, f"SELECT *{hidden} FROM {table} ORDER BY {order}")
    progress("\nTo start a project of your own from this one: headrace init DIR")


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Start a project, with sample pipelines, files to try them on, tests and a CI file."""
    _copy_sample(folder, {_CI_FILE: _CI})
    # A repository that was made first may have one.
    with (folder / ".gitignore").open("a") as ignored:
        ignored.write("\n" * bool(ignored.tell()) + _IGNORED)
    name = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower())[:63].strip("-") or "project"
    settings = folder / "headrace.yaml"
    settings.write_text(settings.read_text().replace("name: shop", f'name: "{name}"', 1))
    say(f"Started a project in {folder}. In that folder, try:")
    say("  headrace test")
    say("  headrace upload data landing/orders/")
    say('  headrace query "SELECT * FROM reporting.daily_sales"')


def schema(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")] = Path("schema"),
) -> None:
    """Write JSON Schemas of headrace.yaml, of a pipeline and of a test, for an editor."""
    for name, content in schemas().items():
        try:
            out.mkdir(parents=True, exist_ok=True)
            (out / name).write_text(json.dumps(content, indent=2) + "\n")
        except OSError as error:
            raise UsageError(f"{out} cannot be written: {error.strerror}.") from None
        say(str(out / name))
