"""Each mode against a model in plain Python, with the files' events delivered in any order."""

import random

import pytest

from tests.harness.uploads import held_back, loading

DAYS = ["2026-03-01", "2026-03-02", "2026-04-01", None]
SEEDS = [1, 2]


def csv(header, rows):
    lines = [",".join("" if value is None else str(value) for value in row) for row in rows]
    return "\n".join([header, *lines, ""])


def deliver_shuffled(site, rng, files):
    """Upload in order; then each event, with all that it causes, in another."""
    events = [held_back(site, name, content) for name, content in files]
    rng.shuffle(events)
    for event in events:
        site.deliver(event)
        site.drain()
    steps = [run.steps["s"] for run in site.runs()]
    assert [step.error for step in steps] == [None] * len(files)
    for step in steps:
        assert min(step.rows_loaded, step.rows_superseded) >= 0
        assert step.rows_read == step.rows_loaded + step.rows_rejected + step.rows_superseded
    return steps


def table(site, columns):
    return sorted(site.tuples(f"SELECT {columns} FROM raw.t"), key=repr)


def counts(run):
    return run.steps["s"].rows_loaded, run.steps["s"].rows_superseded


@pytest.mark.parametrize(("seed", "unit", "width"), [(1, "day", 10), (2, "month", 7)])
def test_each_partition_holds_its_newest_file_in_any_order(site, seed, unit, width):
    rng = random.Random(seed)
    loading(
        site,
        f"mode: replace_partitions, partition_by: {{column: day, granularity: {unit}}}, "
        "columns: {day: DATE, v: INT64}",
    )
    files = [[(rng.choice(DAYS), 10 * n + i) for i in range(3)] for n in range(4)]
    expected = {}
    for rows in files:
        parts = [day and day[:width] for day, _ in rows]
        expected |= {p: [r for r, q in zip(rows, parts, strict=True) if q == p] for p in parts}
    named = [(f"{9 - n}.csv", csv("day,v", rows)) for n, rows in enumerate(files)]
    steps = deliver_shuffled(site, rng, named)
    assert table(site, "day, v") == sorted((r for p in expected.values() for r in p), key=repr)
    assert any("newer upload" in note for step in steps for note in step.notes)


def test_a_query_replaces_only_the_partitions_of_its_result(site):
    def write(rows):
        site.write({"q.sql": " UNION ALL ".join(f"SELECT {t} AS t, {v} AS v" for t, v in rows)})
        settings = "file: q.sql, table: raw.t, mode: replace_partitions, partition_by: t"
        site.pipeline("p", f"steps: {{s: {{sql: {{{settings}}}}}}}")
        assert site.run("p").error is None

    first, second = "TIMESTAMP '2026-03-01 10:00:00'", "TIMESTAMP '2026-03-02 10:00:00'"
    null = "CAST(NULL AS TIMESTAMP)"
    write([(first, 1), (second, 2), (null, 3)])
    write([("TIMESTAMP '2026-03-02 23:00:00'", 4), (second, 5)])
    assert table(site, "v") == [(1,), (3,), (4,), (5,)]
    write([(null, 6)])
    assert table(site, "v") == [(1,), (4,), (5,), (6,)]


def changes(rng):
    """Files of (id, at, v, op), with repeats, ties, deletions and missing times."""
    return [
        [
            (
                rng.randint(1, 4),
                rng.choice([None, *range(6)]),
                rng.choice("aab"),
                rng.choice("UUUD"),
            )
            for _ in range(8)
        ]
        for _ in range(4)
    ]


def in_time(files):
    """The sort is stable, so of rows with one time the later upload and line comes last."""
    return sorted((r for rows in files for r in rows), key=lambda r: -1 if r[1] is None else r[1])


