"""People and programs that act on the project. Their calls meet faults as a function's do."""

import io
from datetime import date

from flask import Request

from headrace.core.errors import TransientError, UsageError
from headrace.corrections.fix import find_fixable, fix_run
from headrace.corrections.undo import undo_run
from headrace.engine import control
from headrace.engine.retry import retry_run
from headrace.handlers import on_request
from headrace.state.runs import Journal, RunIndex
from headrace.testing.world import Death
from headrace.triggers.backfill import Backfill


class Users:
    def __init__(self, world, app):
        self._world, self._app = world, app
        self.at_work = 0
        # The runs that someone has asked to cancel.
        self.cancelled = set()

    def command(self, seconds, action):
        """Whoever sees a command break off gives it again."""

        def attempt():
            try:
                action()
                self.at_work -= 1
            except (Death, TransientError):
                self._world.after(5, lambda: self._world.spawn(attempt))

        self.at_work += 1
        self._world.after(seconds, lambda: self._world.spawn(attempt))

    def cancel(self, run_id):
        self.cancelled.add(run_id)
        try:
            control.cancel(self._app.services, run_id)
        except UsageError:
            self._world.note("It had ended.")

    def retry(self, journal):
        self._world.note(f"retry {journal.run.id}: {journal.state.error}")
        self.cancelled.discard(journal.run.id)
        retry_run(self._app.services, journal.run.id, self._plan(journal.plan.pipeline))

    def fix(self, seconds, name, content):
        def request(journal, manifest):
            fixable = find_fixable(journal, manifest, step=None, file=None, is_whole=False)
            return fix_run(fixable, "fix.csv", io.BytesIO(content), is_whole=False)

        self._correct(seconds, name, request)

    def undo(self, seconds, name):
        self._correct(seconds, name, undo_run)

    def _correct(self, seconds, name, request):
        def action():
            services = self._app.services
            journal = Journal(services, RunIndex(services).of_file(name)[-1])
            if run := request(journal, self._app.manifest()):
                control.start(services, run)

        self.command(seconds, action)

    def backfill(self, pipeline, first, last, concurrency, **params):
        """Of days in February."""
        days = date(2026, 2, first), date(2026, 2, last)
        return Backfill(self._app.services, self._plan(pipeline), *days, params, {}, concurrency)

    def orchestrate(self, seconds, pipeline, key):
        """As a DAG does: start the run, and release each step in turn, with one retry."""
        tries = {step.name: 1 for step in self._plan(pipeline).steps}

        def dag():
            run_id = self._post(f"/pipelines/{pipeline}/runs", key)["id"]
            for step in tries:
                while True:
                    state = self._post(f"/runs/{run_id}/steps/{step}", tries[step])["state"]
                    if state == "failed" and tries[step] == 1:
                        tries[step] = 2
                    elif state not in ("queued", "running", "waiting"):
                        break
                    self._world.sleep(60)

        self.command(seconds, dag)

    def _post(self, path, key):
        request = Request.from_values(path, method="POST", headers={"Idempotency-Key": str(key)})
        response = on_request.handle(self._app, request)
        if response.status_code == 503:
            raise TransientError(path)
        self._world.require(response.status_code < 300, f"POST {path}: {response.json}")
        return response.json

    def _plan(self, pipeline):
        return self._app.manifest().pipeline(pipeline).plan
