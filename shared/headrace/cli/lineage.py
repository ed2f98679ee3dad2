"""The command that shows where a table's data comes from, and where it goes."""

from typing import Annotated

import typer

from headrace.cli.output import say, show_json
from headrace.cli.runs import JsonOption
from headrace.cli.session import here


def lineage(
    table: Annotated[
        str | None, typer.Argument(help="As DATASET.TABLE. Without one, all of the project.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what feeds a table and what it feeds, or draw the whole project as Mermaid."""
    # Slow to import
    from headrace.lineage.drawing import mermaid, trees
    from headrace.lineage.graph import Graph
    from headrace.lineage.tables import lineage_of, outline_of

    graph = Graph(here().manifest())
    found = None if table is None else lineage_of(graph, table.replace("`", ""))
    if as_json:
        show_json(found or outline_of(graph))
    else:
        say("\n".join(trees(graph, found) if found else mermaid(graph)))
