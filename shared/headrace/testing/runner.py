"""Playing each test once without faults, and then under each seed's."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from headrace.core.errors import HeadraceError
from headrace.core.logs import log
from headrace.engine.graph import all_items
from headrace.engine.retry import retry_run
from headrace.local.bigquery.process import embedded_bigquery
from headrace.local.tables import seed_tables
from headrace.local.workspace import Workspace
from headrace.project.folder import Project
from headrace.state.records import Status
from headrace.state.runs import Journal
from headrace.testing.cases import Case
from headrace.testing.expectations import Expectations, Failure, failed_run
from headrace.testing.given import make_table
from headrace.testing.sandbox import Sandbox
from headrace.testing.warehouse import INJECTED, SCRIPT_FAULT

_REPEATED_SCRIPT = (
    "A script failed after its statements had taken effect, as one can on BigQuery, and ran again. "
    "If that added rows twice, make it idempotent: use MERGE, or DELETE before the INSERT."
)


@dataclass(frozen=True)
class Result:
    case: Case
    seconds: float
    # Why it failed, for a person. Empty if it passed.
    report: list[str]
    # The seed under whose faults it failed.
    seed: int | None = None


class _Broken(Exception):
    """The test cannot go on."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def run_tests(project: Project, cases: Sequence[Case], seeds: int) -> Iterator[Result]:
    with (
        tempfile.TemporaryDirectory(prefix="headrace-test-", ignore_cleanup_errors=True) as folder,
        embedded_bigquery(Path(folder)) as bigquery,
        # What went wrong is in the report, and under faults the log is full of what went right.
        patch.object(log, "disabled", True),
    ):
        workspace, manifest = Workspace(project, Path(folder)), project.manifest()
        for case in cases:
            began, report, plays = time.monotonic(), list[str](), _Plays()
            for seed in range(seeds + 1):
                sandbox = Sandbox(workspace, bigquery, manifest, case, seed)
                with sandbox.open():
                    failures = plays.play(sandbox, has_faults=seed > 0)
                if failures:
                    report = [line for each in failures for line in _lines(case, each)]
                    report += _account_of_faults(sandbox, seed) if seed else ()
                    break
            yield Result(case, time.monotonic() - began, report, (report and seed) or None)


class _Plays:
    """Those of one test. The first has no faults, and shows which failures are the test's own."""

    def __init__(self) -> None:
        self._own_failures: set[tuple[str, str]] = set()

    def play(self, sandbox: Sandbox, *, has_faults: bool) -> list[Failure]:
        try:
            _set_up(sandbox)
            self._cause_events(sandbox, has_faults)
        except _Broken as broken:
            return [broken.failure]
        if missing := dict.fromkeys(sandbox.stand_ins.missing):
            return [Failure(("given", "steps"), [message]) for message in missing]
        if violations := sandbox.world.violations:
            return [Failure((), ["Headrace met an error that it did not expect.", violations[0]])]
        expectations, journals = Expectations(sandbox), sandbox.journals()
        if has_faults:
            # Counts of attempts differ now, and a mail may go twice.
            failed = [each for each in journals if self._has_failed_by_a_fault(each)]
            return [*map(failed_run, failed), *expectations.of_data()]
        self._own_failures = {step for each in journals for step in _failed_steps(each)}
        # The rest would only repeat that a run has failed.
        return [*expectations.of_runs()] or [*expectations.of_data(), *expectations.of_sent()]

    def _cause_events(self, sandbox: Sandbox, has_faults: bool) -> None:
        events, world = sandbox.case.spec.when, sandbox.world
        for number, event in enumerate(events):
            is_last = number == len(events) - 1
            with _blaming("when", number):
                if has_faults:
                    world.storm()
                sandbox.begin(event)
                sandbox.settle(is_last=is_last)
                world.calm()
                # As the person who gets the alert would.
                for journal in sandbox.journals() if has_faults else ():
                    if self._has_failed_by_a_fault(journal):
                        retry_run(sandbox.services, journal.run.id, journal.run.plan)
                        sandbox.settle(is_last=is_last)

    def _has_failed_by_a_fault(self, journal: Journal) -> bool:
        state = journal.state
        is_new = INJECTED in (state.error or "") or _failed_steps(journal) - self._own_failures
        return state.status is Status.FAILED and bool(is_new)


def _failed_steps(journal: Journal) -> set[tuple[str, str]]:
    failed = (step for step, _, item in all_items(journal) if item.status is Status.FAILED)
    return {(journal.plan.pipeline, step.name) for step in failed}


def _set_up(sandbox: Sandbox) -> None:
    given = sandbox.case.spec.given
    seed_tables(sandbox.workspace, sandbox.services)
    for name, rows in given.tables.items():
        with _blaming("given", "tables", name):
            make_table(sandbox, name, rows)
    for name, path in given.files.items():
        with _blaming("given", "files", name):
            sandbox.put(name, (sandbox.case.root / path).read_bytes())


@contextmanager
def _blaming(*location: str | int) -> Iterator[None]:
    try:
        yield
    except (HeadraceError, OSError) as error:
        raise _Broken(Failure(location, str(error).splitlines())) from None


def _lines(case: Case, failure: Failure) -> list[str]:
    first, *rest = failure.lines
    return [
        str(case.document.problem(failure.location, first, warn=False)),
        *(f"  {line}" for line in rest),
    ]


def _account_of_faults(sandbox: Sandbox, seed: int) -> list[str]:
    faults = sandbox.world.faults
    listed = ", ".join(f"{name} ({count})" for name, count in faults.items())
    return [
        f"It passes without faults. Seed {seed} injected: {listed or 'only another timing'}.",
        *([_REPEATED_SCRIPT] if faults[SCRIPT_FAULT] else []),
    ]
