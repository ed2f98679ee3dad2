"""Where an environment's renames leave it sharing what it was meant to have for itself."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from headrace.analysis.queries import sql_of
from headrace.deploy.needs import needs_of
from headrace.manifest.plan import Location, Manifest, find_all
from headrace.manifest.renames import ANY, renamed, renamed_dataset
from headrace.project.folder import PROJECT_FILE, Project
from headrace.project.sql_renaming import builds_statements
from headrace.spec.base import suggest
from headrace.spec.document import Document, Problem

# The keys below the environment, the message, and whether it only warns.
type _Finding = tuple[Location, str, bool]

# The settings whose text goes to a program, by kind of step.
_PASSED_ON = {"command": ("run", "env"), "dataproc": ("args", "batch"), "composer": ("conf",)}


def renaming_problems(project: Project, manifest: Manifest) -> list[Problem]:
    """`manifest` is the project's own, which has the real names."""
    renames = manifest.renames
    if not (renames.datasets or renames.topics or renames.buckets or renames.secrets):
        return []
    as_written = project.read(renaming=False).manifest
    needs = needs_of(as_written)
    datasets, topics = needs.datasets | needs.read_datasets, needs.listens_to | needs.publishes_to
    # Another project's dataset of the same name may be this project's, named in full.
    lookalikes = {name for name in datasets if name.rpartition(".")[2] in needs.datasets}
    findings = [
        *_findings("datasets", renames.datasets, datasets, own=needs.datasets | lookalikes),
        *_findings("topics", renames.topics, topics, own=topics),
        *_findings("buckets", renames.buckets, needs.buckets.keys()),
        *_findings("secrets", renames.secrets, needs.secrets | needs.environment),
        *_out_of_reach(as_written, renames.datasets, datasets),
    ]
    settings, at = Document(project.root, PROJECT_FILE), ("environments", str(project.environment))
    return [settings.problem((*at, *keys), text, warn=warns) for keys, text, warns in findings]


def _findings(
    kind: str, names: Mapping[str, str], used: Collection[str], own: Collection[str] = ()
) -> Iterator[_Finding]:
    rename = renamed_dataset if kind == "datasets" else renamed
    for name in sorted(names.keys() - {ANY, *used}):
        yield (kind, name), f'no pipeline is seen to use "{name}". {suggest(name, used)}', True
    for name in sorted(own) if names else ():
        if name not in names and rename(name, names) == name:
            advice = f'List it, as "{name}: {name}" if it is meant to be shared.'
            yield (kind,), f'"{name}" keeps its name, as in other environments. {advice}', True
    sharing = defaultdict(list)
    for name in sorted(used):
        sharing[rename(name, names)].append(name)
    # Two names for one secret do no harm.
    for real, given in sharing.items() if kind != "secrets" else ():
        if len(given) > 1:
            listed = next((name for name in reversed(given) if name in names), ANY)
            message = f"{' and '.join(given)} would both be {real}. Give each a name of its own."
            yield (kind, listed), message, False


def _out_of_reach(
    manifest: Manifest, datasets: Mapping[str, str], used: Collection[str]
) -> Iterator[_Finding]:
    changed = sorted(name for name in used if renamed_dataset(name, datasets) != name)
    if not changed:
        return
    advice = "which is not renamed. Take the dataset from a variable that the environment sets."
    for query in sql_of(manifest):
        if builds_statements(query.template) and _mentioned(changed, query.template, r"[.'\"]"):
            where = f"step {query.step.name} of {query.pipeline.name}"
            yield ("datasets",), f"{where} makes SQL from text, {advice}", True
    for pipeline in manifest.pipelines.values():
        for step in pipeline.plan.steps:
            passed = [step.settings.get(key) for key in _PASSED_ON.get(step.kind, ())]
            text = " ".join(text for _, text in find_all(str, passed))
            if name := _mentioned(changed, text, r"\.\w"):
                where = f"step {step.name} of {pipeline.name}"
                yield ("datasets",), f"{where} passes on a table of {name} as text, {advice}", True


def _mentioned(names: list[str], text: str, ending: str) -> str | None:
    return next((n for n in names if re.search(rf"(?<![\w./-]){re.escape(n)}{ending}", text)), None)
