"""What a console is given, and what all its pages ask of that."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from headrace.console.home import Home
from headrace.handlers.app import App
from headrace.project.folder import LiveProject
from headrace.state.finding import journals
from headrace.state.views import RunView, view


@dataclass(frozen=True)
class Laptop:
    """What only `headrace dev` has."""

    project: LiveProject
    buckets: Callable[[], list[str]]
    # From a run and a step to the end of its log.
    log_of: Callable[[str, str], str]


@dataclass(frozen=True)
class Console:
    app: App
    laptop: Laptop | None
    home: Home

    def views(self, run_ids: Iterable[str]) -> list[RunView]:
        return [view(journal) for journal in journals(self.app.services, run_ids)]
