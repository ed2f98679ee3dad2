"""Trying a checked write on a copy, when it would create its table or add a column.

A transaction takes back rows but no columns, and those of bad rows would bind the next good ones.
The copy is a clone, which costs nothing.
"""

import dataclasses
from collections.abc import Callable

from headrace.engine.step import StepContext
from headrace.ports.warehouse import Job, Query, TableRef
from headrace.state.records import Report
from headrace.tables.jobs import halt, has_succeeded, staging_table, submit
from headrace.tables.modes.base import Mode, Write
from headrace.tables.modes.deletions import SIDE_TABLES, side_name
from headrace.tables.rows import QueryRows
from headrace.tables.schema import fit_table


class Trial:
    def __init__(self, context: StepContext, purpose: str) -> None:
        self._context, self._warehouse = context, context.services.warehouse
        self._copy = staging_table(context, f"trial_{purpose}")
        self._cloning, self._job_id = (context.job_id(f"{purpose}_{n}") for n in ("clone", "trial"))

    def run(self, mode: Mode, write_of: Callable[[Mode], Write]) -> Job | None:
        """Its job, or None while the copy is being made."""
        if job := self._warehouse.job(self._job_id):
            return job
        context, rows = self._context, mode.rows
        if mode.existing:
            cloning = submit(context, self._cloning, lambda: self._clone(mode.table))
            if not has_succeeded(context, cloning):
                return None
        # What happens to the copy is no news to the user.
        unheard = dataclasses.replace(context, report=Report())
        if isinstance(rows, QueryRows) and rows.kept:
            rows = dataclasses.replace(rows, kept=None)
        existing = mode.existing and self._warehouse.table(self._copy)
        tried = type(mode)(unheard, self._copy, existing, mode.settings, rows, is_trial=True)
        write = write_of(tried)
        fit_table(unheard, self._copy, existing, write.fields, mode.settings.layout)
        return self._warehouse.start_query(self._job_id, write.query)

    def discard(self) -> bool:
        """False while its jobs run. They touch only the copy, so an unused id needs no fence."""
        begun = [each for each in (self._cloning, self._job_id) if self._warehouse.job(each)]
        if not all([halt(self._context, job_id) for job_id in begun]):  # noqa: C419 - halt each
            return False
        for table in _with_sides(self._copy) if begun else ():
            self._warehouse.drop_table(table)
        return True

    def _clone(self, table: TableRef) -> Query:
        self._warehouse.ensure_dataset(self._copy.project, self._copy.dataset)
        statements = (
            f"CREATE OR REPLACE TABLE {copy.sql} CLONE {real.sql}"
            for real, copy in zip(_with_sides(table), _with_sides(self._copy), strict=True)
            if self._warehouse.table(real)
        )
        return Query(sql=";\n".join(statements), labels=self._context.labels, is_repeatable=True)


def _with_sides(table: TableRef) -> list[TableRef]:
    return [table, *(side_name(table, kind) for kind in SIDE_TABLES)]
