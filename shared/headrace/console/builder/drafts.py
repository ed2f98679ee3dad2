"""From each of the builder's forms to the pipeline that it describes."""

import re
import shlex
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from werkzeug.datastructures import MultiDict

from headrace.console.builder.messages import LABELS
from headrace.console.builder.tidy import given
from headrace.core.errors import UsageError
from headrace.manifest.renames import STEP_ROWS

_READ = (
    *("encoding", "delimiter", "quote", "escape", "header_row", "footer_rows", "repeated_headers"),
    *("sheet", "members", "records", "widths", "decimal", "thousands", "date_format"),
    *("null_values", "timezone"),
)
_OF_ALL = ("name", "description", "table", "mode", "keys", "unique", "not_null", "expression")
# Those at which each form can show an error.
FIELDS = {
    "file": {*_OF_ALL, *_READ, "order_by", "partition_by", "max_rejected", "new_columns"}
    | {"bucket", "match", "date"},
    "query": {*_OF_ALL, "query", "schedule", "tables", "to", "subject", "connection"},
    "service": {*_OF_ALL, "url", "records", "page_path", "page_param", "page_start", "auth_name"}
    | {"auth", "paging", "secret", "script", "image", "schedule"},
    "events": {*_OF_ALL, "topic", "secret", "header", "window"},
}
# The fields that each kind of paging, and of credentials, needs.
_DETAILS = {
    "next_link": ["page_path"],
    "cursor": ["page_path", "page_param"],
    "page": ["page_param", "page_start"],
    "offset": ["page_param"],
    "bearer": ["secret"],
    "header": ["auth_name", "secret"],
    "query": ["auth_name", "secret"],
    "basic": ["auth_name", "secret"],
}


class Unfinished(UsageError):
    """The form has no mistake so far, but it lacks values."""

    def __init__(self, fields: list[str]) -> None:
        super().__init__(f"Still needed: {', '.join(LABELS[field] for field in fields)}.")
        self.fields = fields


class Mistaken(UsageError):
    def __init__(self, message: str, location: Sequence[object]) -> None:
        super().__init__(message)
        self.location = location


class FormValues:
    """A form's fields, without the spaces around them."""

    def __init__(self, form: MultiDict[str, str]) -> None:
        self._form = form

    def __getitem__(self, field: str) -> str:
        return self.exact(field).strip()

    def exact(self, field: str) -> str:
        return self._form.get(field, "").replace("\r\n", "\n")

    def count(self, field: str) -> int | str:
        return int(self[field]) if re.fullmatch("[0-9]{1,9}", self[field]) else self[field]

    def several(self, field: str) -> list[str]:
        """Of checkboxes, or of a list with commas, or with semicolons as Outlook copies one."""
        parts = re.split("[,;]", ",".join(self._form.getlist(field)))
        return [part.strip() for part in parts if part.strip()]

    def keys_of_rows(self) -> list[str]:
        return self.several("keys") if self["mode"] in ("merge", "history") else []

    def about_columns(self) -> list[tuple[str, str]]:
        """The choices whose fields exist only while the sample can be read."""
        return [
            (field, value)
            for field, value in self._form.items(multi=True)
            if field in ("keys", "order_by", "partition_by") or field.startswith("type:")
        ]


def suggestions(file_name: str) -> dict[str, str]:
    """For the form of a sample such as "Orders 2026-03.csv"."""
    plain = unicodedata.normalize("NFKD", file_name).encode("ascii", "ignore").decode().lower()
    extension = re.search(r"(\.[a-z0-9]+)?(\.gz)?$", plain)
    ending = extension[0] if extension else ""
    words = re.findall("[a-z]+", plain.removesuffix(ending))
    name = "_".join(words)[:40] or "files"
    return {
        "name": name,
        "bucket": "landing",
        "match": f"{name}/*{ending}",
        "table": f"raw.{name}",
        "mode": "append",
    }


def reading(values: FormValues) -> dict[str, Any]:
    # A space can be the delimiter, or separate thousands.
    read = {key: values.exact(key) for key in _READ}
    counts = {key: values.count(key) for key in ("header_row", "footer_rows")}
    widths = [
        int(each) if each.isascii() and each.isdigit() else each
        for each in values.several("widths")
    ]
    return given(**read | counts | {"widths": widths, "null_values": values.several("null_values")})


def from_file(values: FormValues, settings: Mapping[str, Any]) -> dict[str, Any]:
    _require(values, "name", "table", "bucket", "match")
    load = given(
        **_writing(values),
        max_rejected=values.count("max_rejected"),
        new_columns=values["new_columns"],
        **settings,
    )
    return given(
        description=values["description"],
        trigger={"upload": given(**{key: values[key] for key in ("bucket", "match", "date")})},
        steps={"load": {"load": load}},
    )


