"""The mistakes in a project's SQL, as `validate` reports them."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from headrace.analysis.analyzer import Analyzer
from headrace.analysis.dialect import scalar
from headrace.analysis.parameters import bind_sample
from headrace.analysis.positions import template_offset, yaml_line
from headrace.analysis.queries import StepQuery, sample_scope, sql_of
from headrace.analysis.scripts import MORE_COLUMNS, Analysis, Finding, analyse
from headrace.analysis.tables import Definition, combined, declared_by, table_name
from headrace.core.errors import BadInput
from headrace.manifest.plan import Manifest
from headrace.project.sql_names import names_written
from headrace.spec.document import Document, Problem
from headrace.steps.sql import Sql, check_names
from headrace.tables.schema import missing_columns, unfit_columns


def sql_problems(analyzer: Analyzer, root: Path, manifest: Manifest) -> list[Problem]:
    queries = sql_of(manifest)
    declared = [each for pipeline in manifest.pipelines.values() for each in declared_by(pipeline)]
    # The first round knows no table, and learns which steps write each. Every further round
    # knows the results of the queries whose inputs the one before it knew.
    known: list[Definition] = []
    for _ in range(len(queries) + 2):
        analyses = [(query, _analyse(analyzer, query, known)) for query in queries]
        learnt = [*declared, *(each for pair in analyses for each in _definitions(*pair))]
        if learnt == known:
            break
        known = learnt
    problems = {
        _problem(root, query, finding)
        for query, analysis in analyses
        for finding in analysis.findings
        if finding.is_certain
    }
    for query, analysis in analyses:
        for setting, message, is_warning in _refused_writes(query.settings, analysis):
            document = Document(root, query.pipeline.path)
            document.report((*query.location, setting), message, warn=is_warning)
            problems.add(document.problems[-1])
    return sorted(problems)


def _refused_writes(step: object, analysis: Analysis) -> Iterator[tuple[str, str, bool]]:
    """Each setting for which a run would not write `table`, why, and whether that only warns."""
    if not (isinstance(step, Sql) and step.table and analysis.is_parsed):
        return
    if not analysis.is_select:
        yield "table", "the SQL must be a single SELECT. To run a script, leave this out.", True
        return
    fields = analysis.fields
    yield from ((*each, False) for each in unfit_columns(step, fields))
    if fields and all(field.name != MORE_COLUMNS for field in fields):
        try:
            check_names(fields)
            yield from ((*each, True) for each in missing_columns(step, fields))
        except BadInput as error:
            yield "file" if step.file else "query", str(error), True


def _analyse(analyzer: Analyzer, query: StepQuery, known: Sequence[Definition]) -> Analysis:
    with contextlib.suppress(BadInput):
        sql, parameters = bind_sample(query)
        return analyse(analyzer, sql, functools.partial(combined, definitions=known), parameters)
    return Analysis(is_parsed=False)


def _definitions(query: StepQuery, analysis: Analysis) -> list[Definition]:
    step = query.settings
    if not isinstance(step, Sql):
        return analysis.definitions
    if step.table:
        columns = analysis.result if analysis.is_select else None
        if columns and step.mode == "history":
            columns = columns | {MORE_COLUMNS: scalar("STRING")}
        return [(table_name(step.table, query.pipeline), columns)]
    if analysis.is_parsed:
        return analysis.definitions
    return [(name, None) for name in sorted(set(names_written(query.template)))]


def _problem(root: Path, query: StepQuery, finding: Finding) -> Problem:
    template, file, path = query.template, query.settings.file, query.pipeline.path
    offset = template_offset(template, sample_scope(query.pipeline), finding.offset)
    # An error at the end is on the last line that has anything on it.
    offset = min(offset, len(template.rstrip()))
    location = (*query.location, "file" if file else "query")
    document = (root / path).read_text(encoding="utf-8-sig")
    line = yaml_line(document, location, None if file else offset)
    within = f"{file} line {template.count('\n', 0, offset) + 1}: " if file else ""
    message = f"{'.'.join(map(str, location))}: {within}{_one_line(finding.message)}"
    return Problem(path, line, message, is_warning=True, location=location)


def _one_line(message: str) -> str:
    """Without the list of all the signatures that a function has."""
    first, *rest = message.strip().splitlines()
    types = [line.strip() for line in rest if line.strip().startswith("Argument types:")]
    sentence = ". ".join([first.partition(". Supported signature")[0], *types[:1]])
    return sentence if sentence.endswith((".", "?")) else f"{sentence}."
