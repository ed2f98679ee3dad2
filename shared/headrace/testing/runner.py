"""Playing each test once without faults, and then under each seed's."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

from headrace.core.errors import HeadraceError
from headrace.core.logs import log
from headrace.engine.graph import all_items
from headrace.engine.retry import retry_run
from headrace.local.bigquery.process import embedded_bigquery
from headrace.local.tables import seed_tables
from headrace.local.workspace import Workspace
from headrace.manifest.plan import Manifest
from headrace.project.folder import Project
from headrace.state.records import Status
from headrace.state.runs import Journal
from headrace.testing.cases import Case, read_cases
from headrace.testing.expectations import Expectations, Failure, failed_run
from headrace.testing.given import make_table
from headrace.testing.sandbox import Sandbox
from headrace.testing.warehouse import INJECTED, SCRIPT_FAULT

_REPEATED_SCRIPT = (
    "A script failed after its statements had taken effect, as one can on BigQuery, and ran again. "
    "If that added rows twice, make it idempotent: use MERGE, or DELETE before the INSERT."
)
# Starting a process and its BigQuery takes as long as two small tests.
_WORTH_A_PROCESS, _MOST_PROCESSES = 4, 8

type _Place = tuple[Path, str | None, Path]
# The fields of a Result after its case.
type _Verdict = tuple[float, list[str], int | None]
type _Tester = Callable[[Case, int], _Verdict]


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
    """In their order. Each process that shares the work has a BigQuery of its own."""
    processes = min(os.process_cpu_count() or 1, len(cases) // _WORTH_A_PROCESS, _MOST_PROCESSES)
    with tempfile.TemporaryDirectory(prefix="headrace-test-", ignore_cleanup_errors=True) as folder:
        place = project.root, project.environment, Path(folder)
        if processes < 2:
            with _tester(*place) as (_, test):
                yield from (Result(case, *test(case, seeds)) for case in cases)
            return
        files = [(case.name, case.document.name) for case in cases]
        with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
            verdicts = pool.map(partial(_test_in_this_process, place, seeds), files)
            yield from (Result(case, *each) for case, each in zip(cases, verdicts, strict=True))


def _test_in_this_process(place: _Place, seeds: int, file: tuple[str, str]) -> _Verdict:
    _, manifest, test = _lasting_tester(*place)
    [case], _ = read_cases(place[0], manifest, dict([file]))
    return test(case, seeds)


@cache
def _lasting_tester(
    root: Path, environment: str | None, folder: Path
) -> tuple[object, Manifest, _Tester]:
    """It is never closed. Its BigQuery ends with the process."""
    opened = _tester(root, environment, folder / str(os.getpid()))
    return opened, *opened.__enter__()


@contextmanager
def _tester(
    root: Path, environment: str | None, folder: Path
) -> Iterator[tuple[Manifest, _Tester]]:
    folder.mkdir(exist_ok=True)
    # What went wrong is in the report, and under faults the log is full of what went right.
    with embedded_bigquery(folder) as bigquery, patch.object(log, "disabled", True):
        project = Project(root, environment)
        workspace, manifest = Workspace(project, folder), project.manifest()

        def test(case: Case, seeds: int) -> _Verdict:
            began, plays = time.monotonic(), _Plays()
            for seed in range(seeds + 1):
                sandbox = Sandbox(workspace, bigquery, manifest, case, seed)
                with sandbox.open():
                    failures = plays.play(sandbox, has_faults=seed > 0)
                if failures:
                    report = [line for each in failures for line in _lines(case, each)]
                    report += _account_of_faults(sandbox, seed) if seed else ()
                    return time.monotonic() - began, report, seed or None
            return time.monotonic() - began, [], None

        yield manifest, test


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