def from_query(values: FormValues) -> dict[str, Any]:
    _require(values, "name", "query", *(["connection"] if values["to"] else []))
    query, table = values["query"], values["table"]
    if table or _checks(values):
        _require(values, "table", "mode")
    steps: dict[str, Any] = {}
    if table or not values["to"]:
        steps["query"] = {"sql": {"query": query, **(_writing(values) if table else {})}}
    if values["to"]:
        name = f"{values['name']}-{{{{ ds }}}}.{values['format'] or 'xlsx'}"
        if not table:
            rows = {"query": query}
        elif values["mode"] == "replace":
            rows = {"table": table}
        else:
            # The table holds more than this run's rows, and the query may now give none.
            rows = {"query": f"SELECT * FROM {STEP_ROWS}.query"}
        mail = {
            "connection": values["connection"],
            "to": values.several("to"),
            "subject": values["subject"] or f"{values['name']} for {{{{ ds }}}}",
            "attachments": [{"name": name, **rows}],
        }
        steps["mail"] = given(needs=list(steps), email=mail)
    return _scheduled(values, steps)


def from_service(values: FormValues) -> dict[str, Any]:
    details = (*_DETAILS.get(values["paging"], ()), *_DETAILS.get(values["auth"], ()))
    _require(values, "name", "url", *details, "table")
    file = f"raw/{values['name']}/{{{{ ds }}}}.jsonl"
    fetch = given(
        url=values["url"],
        auth=_auth(values),
        records=values["records"],
        paginate=_paging(values),
        to=file,
    )
    steps: dict[str, Any] = {"fetch": {"fetch": fetch}}
    if values["script"]:
        records, file = file, f"clean/{values['name']}/{{{{ ds }}}}.csv"
        command = given(
            run=[*_script_words(values), "{{ inputs.records }}", "{{ outputs.rows }}"],
            image=values["image"],
            inputs={"records": records},
            outputs={"rows": file},
        )
        steps["reshape"] = {"needs": ["fetch"], "command": command}
    steps["load"] = {"needs": list(steps)[-1:], "load": {"from": file, **_writing(values)}}
    return _scheduled(values, steps)


def from_events(values: FormValues) -> dict[str, Any]:
    sender, batch = values["sender"], {"window": values["window"]}
    needed = {"": ["topic"], "hmac": ["secret", "header"]}.get(sender, ["secret"])
    _require(values, "name", *needed, "window", "table")
    details = {field: values[field] for field in needed}
    kind, source = ("webhook", {"verify": {sender: details}}) if sender else ("message", details)
    return given(
        description=values["description"],
        trigger={kind: {**source, "batch": batch}},
        steps={"load": {"load": _writing(values)}},
    )


def script_files(values: FormValues) -> list[str]:
    return [w for w in _script_words(values) if PurePosixPath(w).suffix in (".py", ".R", ".sh")]


def _script_words(values: FormValues) -> list[str]:
    try:
        return shlex.split(values["script"])
    except ValueError:
        raise Mistaken("The script's command has a quote that is not closed.", ["run"]) from None


def _require(values: FormValues, *fields: str) -> None:
    """Without these fields, what validation has to say would only confuse."""
    if missing := [field for field in fields if not values[field]]:
        raise Unfinished(missing)


def _scheduled(values: FormValues, steps: dict[str, Any]) -> dict[str, Any]:
    tables = given(**{values["wait_for"] or "all": values.several("tables")})
    trigger = given(schedule=values["schedule"], tables=tables)
    return given(description=values["description"], trigger=trigger, steps=steps)


def _writing(values: FormValues) -> dict[str, Any]:
    mode = values["mode"]
    is_keyed = mode in ("merge", "history")
    return given(
        table=values["table"],
        mode=mode,
        keys=is_keyed and values.several("keys"),
        order_by=is_keyed and values["order_by"],
        partition_by=values["partition_by"],
        checks=_checks(values),
    )


def _checks(values: FormValues) -> list[dict[str, Any]]:
    lists = {key: values.several(key) for key in ("unique", "not_null")}
    return [{key: each} for key, each in given(**lists, expression=values["expression"]).items()]


def _auth(values: FormValues) -> dict[str, Any] | None:
    secret, detail = {"secret": values["secret"]}, values["auth_name"]
    kinds: dict[str, dict[str, Any]] = {
        "bearer": {"bearer": secret},
        "header": {"api_key": {"header": detail, "value": secret}},
        "query": {"api_key": {"query": detail, "value": secret}},
        "basic": {"basic": {"username": detail, "password": secret}},
    }
    return kinds.get(values["auth"])


def _paging(values: FormValues) -> dict[str, Any] | None:
    path, parameter = values["page_path"], values["page_param"]
    kinds: dict[str, dict[str, Any]] = {
        "next_link": {"next_link": path},
        "link_header": {"link_header": True},
        "cursor": {"cursor": path, "param": parameter},
        "page": {"page": parameter, "start": values.count("page_start")},
        "offset": {"offset": parameter},
    }
    return kinds.get(values["paging"])
