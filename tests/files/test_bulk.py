"""Whatever Polars reads in bulk, the parsers of one row at a time would have read alike."""

import json
import random

import pytest

from headrace.core.errors import BadInput
from headrace.files import conversion
from headrace.files.readers import base, delimited, octets, records
from tests.files.reading import read

FIELDS = [
    "a",
    "7",
    "",
    " ",
    '""',
    '"x,y"',
    '"say ""hi"""',
    '"two\nlines"',
    '"c\r\nr"',
    "é",
    "\ufeffb",
]
ODD_FIELDS = ['5" pipe', '"open', '"shut"x', "a,b", "\x01", "id"]
VALUES = [
    1,
    -5,
    2**70,
    1.5,
    1e-7,
    "a",
    "",
    'q"',
    "\\",
    "é\n",
    "😀",
    "\0",
    True,
    None,
    [1],
    {"a": 1},
]


def outcome(content, name, **settings):
    try:
        found = read(content, name, max_rejected="100%", **settings)
    except BadInput as error:
        return str(error)
    originals = [row.original for each in found.rejects for row in each.rows]
    return found.types, found.rows, found.rows and found.lines, found.faults, originals


def both_ways(monkeypatch, switches, content, name, **settings):
    found = []
    for threshold in (0, 10**9):
        for module, switch in switches:
            monkeypatch.setattr(module, switch, threshold)
        found.append(outcome(content, name, **settings))
    return found


@pytest.mark.parametrize("seed", range(60))
def test_csv(monkeypatch, seed):
    chance = random.Random(seed)
    width, ending = chance.randint(1, 3), chance.choice(["\n", "\r\n"])
    fields = chance.sample(FIELDS, 4) * 8 + chance.sample(ODD_FIELDS, chance.randint(0, 2))
    widths = chance.choices([width, width - 1, width + 1], [20, 1, 1], k=40)
    header = ["id", "v", "w"][:width]
    rows = [header, *(chance.choices(fields, k=n) for n in widths), header, ["z"] * width]
    content = ending.join(map(",".join, rows)) + chance.choice(["", ending])
    monkeypatch.setattr(base, "BLOCK_BYTES", chance.choice([60, 10**6]))
    switches = [(delimited, "_BULK_FROM_BYTES"), (octets, "_BULK_FROM_BYTES")]
    how = {"columns": dict.fromkeys(header, "STRING"), "read": {"delimiter": ",", "footer_rows": 0}}
    fast, slow = both_ways(monkeypatch, switches, content, "a.csv", **how)
    assert fast == slow


@pytest.mark.parametrize("seed", range(60))
def test_json_lines(monkeypatch, seed):
    chance = random.Random(seed)
    usual = {key: chance.sample(VALUES[:-2], chance.randint(1, 2)) for key in "abc"}
    oddness, lines = chance.choice([0, 0.03]), []
    for _ in range(60):
        keys = [key for key in usual if chance.random() >= oddness]
        record = {k: chance.choice(VALUES if chance.random() < oddness else usual[k]) for k in keys}
        line = json.dumps(
            record, ensure_ascii=bool(seed % 2), separators=[(",", ":"), None][seed % 3 > 0]
        )
        spoilt = [line[:-1], line[:-1] + ',"a":1}', line[:-1] + ",}", f" {line}", "", line * 2]
        lines.append(chance.choice(spoilt) if lines and chance.random() < 0.05 else line)
    content = chance.choice(["\n", "\r\n"]).join(lines)
    switches = [(records, "_BULK_FROM_LINES"), (octets, "_BULK_FROM_BYTES")]
    fast, slow = both_ways(monkeypatch, switches, content, "a.jsonl")
    assert fast == slow


FORMS = [
    ["03/04/2026", "25/04/2026", "04/25/2026", "04/04/2026", "3/4/2026", "4/25/2026", "x"],
    ["1.234", "1.234,50", "12,5", "12.5", "1,234", "7", "x"],
    ["3/4/2026 1:05 PM", "04/25/2026 12:00:00 AM", "25/04/2026 13:05", "2026-04-03 10:00:00"],
]


@pytest.mark.parametrize("seed", range(60))
def test_conventions_are_settled_as_if_every_value_had_been_parsed(monkeypatch, seed):
    chance, forms = random.Random(seed), FORMS[seed % 3]
    values = [text for _ in range(3) for text in chance.choices(chance.sample(forms, 2), k=40)]
    content = "n;v\n" + "".join(f"1;{text}\n" for text in values)
    columns = {"columns": {"v": ["DATE", "NUMERIC", "DATETIME"][seed % 3]}} if seed % 2 else {}
    switches = [(conversion, "_ROUND_FROM_ROWS")]
    fast, slow = both_ways(monkeypatch, switches, content, "a.csv", **columns)
    assert fast == slow
