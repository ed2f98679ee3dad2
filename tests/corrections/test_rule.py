"""A table holds what its surviving uploads give, each with its latest fix, in upload order."""

import os
import random
from dataclasses import dataclass, field
from itertools import count, pairwise

import pytest

from tests.files.reading import loading

KEYED = {"keys": "id", "delete_marker": "gone"}
SETTINGS = {
    "append": {},
    "append, replacing": {"on_reupload": "replace"},
    "replace": {"mode": "replace"},
    "replace_partitions": {"mode": "replace_partitions", "partition_by": "day"},
    "merge": {"mode": "merge", "keys": "id"},
    "merge, ordered": {"mode": "merge", "order_by": "day", **KEYED},
    "merge, replacing": {"mode": "merge", "on_reupload": "replace", **KEYED},
    "merge, partial": {"mode": "merge", "order_by": "day", **KEYED},
    "history": {"mode": "history", "order_by": "day", **KEYED},
}
COLUMNS = {"id": "INT64", "day": "DATE", "gone": "BOOL", "v": "INT64", "w": "INT64"}
SEEDS = range(int(os.environ.get("SEEDS", 1)))


@dataclass
class Upload:
    name: str
    header: list
    # A row with "bad" in it is rejected.
    original: list
    rows: list = field(default_factory=list)
    run: object = None
    is_undone: bool = False

    @property
    def good(self):
        return [row for row in self.rows if row["id"] != "bad"]


def as_csv(header, rows):
    return "".join(
        ",".join(map(str, cells)) + "\n"
        for cells in (header, *([row[name] for name in header] for row in rows))
    )


def expected(settings, uploads):
    alive, mode = [each for each in uploads if not each.is_undone], settings.get("mode", "append")
    if "on_reupload" in settings:
        newest = {each.name: each for each in alive}
        alive = [each for each in alive if newest[each.name] is each]
    if mode == "replace":
        alive = alive[-1:]
    rows = [row for each in alive for row in each.good]
    if mode == "replace_partitions":
        owner = {row["day"]: each for each in alive for row in each.good}
        rows = [row for each in alive for row in each.good if owner[row["day"]] is each]
    if "order_by" in settings:
        rows.sort(key=lambda row: row["day"])
    if mode == "merge":
        held = {}
        for row in rows:
            is_gone = row["gone"] and "delete_marker" in settings
            held[row["id"]] = {} if is_gone else held.get(row["id"], {}) | row
        rows = [row for row in held.values() if row]
    if mode == "history":
        log = sorted({(row["id"], row["day"]): row for row in rows}.items())
        states = [
            (key, None if row["gone"] else (row["v"], row["w"]), row) for (key, _), row in log
        ]
        pairs = pairwise([(None, None, None), *states])
        rows = [new[2] for old, new in pairs if old[:2] != new[:2] and new[1]]
    return sorted((row["id"], row["day"], row["v"], row.get("w", -1)) for row in rows)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", SETTINGS)
def test_any_order_of_uploads_and_corrections_gives_what_the_rule_says(site, kind, seed):
    settings, chance, serial = SETTINGS[kind], random.Random(f"{kind} {seed}"), count(10)
    loading(site, settings | {"columns": COLUMNS, "max_rejected": 3})
    uploads, story = [], []

    def row(header, *, may_be_bad):
        cells = {
            "id": "bad" if may_be_bad and chance.random() < 0.4 else chance.randint(1, 4),
            "day": f"2026-01-0{chance.randint(1, 4)}",
            "gone": chance.random() < 0.2,
            "v": chance.randint(1, 2) if kind == "history" else next(serial),
            "w": 0 if kind == "history" else next(serial),
        }
        return {name: cells[name] for name in header}

    def rows(header):
        return [row(header, may_be_bad=n > 0) for n in range(chance.randint(2, 4))]

    def upload(_):
        header = [*COLUMNS][: -1 if kind == "merge, partial" and chance.random() < 0.5 else None]
        new = Upload(f"landing/{chance.choice('abc')}.csv", header, rows(header))
        new.rows, new.run = new.original, site.upload(new.name, as_csv(header, new.original))
        uploads.append(new)
        return new.run

    def fix(old):
        if old.is_undone or all(each["id"] != "bad" for each in old.original):
            return None
        mended = {
            n: row(old.header, may_be_bad=True)
            for n, r in enumerate(old.original)
            if r["id"] == "bad"
        }
        old.rows = [mended.get(n, each) for n, each in enumerate(old.original)]
        return site.fix(old.run, as_csv(old.header, mended.values()))

    def fix_whole(old):
        if old.is_undone:
            return None
        old.rows = rows(old.header)
        return site.fix(old.run, as_csv(old.header, old.rows), whole=True)

    def undo(old):
        old.is_undone = not old.is_undone
        return site.undo(old.run, restores=not old.is_undone)

    def replay(old):
        return site.replay(old.name)[0]

    def retry(old):
        return site.retry_from(old.run, "s")

    actions = [upload, upload, fix, fix, fix_whole, undo, undo, undo, replay, retry]
    for action in [
        upload,
        upload,
        *chance.sample(actions, len(actions)),
        *chance.choices(actions, k=4),
    ]:
        old = chance.choice(uploads) if uploads else None
        run = action(old)
        story.append(f"{action.__name__} {uploads.index(old) if old else ''} {run and run.id}")
        assert run is None or run.error is None, story
        found = site.tuples("SELECT id, day, v, IFNULL(w, -1) FROM raw.t ORDER BY 1, 2, 3, 4")
        assert found == expected(settings, uploads), story
