import pytest

from tests.files.reading import loading

RENAMED = {"columns": {"id": "INT64", "total": {"type": "INT64", "renamed_from": "n"}}}
MODES = [{}, {"mode": "merge", "keys": "id"}, {"mode": "history", "keys": "id"}]


@pytest.mark.parametrize("mode", MODES)
def test_a_renamed_column_keeps_its_values_and_takes_either_header(site, mode):
    loading(site, mode)
    site.upload("landing/a.csv", "id,n\n1,10\n")
    loading(site, mode | RENAMED)
    assert "n to total" in site.upload("landing/b.csv", "id,total\n2,20\n").steps["s"].notes[0]
    assert site.upload("landing/c.csv", "id,N\n3,30\n").steps["s"].notes == []
    assert site.types("raw.t") == {"id": "INT64", "total": "INT64"}
    assert site.tuples("SELECT total FROM raw.t ORDER BY id") == [(10,), (20,), (30,)]


def test_a_merge_still_knows_which_rows_lacked_the_column(site):
    merge = {"mode": "merge", "keys": "id", "order_by": "at"}
    loading(site, merge)
    site.upload("landing/a.csv", "id,at,n\n1,1,10\n")
    site.upload("landing/b.csv", "id,at\n1,3\n")
    loading(site, merge | {"columns": RENAMED["columns"] | {"at": "INT64"}})
    site.upload("landing/c.csv", "id,at,total\n1,2,20\n")
    assert site.tuples("SELECT `at`, total FROM raw.t") == [(3, 20)]


def test_a_column_that_bigquery_cannot_rename_changes_nothing(site):
    loading(site, {"cluster_by": "n"})
    site.upload("landing/a.csv", "id,n\n1,10\n")
    loading(site, RENAMED)
    assert "cannot rename n" in site.upload("landing/b.csv", "id,n\n2,20\n").error
    assert site.tuples("SELECT id, n FROM raw.t") == [(1, 10)]
