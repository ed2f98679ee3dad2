"""The command that shows a pipeline with its templates filled in."""

from typing import Annotated

import typer

from headrace.cli.output import show_json
from headrace.cli.runs import JsonOption
from headrace.cli.session import deployable, here
from headrace.cli.starting import ParamOption, VarOption, pairs, parse_date, variables
from headrace.core.logs import printable
from headrace.deploy.remote import DeployedProject
from headrace.manifest.params import of_texts
from headrace.triggers.manual import check_variables


@deployable
def render(
    pipeline: str,
    step: Annotated[str | None, typer.Option(help="Show this step alone.")] = None,
    day: Annotated[str | None, typer.Option("--date", help="What `ds` is: YYYY-MM-DD.")] = None,
    param: ParamOption = None,
    var: VarOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a pipeline's resolved settings and its final SQL. Nothing is run."""
    from headrace.analysis.rendering import rendered, scope_for  # slow to import
    from headrace.console.builder.tidy import as_yaml

    project = here()
    chosen = project.manifest().pipeline(pipeline)
    overrides = variables(chosen.plan, var)
    check_variables(chosen.plan, overrides)
    scope = scope_for(
        chosen.plan,
        day=parse_date("--date", day) if day else None,
        params=of_texts(chosen.plan.params, pairs("--param", param)),
        variables=overrides,
        bucket=project.applied.settings.bucket if isinstance(project, DeployedProject) else str,
    )
    shown = rendered(project.manifest(), chosen, scope, step)
    if as_json:
        show_json(shown)
    else:
        print(printable(as_yaml(shown)), end="")