def deliver_changes(site, rng, mode, files):
    loading(
        site,
        f"mode: {mode}, keys: id, order_by: at, delete_marker: {{column: op, values: [D]}}, "
        "columns: {id: INT64, at: INT64, v: STRING, op: STRING}",
    )
    deliver_shuffled(
        site, rng, [(f"{9 - n}.csv", csv("id,at,v,op", f)) for n, f in enumerate(files)]
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_merge_with_deletions_is_the_same_in_any_order(site, seed):
    rng = random.Random(seed)
    files = changes(rng)
    deliver_changes(site, rng, "merge", files)
    last = {row[0]: row for row in in_time(files)}
    expected = sorted((row for row in last.values() if row[3] != "D"), key=repr)
    assert table(site, "id, `at`, v, op") == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_a_history_is_the_same_in_any_order(site, seed):
    rng = random.Random(seed)
    files = changes(rng)
    deliver_changes(site, rng, "history", files)
    expected, current = [], {}
    for key, at, v, op in {row[:2]: row for row in in_time(files)}.values():
        if key in current and (op == "D" or current[key][1] != v):
            expected.append((*current.pop(key), at, False))
        if op != "D":
            current.setdefault(key, (key, v, at))
    expected += [(*version, None, True) for version in current.values()]
    assert table(site, "id, v, _valid_from, _valid_to, _is_current") == sorted(expected, key=repr)


def test_a_late_file_splits_a_version_that_was_confirmed_after_it(site):
    loading(site, "mode: history, keys: id, order_by: day")
    for day, v in [(1, "x"), (3, "x"), (2, "y")]:
        assert counts(site.upload(f"landing/{day}.csv", f"id,day,v\n1,2026-03-0{day},{v}\n")) == (
            1,
            0,
        )
    assert table(site, "_valid_from, _valid_to, v") == [
        ("2026-03-01", "2026-03-02", "x"),
        ("2026-03-02", "2026-03-03", "y"),
        ("2026-03-03", None, "x"),
    ]


def test_a_history_follows_upload_times_and_new_columns(site):
    loading(site, "mode: history, keys: id, partition_by: _valid_from")
    site.upload("landing/a.csv", "id,v\n1,a\n2,b\n")
    run = site.upload("landing/b.csv", "id,v,w\n1,a,\n2,c,\n2,b,new\n")
    assert counts(run) == (2, 1)
    assert table(site, "id, v, w, _is_current, _valid_from = _uploaded_at") == [
        (1, "a", None, True, True),
        (2, "b", "new", True, True),
        (2, "b", None, False, True),
    ]


def test_a_history_refuses_a_table_that_was_loaded_otherwise(site):
    loading(site, "mode: append")
    site.upload("landing/a.csv", "id,v\n1,a\n")
    loading(site, "mode: history, keys: id")
    assert "not loaded as a history" in site.upload("landing/b.csv", "id,v\n1,b\n").error


def test_an_older_row_cannot_bring_back_a_deleted_one_and_a_newer_can(site):
    loading(site, "mode: merge, keys: id, order_by: at, delete_marker: gone")
    site.upload("landing/a.csv", "id,at,gone\n1,1,false\n2,1,false\n")
    assert counts(site.upload("landing/b.csv", "id,at,gone\n1,5,true\n3,5,true\n")) == (1, 1)
    assert counts(site.upload("landing/c.csv", "id,at,gone\n1,4,false\n3,6,\n")) == (1, 1)
    assert table(site, "id, `at`") == [(2, 1), (3, 6)]


def test_a_corrected_file_replaces_its_earlier_upload_in_any_order(site):
    loading(site, "on_reupload: replace")
    uploads = [("a", [1, 2]), ("b", [3]), ("a", [4]), ("a", [1, 2]), ("b", [5, 6])]
    files = [(f"{name}.csv", csv("v", zip(values))) for name, values in uploads]
    deliver_shuffled(site, random.Random(3), files)
    assert table(site, "v") == [(1,), (2,), (5,), (6,)]


@pytest.mark.parametrize(
    ("keys", "is_pruned", "expected"),
    [("[id, day]", True, [("a",), ("c",), ("d",)]), ("id", False, [("c",), ("d",)])],
)
def test_a_merge_prunes_only_where_no_key_can_be_doubled(site, keys, is_pruned, expected):
    loading(site, f"mode: merge, keys: {keys}, partition_by: day")
    site.upload("landing/a.csv", "id,day,v\n1,2026-03-01,a\n2,2026-03-02,b\n")
    run = site.upload("landing/b.csv", "id,day,v\n1,2026-03-03,c\n2,2026-03-02,d\n")
    assert ("_target.`day` BETWEEN @low AND @high" in run.steps["s"].sql) == is_pruned
    assert table(site, "v") == expected


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ("load: {table: a.b, mode: replace_partitions}", "needs `partition_by`"),
        ("load: {table: a.b, mode: history}", "needs `keys`"),
        ("load: {table: a.b, mode: history, keys: [a, b], order_by: b}", "a key cannot"),
        ("load: {table: a.b, delete_marker: gone}", "needs `mode: merge`"),
        ("load: {table: a.b, mode: replace, on_reupload: replace}", "no effect"),
        ("sql: {query: SELECT 1, table: a.b, mode: view, cluster_by: a}", "holds no rows"),
    ],
)
def test_settings_that_do_not_fit_the_mode_are_refused(site, step, problem):
    site.write({"pipelines/p.yaml": f"steps: {{s: {{{step}}}}}"})
    [found] = site.problems()
    assert problem in found


@pytest.mark.parametrize("seed", SEEDS)
def test_a_merge_of_files_with_different_columns_is_as_if_each_came_alone(site, seed):
    rng = random.Random(seed)
    loading(site, "mode: merge, keys: id, delete_marker: gone", batch="window: 1d")
    site.upload("landing/0.csv", csv("id,gone,a,b", [(n, False, 0, 0) for n in range(8)]))
    expected = {n: {"a": 0, "b": 0} for n in range(8)}
    for number, columns in enumerate(rng.sample(["ab", "a", "b", "a", ""], 5), 1):
        rows = [
            (rng.randrange(10), rng.random() < 0.2, *(rng.choice([number, None]) for _ in columns))
            for _ in range(6)
        ]
        site.put(f"landing/{number}.csv", csv(",".join(["id", "gone", *columns]), rows))
        for key, gone, *cells in rows:
            expected[key] = {} if gone else expected.get(key, {}) | {"id": key}
            expected[key] |= {} if gone else dict(zip(columns, cells, strict=True))
    site.drain()
    assert [len(run.files) for run in site.runs()] == [5, 1]
    rows = [(key, row.get("a"), row.get("b")) for key, row in expected.items() if row]
    assert table(site, "id, a, b") == sorted(rows, key=repr)
