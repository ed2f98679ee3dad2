import json

import pytest

from headrace.core.errors import UsageError
from headrace.state.runs import Journal
from headrace.steps.load.quarantine import rejected_files
from tests.files.reading import loading, workbook, zipped

HEADER = "id,n\n"
ORIGINAL = HEADER + "1,10\n2,x\n3,30\n4,y\n"
ROWS = HEADER + "2,20\n4,40\n"
WHOLE = HEADER + "1,10\n2,20\n3,30\n4,40\n"
RIGHT = [(1, 10), (2, 20), (3, 30), (4, 40)]
TYPED = {"columns": {"id": "INT64", "n": "INT64"}, "max_rejected": 2}


def held(site, table="raw.t"):
    return site.tuples(f"SELECT id, n FROM {table} ORDER BY 1, 2")


def exported(site, run):
    journal = Journal(site.services, run.id)
    [file] = rejected_files(journal)
    return file.to_fix(journal)


def pipeline(site, **steps):
    trigger = {"upload": {"bucket": "landing", "match": "*"}}
    site.pipeline("p", json.dumps({"trigger": trigger, "steps": steps}))


@pytest.fixture
def run(site):
    loading(site, TYPED)
    return site.upload("landing/a.csv", ORIGINAL)


def test_a_fix_touches_only_its_own_step(site):
    pipeline(
        site,
        typed={"load": {"table": "raw.t", **TYPED}},
        whole={"load": {"table": "raw.replaced", "mode": "replace"}},
        added={"load": {"table": "raw.added"}},
    )
    fix = site.fix(site.upload("landing/a.csv", ORIGINAL), ROWS)
    assert (fix.trigger, list(fix.steps), fix.steps["typed"].rows_loaded) == ("fix", ["typed"], 2)
    assert held(site) == RIGHT
    assert len(held(site, "raw.replaced")) == len(held(site, "raw.added")) == 4


def test_of_two_steps_with_rejected_rows_one_must_be_named(site):
    pipeline(site, **{name: {"load": {"table": f"raw.{name}", **TYPED}} for name in "tu"})
    run = site.upload("landing/a.csv", ORIGINAL)
    with pytest.raises(UsageError, match=r"--step.* has t, u"):
        site.fix(run, ROWS)
    site.fix(run, ROWS, step="u")
    assert (len(held(site)), held(site, "raw.u")) == (2, RIGHT)


def test_no_second_correction_and_no_repeat_doubles_a_row(site, run):
    for again in (
        lambda: site.fix(run, HEADER + "2,21\n4,41\n") and site.fix(run, ROWS),
        lambda: site.fix(run, ROWS.replace("\n", "\r\n")),
        lambda: site.retry_from(run, "s"),
        lambda: site.replay("landing/a.csv")[0],
        lambda: site.upload("landing/a.csv", ORIGINAL),
        lambda: site.replay("landing/a.csv")[0],
        lambda: site.fix(run, WHOLE, whole=True),
        lambda: site.fix(run, ROWS),
    ):
        assert (again().error, held(site)) == (None, RIGHT)
    assert site.read("landing/a.csv").decode() == ORIGINAL


@pytest.mark.parametrize("content", [WHOLE, HEADER + "1,10\n2,20\n4,40\n"])
def test_a_file_that_repeats_good_rows_is_refused_with_a_hint(site, run, content):
    assert "--whole" in site.fix(run, content).error
    assert held(site) == [(1, 10), (3, 30)]


def test_a_fix_of_an_old_file_does_not_overwrite_newer_rows(site):
    loading(site, TYPED | {"mode": "merge", "keys": "id"})
    old = site.upload("landing/a.csv", ORIGINAL)
    site.upload("landing/b.csv", HEADER + "2,99\n")
    site.fix(old, ROWS)
    assert held(site) == [(1, 10), (2, 99), (3, 30), (4, 40)]


def test_rows_keep_the_conventions_and_the_match_of_their_file_and_lead_to_both(site):
    columns = {
        "day": "DATE",
        "sum": "NUMERIC",
        "shop": {"type": "STRING", "value": "{{ match.s }}"},
    }
    loading(site, {"columns": columns, "max_rejected": 1}, match="{s}.csv")
    run = site.upload("landing/north.csv", "day;sum\n25/04/2026;12,5\n03/04/2026;x\n")
    fix = site.fix(run, "day;sum\n03/04/2026;1.234\n")
    [row] = site.query("SELECT * FROM raw.t WHERE _fix_uri IS NOT NULL")
    assert (row["day"], row["sum"], row["shop"]) == ("2026-04-03", "1234", "north")
    assert (row["_source_uri"], row["_source_line"]) == ("gs://landing/north.csv", 3)
    assert (row["_fix_uri"].endswith(f"{fix.id}/fix.csv"), row["_fix_line"]) == (True, 2)


def test_a_later_row_does_not_inherit_the_lineage_of_a_fix(site):
    loading(site, TYPED | {"mode": "merge", "keys": "id"})
    site.fix(site.upload("landing/a.csv", ORIGINAL), ROWS)
    site.upload("landing/b.csv", HEADER + "2,99\n")
    assert site.tuples("SELECT id FROM raw.t WHERE _fix_uri IS NOT NULL") == [(4,)]


