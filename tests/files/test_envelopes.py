import json

import pytest

from headrace.files.readers import base
from headrace.ports.warehouse import Field
from tests.files.reading import read, refusal

ITEMS = [{"id": 1, "v": "a]"}, {"id": 22, "v": "é"}]
ROWS = [(1, "a]"), (22, "é")]


@pytest.mark.parametrize("block", [7, 64, 10**6])
@pytest.mark.parametrize("indent", [None, 2])
def test_records_are_found_under_their_path_wherever_a_piece_ends(monkeypatch, block, indent):
    monkeypatch.setattr(base, "BLOCK_BYTES", block)
    beside = {"n": 1234.5678, "other": [{"items": [1]}], "none": None}
    document = json.dumps(
        {**beside, "data": {**beside, "items": ITEMS}, "last": True}, indent=indent
    )
    assert read(document, "a.json", read={"records": "data.items"}).rows == ROWS


@pytest.mark.parametrize(
    ("document", "rows"),
    [
        (json.dumps({"a.b": ITEMS}), ROWS),
        (json.dumps({"a": {"b": ITEMS[0]}}), ROWS[:1]),
        (json.dumps([{"a": {"b": [item]}} for item in ITEMS]), ROWS),
        ("\n".join(json.dumps({"a": {"b": [item]}}) for item in ITEMS), ROWS),
        ('{"a": {"b": []}}', []),
        ('{"a": {"b": null}}', []),
    ],
)
def test_one_record_no_record_and_several_pages(document, rows):
    assert read(document, "a.json", read={"records": "a.b"}).rows == rows


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (json.dumps({"data": {"rows": ITEMS}}), "seem to be at data.rows"),
        (json.dumps({"items": ITEMS})[:-1], "never closed"),
        (json.dumps({"items": ITEMS})[:-2], "never closed"),
        ('{"items": [{"id": 1},]}', "not valid JSON"),
        ('{"items": [{"id": 1}], "x" 1}', "not valid JSON"),
    ],
)
def test_a_wrong_path_or_a_broken_document_loads_nothing(document, cause):
    assert cause in refusal(document, "a.json", read={"records": "items"})


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("document", "path"),
    [
        ({"customers": ITEMS}, "customers"),
        ({"totalCount": 2, "nextPageToken": None, "items": ITEMS}, "items"),
        ({"meta": {"shop": 1}, "data": {"items": ITEMS[:1]}}, "data.items"),
        ({"shop": "north", "results": []}, "results"),
        ({"shop": "north", "sales": ITEMS * 30}, "sales"),
    ],
)
def test_a_plain_envelope_is_refused_with_its_path(document, path, indent):
    assert f"read.records: {path} " in refusal(json.dumps(document, indent=indent), "a.json")


def test_an_envelope_too_large_to_hold_is_refused_alike(monkeypatch):
    monkeypatch.setattr(base, "BLOCK_BYTES", 100)
    assert "read.records: rows " in refusal(json.dumps({"shop": 1, "rows": ITEMS * 50}), "a.json")


@pytest.mark.parametrize(
    ("document", "name", "how"),
    [
        ({"order_id": 7, "items": ITEMS}, "a.json", {}),
        ({"customer": "x", "paid": True, "lines": ITEMS}, "a.json", {}),
        ({"count": 2, "tags": ["a"]}, "a.json", {}),
        ({"count": 2, "results": ITEMS}, "a.jsonl", {}),
        ({"count": 2, "results": ITEMS}, "a.json", {"columns": {"count": "INT64"}}),
        ({"results": ITEMS}, "a.json", {"table": [Field(name="results", type="JSON")]}),
    ],
)
def test_a_true_record_or_an_expected_envelope_is_one_row(document, name, how):
    assert len(read(json.dumps(document), name, **how).rows) == 1


def test_several_lines_are_never_an_envelope():
    assert len(read(f"{json.dumps({'results': ITEMS})}\n" * 2, "a.json").rows) == 2
