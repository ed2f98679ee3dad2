"""The command that shows what a change will do."""

from typing import Annotated

import typer

from headrace.cli.output import say, show_json
from headrace.cli.runs import JsonOption
from headrace.cli.session import here
from headrace.core.errors import UsageError


def diff(
    ref: Annotated[str, typer.Argument(metavar="REF", help="A git branch, tag or commit.")],
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Compare the project with a git revision, and show what each change affects."""
    # Slow to import
    from headrace.changes.project import compare
    from headrace.changes.report import as_markdown, as_text

    if markdown and as_json:
        raise UsageError("Give --markdown or --json, not both.")
    comparison = compare(here(), ref)
    if as_json:
        show_json(comparison)
    else:
        lines = as_markdown(comparison) if markdown else as_text(comparison)
        say("\n".join(lines).expandtabs(4))
