import json

import pytest

from headrace.deploy.needs import needs_of
from tests.corrections.test_fix import HEADER, ORIGINAL, RIGHT, ROWS, TYPED, WHOLE, held
from tests.files.reading import loading

PLACES = {"to": "landing/done", "errors_to": "errors/"}


def folders(site, bucket):
    return [each.name.rpartition("/")[0] for each in site.services.objects.list(bucket, "")]


def test_a_moved_file_triggers_nothing_and_is_still_found(site):
    loading(site, TYPED | {"mode": "merge", "keys": "id", "archive": PLACES})
    run = site.upload("landing/in/a.csv", ORIGINAL)
    later = site.upload("landing/in/a.csv", HEADER + "1,99\n")
    assert (folders(site, "landing"), len(site.runs())) == (["done/in"] * 2, 2)
    assert site.replay("landing/in/")[0].error is None
    site.fix(run, ROWS)
    site.undo(later)
    assert (held(site), folders(site, "landing")) == (RIGHT, ["done/in"] * 2)


@pytest.mark.parametrize("action", ["move", "copy"])
def test_a_refused_file_goes_to_the_errors_until_it_is_loaded(site, action):
    loading(site, {"columns": TYPED["columns"], "archive": PLACES | {"action": action}})
    run = site.upload("landing/in/a.csv", ORIGINAL)
    left = ["in"] * (action == "copy")
    assert (folders(site, "errors"), folders(site, "landing")) == (["in"], left)
    site.fix(run, WHOLE, whole=True)
    assert (site.retry(run).error, held(site)) == (None, RIGHT)
    assert (folders(site, "errors"), folders(site, "landing")) == ([], ["done/in", *left])


def test_a_load_with_from_passes_over_its_archive_and_finds_its_files_again(site):
    load = {"table": "raw.t", "from": "landing/**", "allow_empty": True, "archive": "landing/done/"}
    site.pipeline("p", json.dumps({"steps": {"s": {"load": load}}}))
    site.put("landing/a.csv", WHOLE)
    run = site.run("p")
    assert site.run("p").steps["s"].rows_read == 0
    assert site.retry_from(run, "s").steps["s"].rows_loaded == 4
    assert (held(site), folders(site, "landing")) == (RIGHT, ["done"])


def test_another_step_and_a_duplicate_follow_the_move(site):
    steps = {"s": {"load": {"table": "raw.t", "archive": "archive"}}}
    steps["u"] = {"needs": "s", "load": {"table": "raw.u"}}
    trigger = {"upload": {"bucket": "landing", "match": "*"}}
    site.pipeline("p", json.dumps({"trigger": trigger, "steps": steps}))
    site.upload("landing/a.csv", WHOLE)
    assert site.upload("landing/a.csv", WHOLE).state == "skipped"
    assert (held(site, "raw.u"), folders(site, "landing")) == (RIGHT, [])


@pytest.mark.parametrize("action", ["move", "copy"])
def test_the_worker_may_delete_from_the_source_only_for_a_move(site, action):
    loading(site, {"archive": {"to": "archive/", "action": action}})
    assert needs_of(site.app.manifest()).buckets == {"archive": True, "landing": action == "move"}
