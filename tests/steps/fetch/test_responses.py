import gzip
import io
import json
import time
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from werkzeug import Response

from headrace.ports.web import Reply
from headrace.steps.fetch.responses import Document
from headrace.steps.fetch.step import Fetch


def reply(body, content_type="application/json", **options):
    return lambda _: Response(body, content_type=content_type, **options)


def test_values_are_written_exactly_as_they_came(web, site):
    numbers = "[0.10, 12345678901234567890123, 1e400, -0, 0.1234567890123456789012345]"
    body = f'\ufeff {{"a": {{"b": [\r\n {{"n": {numbers},\n "t": "é \\n \u2028 😀"}}, 1.50 ]}}}}\n'
    run = web.fetch(reply(body, "text/html"), records="a.b")
    assert site.read("raw/out.jsonl").decode().splitlines() == [
        f'{{"n":{numbers.replace(" ", "")},"t":"é \\n \\u2028 😀"}}',
        '{"value":1.50}',
    ]
    assert run.steps["a"].notes == ["Records: 2. Pages: 1. File: gs://raw/out.jsonl"]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=25)
@given(st.lists(st.dictionaries(st.text(), VALUES, max_size=3), max_size=3), st.booleans())
def test_any_records_come_back_one_to_a_line(records, as_ascii):
    body = json.dumps({"r": records}, indent=2, ensure_ascii=as_ascii).encode()
    step = Fetch(url="http://localhost", to="a/b", records="r")
    lines = Document(step, Reply(200, {}, body, None, False), "").lines()
    assert list(map(json.loads, b"".join(lines).decode().splitlines())) == records


XML = """<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE r SYSTEM "r.dtd">
<s:r xmlns:s="urn:s"><rows>
<row id="007"><id>1.10</id><n unit="kg">5</n><tag> é&amp; </tag><e/></row>
</rows></s:r>"""
XML_ROW = {"id": "1.10", "@id": "007", "n": {"unit": "kg", "text": "5"}, "tag": [" é& "], "e": None}


@pytest.mark.parametrize(
    ("handler", "settings", "records"),
    [
        (reply('{"a": 1}'), {}, [{"a": 1}]),
        (reply('[{"page": 1}, [{"a": 1}]]'), {"records": "1"}, [{"a": 1}]),
        (reply('{"r": null}'), {"records": "r"}, []),
        (reply("{}"), {"records": "r", "records_optional": True}, []),
        (reply("", status=204), {"records": "r"}, []),
        (reply(b'[{"a": "\xe9"}]', "application/json; charset=latin-1"), {}, [{"a": "é"}]),
        (reply(gzip.compress(b'[{"a": 1}]'), headers={"Content-Encoding": "gzip"}), {}, [{"a": 1}]),
        (reply('{"a": 1}\r\n\n{"a": 2}', "application/x-ndjson"), {}, [{"a": 1}, {"a": 2}]),
        (
            reply('\ufeffa,b\r\n007,"x\ny"\r\n\r\n  \r\n', "text/csv"),
            {},
            [{"a": "007", "b": "x\ny"}],
        ),
        (
            reply(b"a;b\n\x80;", "text/plain"),
            {"format": "csv", "delimiter": ";", "encoding": "cp1252"},
            [{"a": "€", "b": ""}],
        ),
        (
            reply(XML.encode("latin-1"), "text/xml"),
            {"records": "r.rows.row", "lists": "tag"},
            [XML_ROW],
        ),
        (reply("<r><rows/></r>", "application/atom+xml"), {"records": "r.rows.row"}, []),
    ],
)
def test_each_format_gives_its_records(web, handler, settings, records):
    assert web.fetch(handler, **settings).error is None
    assert web.records() == records


def zipped():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", "id\n1\n")
    return content.getvalue()


def trickle():
    for _ in range(600):
        yield b" "
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("handler", "settings", "message"),
    [
        (reply('{"results": []}'), {"records": "result"}, 'Did you mean "results"?'),
        (reply("{}"), {"records": "result"}, "set `records_optional: true`"),
        (reply('{"r": "none"}'), {"records": "r"}, "not to a list or an object"),
        (reply("<html>Sign in</html>", "text/html"), {}, "It begins: <html>Sign in"),
        (reply('[{"a": 1}'), {}, "is not JSON"),
        (reply(""), {}, "is not JSON"),
        (reply("[" * 200_000), {}, "is not JSON"),
        (reply(b'["\xe9"]'), {}, "Set `encoding`"),
        (reply(zipped(), "application/zip"), {}, "is a zip archive"),
        (reply(zipped(), "text/csv"), {"encoding": "latin-1"}, "A `load` step then reads it"),
        (reply(gzip.compress(b"[]"), "application/gzip"), {}, "is a gzip file"),
        (reply("a,b\n1\n", "text/csv"), {}, "line 2 of the reply has 1 values"),
        (reply("a;b\n1;2\n", "text/csv"), {}, "Set `delimiter`"),
        (reply("a,a\n1,2\n", "text/csv"), {}, 'two columns named "a"'),
        (reply('<!DOCTYPE r [<!ENTITY e "x">]><r>&e;</r>', "text/xml"), {}, "None is expanded"),
        (reply('<!DOCTYPE r SYSTEM "r.dtd"><r>&e;</r>', "text/xml"), {}, "undefined entity"),
        (reply("<r><a/><a/></r>", "text/xml"), {"records": "r.row"}, "Choose from: a"),
        (reply("<fault>no</fault>", "text/xml"), {"records": "r.row"}, "Choose from: fault"),
        (
            reply(gzip.compress(b" " * 5_000_000), headers={"Content-Encoding": "gzip"}),
            {"max_reply_size": "1MB"},
            "larger than 1,000,000 bytes",
        ),
        (
            lambda _: Response(trickle()),
            {"request_timeout": "300ms", "request_retries": 0},
            "Gave up after 1 tries",
        ),
    ],
)
def test_a_reply_that_cannot_be_trusted_fails_with_its_cause(web, handler, settings, message):
    assert message in web.error(handler, **settings)


def test_a_failed_pull_leaves_the_earlier_file_as_it_was(web, site):
    before = site.put("raw/out.jsonl", "{}\n")
    assert web.fetch(reply("", status=404)).state == "failed"
    assert site.services.objects.stat("raw", "out.jsonl") == before
