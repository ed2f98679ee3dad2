import gzip
import hashlib
import hmac
import json
import logging

import polars as pl
import pytest

from tests.corrections.test_fix import exported
from tests.files.reading import as_parquet, loading, refusal, workbook, zipped

PRIVATE = {"email": {"hash": {"env": "PEPPER"}}, "note": {"drop": True}}
TYPED = {"id": "INT64", **PRIVATE}
HEADER = "id,email,note\n"
GOOD = "1,zebra@example.com,quokka\n"
BAD = "x,zebra2@example.com,quokka\nzebra3@example.com,3,quokka\n4,zebra4@example.com,quokka,5\n"
FILES = {
    "rejects.csv": HEADER + GOOD + BAD,
    "failed.csv": HEADER + BAD * 2,
    "no_header.csv": GOOD * 3,
    "repeated.csv": "zebra,zebra,quokka\n" + GOOD,
    "title.csv": "For zebra\n" + HEADER + GOOD + "x,,\n",
    "quote.csv": HEADER + GOOD + '2,"zebra,quokka\n' + GOOD,
    "large.csv.gz": gzip.compress((HEADER + GOOD * 999 + '2,"zebra,quokka\n' + GOOD).encode()),
    "total.csv": HEADER + GOOD + GOOD + "Total,zebra,\n",
    "lines.jsonl": '{"id": "x", "email": "zebra", "note": {"a": "quokka"}}\n{"email": "zebra\n',
    "book.xlsx": workbook(("S", [["id", "email", "note"], ["x", "zebra", "quokka"]])),
    "typed.parquet": as_parquet({"id": ["x"], "email": ["zebra"], "note": ["quokka"]}),
    "packed.zip": zipped({"a.csv": HEADER + GOOD + BAD}),
}


@pytest.fixture(autouse=True)
def pepper(monkeypatch):
    monkeypatch.setenv("PEPPER", "a key of some length")


def hashed(text):
    return hmac.new(b"a key of some length", text.encode(), hashlib.sha256).hexdigest()


def leaks(content):
    return b"zebra" in content.lower() or b"quokka" in content.lower()


def test_a_hash_is_of_the_text_and_other_columns_are_still_inferred(site):
    loading(site, {"columns": PRIVATE, "mode": "merge", "keys": "id", "direct_above": "1B"})
    site.upload("landing/a.csv", HEADER + "1,zoë@example.com,a\n2,,b\n3,007,c\n")
    assert site.types("raw.t") == {"email": "STRING", "id": "INT64"}
    expected = [(hashed("zoë@example.com"),), (None,), (hashed("007"),)]
    assert site.tuples("SELECT email FROM raw.t ORDER BY id") == expected


@pytest.mark.parametrize("columns", [TYPED, PRIVATE])
def test_no_private_value_is_stored_or_said(site, columns, caplog, monkeypatch):
    staged, write = [], site.services.objects.write

    def watched(bucket, name, source):
        if name.endswith(".parquet") and bucket != "landing":
            staged.append(pl.read_parquet(source).write_json().encode())
        return write(bucket, name, source)

    monkeypatch.setattr(site.services.objects, "write", watched)
    caplog.set_level(logging.DEBUG)
    loading(site, {"columns": columns, "max_rejected": 3})
    site.upload("landing/first.csv", HEADER + GOOD)
    runs = {name: site.upload(f"landing/{name}", content) for name, content in FILES.items()}
    assert {run.state for run in runs.values()} == {"succeeded", "failed"}
    assert site.fix(runs["rejects.csv"], HEADER + GOOD + "y,zebra,quokka\n").error is None
    assert site.fix(runs["failed.csv"], HEADER + BAD * 3, whole=True).error
    assert len(site.runs()) == len(FILES) + 3

    folder = site.root / ".headrace"
    kept = [
        p for p in folder.rglob("*") if p.is_file() and folder / "buckets/landing" not in p.parents
    ]
    assert [path for path in kept if leaks(path.read_bytes())] == []
    said = [caplog.text, repr(site.runs()), repr(site.query("SELECT * FROM raw.t"))]
    assert staged
    assert not any(map(leaks, [*staged, *map(str.encode, said)]))


def test_the_commands_show_no_value_and_export_the_rows_from_the_source(headrace):
    load = {"table": "raw.t", "columns": TYPED, "max_rejected": 3}
    written = {
        "trigger": {"upload": {"bucket": "landing", "match": "**"}},
        "steps": {"s": {"load": load}},
    }
    files = {name: FILES[name] for name in ("rejects.csv", "failed.csv")}
    headrace.write({"headrace.yaml": "name: t", "pipelines/p.yaml": json.dumps(written), **files})
    said = [headrace("upload", *files, "landing/", status=1), headrace("file", "rejects.csv")]
    said.append(headrace("inspect", "rejects.csv", "--pipeline", "p"))
    said += [headrace("rejects", run["id"], "--out", "out") for run in headrace.runs()]
    assert not leaks("".join(each.stdout + each.stderr for each in said).encode())
    assert (headrace.root / "out/rejects.csv").read_text() == HEADER + BAD
    kept = (path for path in (headrace.root / ".headrace").rglob("*") if path.is_file())
    assert {path.name for path in kept if leaks(path.read_bytes())} == set(files)


@pytest.mark.parametrize(
    "name", ["title.csv", "lines.jsonl", "book.xlsx", "typed.parquet", "packed.zip"]
)
def test_exported_rows_can_be_handed_back_in_every_form(site, name):
    loading(site, {"columns": TYPED, "max_rejected": 3})
    run = site.upload(f"landing/{name}", FILES[name])
    fix = site.fix(run, *reversed(exported(site, run)))
    assert (fix.error, fix.steps["s"].rows_rejected) == (None, run.steps["s"].rows_rejected)


def test_a_private_column_under_a_new_header_is_not_added_in_the_clear():
    assert "lacks the private column email" in refusal("id,mail,note\n" + GOOD, columns=PRIVATE)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"columns": {"a": {"type": "INT64", "hash": {"env": "K"}}}}, "a hash is text"),
        ({"columns": {"a": {"hash": "typed out"}}}, "a secret is a reference"),
        ({"columns": {"a": {"drop": True, "required": True}}}, "no effect"),
        ({"columns": {"a": {"drop": True}}, "mode": "merge", "keys": "a"}, "is dropped"),
        ({"columns": {"a": {"required": True}}}, "`type` is required"),
    ],
)
def test_settings_that_make_no_sense_are_refused(site, settings, cause):
    load = {"table": "raw.t", "from": "in/*", **settings}
    site.write({"pipelines/p.yaml": json.dumps({"steps": {"s": {"load": load}}})})
    [problem] = site.problems()
    assert cause in problem