def test_where_a_row_is_left_out_the_others_still_find_their_lines(site, run):
    site.fix(run, HEADER + "4,40\n")
    assert site.tuples("SELECT id, _source_line FROM raw.t ORDER BY 1") == [(1, 2), (3, 4), (4, 5)]


def test_a_fix_may_have_rejects_within_the_limit_and_be_fixed_itself(site, run):
    refused = site.fix(run, HEADER + "2,a\n4,b\n5,c\n")
    assert "max_rejected is 2" in refused.error
    first = site.fix(run, HEADER + "2,20\n4,z\n")
    assert (first.steps["s"].rows_rejected, exported(site, first)[1]) == (1, b"id,n\n4,z\n")
    site.fix(first, HEADER + "4,40\n")
    assert held(site) == RIGHT
    assert site.tuples("SELECT _source_line FROM raw.t WHERE id = 4") == [(5,)]


def test_a_mended_rule_counts_for_a_fix(site, run):
    loading(site, TYPED | {"read": {"null_values": ["x", "y"]}})
    site.fix(run, exported(site, run)[1])
    assert held(site) == [(1, 10), (2, None), (3, 30), (4, None)]


def test_a_file_that_failed_is_replaced_whole_and_its_run_can_then_finish(site):
    pipeline(
        site,
        s={"load": {"table": "raw.t", "columns": TYPED["columns"]}},
        after={"needs": "s", "sql": {"query": "SELECT id, n FROM raw.t", "table": "out.t"}},
    )
    run = site.upload("landing/a.csv", ORIGINAL)
    with pytest.raises(UsageError, match="--whole"):
        site.fix(run, ROWS)
    assert site.fix(run, WHOLE, whole=True).error is None
    assert (site.retry(run).error, held(site), held(site, "out.t")) == (None, RIGHT, RIGHT)
    site.undo(run)
    assert held(site) == []


def test_files_that_replace_as_one_load_together_once_the_bad_one_is_fixed(site):
    load = {"table": "raw.t", "from": "in/*.csv", "mode": "replace", "columns": TYPED["columns"]}
    site.pipeline("p", json.dumps({"steps": {"s": {"load": load}}}))
    site.put("in/a.csv", HEADER + "1,10\n3,30\n")
    site.put("in/b.csv", HEADER + "2,x\n")
    assert site.fix(site.run("p"), ROWS, whole=True).error is None
    assert held(site) == RIGHT
    assert (site.run("p").error, held(site)) == (None, RIGHT)


LINES = [{"id": 1, "n": 10}, {"id": 2, "n": "x"}, {"id": 3, "n": 30}, {"id": 4, "n": "y"}]
PARTS = "".join(f"<p><id>{row['id']}</id><n>{row['n']}</n></p>" for row in LINES)
FORMS = {
    "title.csv": ("Report\n\n" + ORIGINAL + "Total,40\n", {"header_row": 3, "footer_rows": 1}),
    "trailer.csv": (ORIGINAL + "T,4,end\n", {"trailer": {"rows": 2}}),
    "envelope.json": (json.dumps({"data": LINES}), {"records": "data"}),
    "parts.xml": (f"<all>{PARTS}</all>", {"records": "all.p"}),
    "fixed.txt": ("id n \n1  10\n2  x \n3  30\n4  y \n", {"widths": [3, 2]}),
    "two.zip": (
        zipped({"a.csv": HEADER + "1,10\n2,x\n", "b.csv": HEADER + "3,30\n4,y\n"}),
        {"members": "*"},
    ),
    "book.xlsx": (workbook(("S", [["id", "n"], *(row.values() for row in LINES)])), {"sheet": "S"}),
}


@pytest.mark.parametrize("name", FORMS)
def test_rows_come_back_as_they_were_exported_or_under_the_header_alone(site, name):
    content, read = FORMS[name]
    loading(site, TYPED | {"read": read})
    run = site.upload(f"landing/{name}", content)
    unchanged = site.fix(run, *reversed(exported(site, run)))
    assert (unchanged.error, unchanged.steps["s"].rows_rejected) == (None, 2)
    assert (site.fix(run, ROWS).error, held(site)) == (None, RIGHT)


def test_a_file_that_bigquery_read_can_be_fixed(site):
    loading(site, TYPED | {"direct_above": "1B"})
    site.fix(site.upload("landing/a.csv", ORIGINAL), ROWS)
    assert held(site) == RIGHT


def test_of_two_fixes_the_later_wish_wins_in_whatever_order_they_run(site, run):
    site.start_fix(run, HEADER + "2,21\n4,41\n")
    earlier = site.next_delivery()
    site.workspace.outbox.acknowledge(earlier)
    site.fix(run, ROWS)
    site.deliver(earlier)
    site.drain()
    assert held(site) == RIGHT


def test_a_run_without_rejects_or_an_undone_one_says_why_it_takes_no_fix(site, run):
    with pytest.raises(UsageError, match="rejected nothing"):
        site.fix(site.upload("landing/b.csv", ROWS), ROWS)
    site.undo(run)
    with pytest.raises(UsageError, match="--restore"):
        site.fix(run, ROWS)
