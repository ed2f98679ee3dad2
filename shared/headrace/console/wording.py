"""Times, counts and triggers as the pages write them."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from flask import g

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

    named = (when, lasted, next_tick, duration, number, shown, total, triggers)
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


def total(run: RunView, count: str) -> int | None:
    known = [each for step in run.steps.values() if (each := getattr(step, count)) is not None]
    return sum(known) if known else None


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
