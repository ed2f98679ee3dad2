"""From the `alerts` block to the manifest. A worker has no YAML parser, and never imports this."""

from msgspec.structs import replace

from headrace.manifest.plan import Alerts, Manifest, Requirements
from headrace.manifest.templates import MACROS
from headrace.project.compiler import ProjectContext
from headrace.spec.alerts import AlertsSpec
from headrace.spec.document import Document
from headrace.spec.fields import Surroundings
from headrace.spec.secrets import secrets_in


def with_alerts(manifest: Manifest, project: ProjectContext, document: Document) -> Manifest:
    variables = project.spec.vars
    dates = dict.fromkeys(["ds", "ds_nodash", "ts"])
    types = {name: str(each.get("type")) for name, each in project.spec.connections.items()}
    around = Surroundings(project.root, {**dates, "macros": MACROS, "vars": variables}, types)
    spec = document.validate(AlertsSpec, (document.data or {})["alerts"], ("alerts",), around)
    if spec is None:
        return manifest
    used = {
        key: each for key, each in project.connections.items() if key in around.used_connections
    }
    for name, each in spec.expect.items():
        found = manifest.pipelines.get(each.pipeline or "")
        # One with errors is not in the manifest.
        has_file = any(project.root.glob(f"pipelines/{each.pipeline}.y*ml"))
        if each.pipeline and (not found.triggers.tables if found else not has_file):
            message = f'there is no pipeline "{each.pipeline}" with a `tables` trigger.'
            document.report(("alerts", "expect", name, "pipeline"), message)
    files = frozenset(each.file for each in spec.expect.values() if each.file)
    needs = Requirements(reads_objects=files)
    for connection in used.values():
        needs |= connection.requirements() | secrets_in(connection)
    connections = {name: connection.frozen() for name, connection in used.items()}
    alerts = Alerts(
        settings=spec.frozen(), connections=connections, vars=variables, requirements=needs
    )
    return replace(manifest, alerts=alerts)
