"""Reading the fields that several forms have."""

from datetime import date

from flask import request
from werkzeug.datastructures import FileStorage
from werkzeug.exceptions import Conflict

from headrace.core.errors import UsageError
from headrace.manifest.params import coerce, of_texts
from headrace.manifest.plan import Plan
from headrace.state.runs import Journal


def params_in(plan: Plan) -> dict[str, object]:
    given = {name: text for name in plan.params if (text := request.form.get(f"param:{name}"))}
    return of_texts(plan.params, given)


def date_in(field: str) -> date:
    try:
        return date.fromisoformat(coerce("date", request.values.get(field, "")))
    except ValueError as error:
        raise UsageError(f"{field.title()}: {error}") from None


def given_file() -> FileStorage:
    given = request.files.get("file")
    if not given or not given.filename:
        raise UsageError("Choose a file to upload.")
    return given


def refuse_if_stale(journal: Journal) -> None:
    """A form says how often its run had been retried when its page was made."""
    if request.form.get("retries", journal.state.retries, int) != journal.state.retries:
        raise Conflict(
            f"Nothing was done: {journal.run.id} has been retried since this page was shown, and "
            f"is now {journal.state.status}. Look at it again."
        )
