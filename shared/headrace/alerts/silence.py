"""The alert for a file, or a write to a table, that has not come by its time."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from zoneinfo import ZoneInfo

from headrace.alerts.channels import STALE, Alert, announce, origin
from headrace.core.errors import HeadraceError
from headrace.core.ids import digest
from headrace.core.logs import log
from headrace.engine.step import date_names
from headrace.manifest import templates
from headrace.manifest.cron import latest_tick
from headrace.manifest.plan import Alerts, Manifest
from headrace.ports.services import Services
from headrace.spec.alerts import AlertsSpec, Expectation
from headrace.state import layout
from headrace.state.archive import moved_from
from headrace.state.store import Numbered, Series
from headrace.steps.wait import matching
from headrace.triggers.runs import as_date
from headrace.triggers.tables import readiness

# After a pause, such as a laptop's, only this many of the times that passed are looked at.
_MOST_TIMES = 24


class _Watch(Numbered, frozen=True, kw_only=True):
    # Every time up to this one has been dealt with, or came before the expectation did.
    until: datetime


def check_silence(services: Services, manifest: Manifest) -> None:
    if alerts := manifest.alerts:
        for name, expected in AlertsSpec.model_validate(alerts.settings).expect.items():
            try:
                _Watcher(services, manifest, alerts, name, expected).look()
            except HeadraceError as error:
                event = {"event": "alert_failed"}
                log.error("Could not look for the expected %s. %s", name, error, extra=event)


class _Watcher:
    def __init__(
        self,
        services: Services,
        manifest: Manifest,
        alerts: Alerts,
        name: str,
        expected: Expectation,
    ) -> None:
        self._services, self._manifest, self._alerts = services, manifest, alerts
        self._name, self._expected = name, expected

    def look(self) -> None:
        now, times = self._services.clock.now(), digest(self._expected.by, length=8)
        # With other times it is another expectation, to which the past does not apply.
        name = layout.EXPECTED_FILES.format(name=self._name, times=times)
        series = Series(self._services, name, _Watch)
        watch = series.newest()
        if watch:
            due = list(islice(self._times(now, max(watch.until, now - STALE)), _MOST_TIMES))
            settled = [self._settle(time) for time in reversed(due)]
            if not due or not all(settled):
                return
        series.append(watch, until=now)

    def _times(self, at: datetime, after: datetime) -> Iterator[datetime]:
        """The latest first."""
        time = latest_tick(self._expected.by, self._manifest.timezone, at)
        while time > after:
            yield time
            time = self._time_before(time)

    def _time_before(self, time: datetime) -> datetime:
        return latest_tick(self._expected.by, self._manifest.timezone, time - timedelta(seconds=1))

    def _settle(self, time: datetime) -> bool:
        zone, expected = ZoneInfo(self._manifest.timezone), self._expected
        deadline = f"{time.astimezone(zone):%Y-%m-%d %H:%M} {zone}"
        look = self._missing_tables if expected.pipeline else self._missing_file
        if not (text := look(time, deadline)):
            return True
        deployment = self._services.deployment
        alert = Alert(
            id=digest(deployment.name, self._manifest.name, self._name, time.timestamp()),
            title=f"{origin(self._manifest, deployment)} {self._name} has not come",
            text=text,
        )
        log.warning(
            text, extra={"event": "tables_missing" if expected.pipeline else "file_missing"}
        )
        return announce(self._services, self._alerts, alert)

    def _missing_file(self, time: datetime, deadline: str) -> str | None:
        zone = ZoneInfo(self._manifest.timezone)
        path, since = self._path(time), self._earliest(time)
        for found in (matching, partial(moved_from, since=since)):
            if any(not since or each.created > since for each in found(self._services, path)):
                return None
        period = f" since {since.astimezone(zone):%Y-%m-%d %H:%M}" if since else ""
        return f"{path} was expected by {deadline}, and no such file has come{period}."

    def _missing_tables(self, time: datetime, deadline: str) -> str | None:
        pipeline = self._manifest.pipeline(self._expected.pipeline or "")
        day = as_date(self._rendered(self._expected.date, time))
        if missing := readiness(self._services, pipeline, day).missing:
            return (
                f"{pipeline.name} was to start for {day} by {deadline}, "
                f"and still waits for {', '.join(missing)}."
            )
        return None

    def _path(self, time: datetime) -> str:
        return self._rendered(self._expected.file or "", time)

    def _rendered(self, template: str, time: datetime) -> str:
        scope = date_names(time, self._manifest.timezone) | {"vars": self._alerts.vars}
        return templates.render(template, scope)

    def _earliest(self, time: datetime) -> datetime | None:
        if self._expected.within:
            return time - timedelta(seconds=self._expected.within)
        before = self._time_before(time)
        # A name with its own date in it is this time's file, however early it came.
        return before if self._path(before) == self._path(time) else None
