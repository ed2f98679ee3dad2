"""Times, counts and triggers as the pages write them."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from flask import g
from jinja2.filters import do_filesizeformat

from headrace.handlers.app import App
from headrace.manifest import cron
from headrace.manifest.plan import Pipeline
from headrace.state.views import RunView


def filters(app: App) -> dict[str, Callable[..., Any]]:
    def zone() -> str:
        # Once for a page, which can show thousands of times: `manifest` looks at every file.
        if "zone" not in g:
            g.zone = app.manifest().timezone
        return str(g.zone)

    def when(timestamp: datetime, form: str = "%Y-%m-%d %H:%M:%S") -> str:
        return timestamp.astimezone(ZoneInfo(zone())).strftime(form)

    def lasted(start: datetime, end: datetime | None) -> float:
        return max(((end or app.services.clock.now()) - start).total_seconds(), 0)

    def next_tick(line: str) -> datetime:
        return cron.next_tick(line, zone(), app.services.clock.now())

    def took(run: RunView) -> float:
        """The time in which a step was at work, without that in a queue or before a retry."""
        seconds, until = 0.0, run.created
        for start, end in sorted(
            (step.started, step.ended or run.ended or app.services.clock.now())
            for step in run.steps.values()
            if step.started
        ):
            seconds, until = seconds + lasted(max(start, until), end), max(end, until)
        return seconds

    named = (when, lasted, took, next_tick, duration, number, size, shown, counts, needs, triggers)
    return {function.__name__: function for function in named}


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def number(count: float | None) -> str:
    return "" if count is None else f"{count:,.0f}"


def shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def size(count: int | None) -> str:
    return "" if count is None else do_filesizeformat(count, binary=True).replace("Byte", "byte")


def counts(run: RunView, count: str) -> dict[str, int]:
    """By step. Two steps may count the same rows, so they are never added up."""
    known = {name: getattr(step, count) for name, step in run.steps.items()}
    return {name: each for name, each in known.items() if each is not None}


def needs(run: RunView) -> dict[str, tuple[str, ...]]:
    return {name: step.needs for name, step in run.steps.items()}


def triggers(pipeline: Pipeline) -> list[tuple[str, str]]:
    """Each as its kind and its detail."""
    given, found = pipeline.triggers, []
    if given.upload and not given.is_batched:
        kind = "Batched upload" if given.upload.batch else "Upload"
        found.append((kind, f"{given.upload.bucket}/{given.upload.match}"))
    if given.schedule:
        found.append(("Schedule", given.schedule))
    if given.message:
        found.append(
            ("Batched messages" if given.message.batch else "Message", given.message.topic)
        )
    if given.webhook:
        kind = "Batched webhook" if given.webhook.batch else "Webhook"
        found.append((kind, f"POST /webhooks/{pipeline.name}"))
    if given.tables:
        found.append(
            (f"{'All' if given.tables.all else 'Any'} of the tables", ", ".join(given.tables.names))
        )
    if given.http is not None:
        found.append(("HTTP", f"POST /pipelines/{pipeline.name}/runs"))
    return found or [("By hand", "")]
