"""Compressed files and zip archives."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from functools import partial

import pytest

from headrace.files.readers import archives
from headrace.files.readers.compression import zstd
from tests.files.reading import as_parquet, loading, read, refusal, workbook, zipped
from tests.harness.uploads import replay_all

CSV = b"id,v\n" + b"".join(b"%d,x%d\n" % (n, n * n) for n in range(300))
COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstd.compress,
}
METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]


def with_origins(site, columns="id, v"):
    return site.tuples(f"SELECT {columns}, _source_member, _source_line FROM raw.t ORDER BY 1, 2")


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_a_compressed_file_reads_like_a_plain_one_also_in_several_streams(kind):
    compress, rows = COMPRESSORS[kind], read(CSV).rows
    assert read(compress(CSV), "misnamed.dat").rows == rows
    assert read(compress(CSV[:999]) + compress(CSV[999:]) + bytes(4)).rows == rows
    assert read(compress(b"")).rows == []


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_a_compressed_file_that_is_cut_or_damaged_in_a_later_stream_is_refused(kind):
    first, second = COMPRESSORS[kind](CSV[:999]), COMPRESSORS[kind](CSV[999:])
    for content in (first[:20], first[:-1], first + second[:-9], first + b"?" + second[1:]):
        assert f"damaged {kind} file" in refusal(content)


@pytest.mark.parametrize("method", METHODS)
def test_a_zip_is_read_whatever_its_method_and_refused_if_a_byte_has_changed(method):
    content = bytearray(zipped({"a.csv": CSV}, method))
    assert read(bytes(content), "a.zip").rows == read(CSV).rows
    content[400] ^= 1
    assert "zip archive is damaged" in refusal(bytes(content), "a.zip")


def test_a_zip_that_is_cut_anywhere_is_refused():
    content = zipped({"in.zip": zipped({"a.csv": "id\n1\n"}), "b.csv": "id\n2\n"}, 0)
    for length in range(1, len(content)):
        assert "the zip archive" in refusal(content[:length], "a.zip", read={"members": "*.csv"})


@pytest.mark.parametrize(
    ("member", "content"),
    [
        ("a.CSV.gz", gzip.compress(b"id\n1\n")),
        ("dir\\a.jsonl", '{"id": 1}'),
        ("a.xlsx", workbook(("S", [["id"], [1]]))),
        ("a.parquet", as_parquet({"id": [1]})),
    ],
    ids=lambda value: str(value)[:12],
)
def test_the_only_data_file_is_found_among_what_people_add(member, content):
    others = dict.fromkeys(["dir/", "__MACOSX/._a", ".DS_Store", "README.txt", "terms.pdf"], "")
    result = read(zipped(others | {member: content}), "a.zip")
    assert result.rows == [(1,)]
    assert "and not README.txt, terms.pdf" in result.staging.notes[0]


def test_a_workbook_is_one_under_any_name():
    assert read(workbook(("S", [["id"], [1]])), "a.zip", read={"members": "*"}).rows == [(1,)]


def twice():
    data = io.BytesIO(zipped({"a.csv": "id\n1\n"}))
    with zipfile.ZipFile(data, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("a.csv", "id\n2\n")
    return data.getvalue()


def with_byte(offset, value):
    content = bytearray(zipped({"a.csv": CSV}))
    content[content.rindex(b"PK\x01\x02") + offset] = value
    return bytes(content)


def swollen():
    return gzip.compress(b"a\n") + gzip.compress((b"b" * 99_999 + b"\n") * 100) * 4


REFUSED = {
    "several files: a.csv, b.csv": lambda: zipped({"a.csv": CSV, "b.csv": CSV}),
    "without a file": lambda: zipped({}),
    "a.csv twice": twice,
    "password": lambda: with_byte(8, 1),
    "deflate64": lambda: with_byte(10, 9),
    "expands to over": lambda: with_byte(27, 0x70),
    "in.zip is a nested": lambda: zipped({"in.zip": zipped({"a.csv": CSV})}),
    "in.dat is a nested": lambda: zipped({"in.dat": zipped({"a.csv": CSV})}),
    "nested archive": lambda: gzip.compress(zipped({"a.csv": CSV})),
    "compressed twice": lambda: bz2.compress(gzip.compress(CSV)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_an_archive_that_cannot_be_loaded_says_why(cause):
    assert cause in refusal(REFUSED[cause](), "a.zip")


def test_compressed_members_share_the_limit_of_their_archive():
    content = zipped(dict.fromkeys(["a.gz", "b.gz"], swollen()))
    assert "a.zip expands to over" in refusal(content, "a.zip", read={"members": "*"})


@pytest.mark.parametrize("count", [4, 100])
def test_too_many_members_are_refused(monkeypatch, count):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 3)
    assert "over 3 members" in refusal(zipped({f"{n}.csv": "" for n in range(count)}))


def test_a_glob_that_matches_nothing_lists_the_members():
    message = refusal(zipped({"out/a.csv": CSV}), "a.zip", read={"members": "*.csv"})
    assert "read.members). It has out/a.csv" in message


def test_one_bad_member_fails_the_archive_and_is_named():
    content = zipped({"a.csv": "id\n1\n", "b.csv": "id\n2\nx\n"})
    message = refusal(content, "a.zip", columns={"id": "INT64"}, read={"members": "*"})
    assert message.startswith("a.zip/b.csv line 3, column id")
    assert "1 of its 3 rows" in message


def test_members_share_their_types_and_a_batch_may_mix_archives_with_plain_files():
    content = zipped({"a.csv": "id\n2\n", "b.csv": "id\nx\n"})
    result = read({"a.csv": "id\n1\n", "b.zip": content}, read={"members": "*"})
    assert result.frame.select("id", "_source_uri", "_source_member").rows() == [
        ("1", "gs://b/a.csv", None),
        ("2", "gs://b/b.zip", "a.csv"),
        ("x", "gs://b/b.zip", "b.csv"),
    ]


@pytest.mark.parametrize("mode", ["merge", "history"])
def test_the_last_member_by_name_wins_and_a_plain_file_clears_the_member(site, mode):
    step = {"mode": mode, "keys": "id", "delete_marker": "gone", "read": {"members": "*"}}
    loading(site, step | {"columns": {"id": "INT64", "v": "STRING", "gone": "BOOL"}})
    current = "SELECT id, v, _source_member, _source_line FROM raw.t WHERE "
    current += "_is_current ORDER BY 1" if mode == "history" else "TRUE ORDER BY 1"
    site.upload("landing/0.csv", "id,v,gone\n1,old,\n4,old,true\n")
    members = {"b.csv": "id,v,gone\n1,b,\n3,b,true\n", "a.csv": "id,v,gone\n2,a,\n1,a,\n3,a,\n"}
    run = site.upload("landing/a.zip", zipped(members))
    assert run.error is None
    assert site.tuples(current) == [(1, "b", "b.csv", 2), (2, "a", "a.csv", 2)]
    assert site.upload("landing/c.csv", "id,v,gone\n1,c,\n").error is None
    assert site.tuples(current) == [(1, "c", None, 2), (2, "a", "a.csv", 2)]


def test_a_member_that_lacks_a_column_leaves_it_as_it_is_in_a_merge(site):
    loading(site, {"mode": "merge", "keys": "id", "read": {"members": "*"}})
    site.upload("landing/0.csv", "id,v,w\n1,old,kept\n2,old,old\n")
    site.upload("landing/a.zip", zipped({"a.csv": "id,v,w\n2,a,\n", "b.csv": "id,v\n1,b\n"}))
    assert with_origins(site, "v, w") == [("a", None, "a.csv", 2), ("b", "kept", "b.csv", 2)]


def test_two_pipelines_append_their_own_members_to_one_table(site):
    for name in "ab":
        step = {"load": {"table": "raw.t", "read": {"members": f"{name}.csv"}}}
        trigger = {"upload": {"bucket": "landing", "match": "*"}}
        site.pipeline(name, json.dumps({"trigger": trigger, "steps": {"s": step}}))
    content = zipped({"a.csv": "id,v\n1,a\n", "b.csv": "id,v\n2,b\n"})
    upload = partial(site.put, "landing/x.zip", content)
    for action in (upload, upload, partial(replay_all, site, "x.zip")):
        action()
        site.drain()
        assert with_origins(site) == [(1, "a", "a.csv", 2), (2, "b", "b.csv", 2)]


@pytest.mark.parametrize("bad", [["b"], ["a", "b"]])
def test_rejects_name_their_member_and_are_exported_in_a_form_that_loads(site, headrace, bad):
    columns = {"id": "INT64", "v": "INT64"}
    step = {"columns": columns, "max_rejected": 2, "read": {"members": "out/*.csv"}}
    loading(site, step)
    members = {
        "out/a.csv": f"id,v\n1,{'x' if 'a' in bad else 1}\n",
        "out/b.csv": "v;id\nx;2\n3;3\n",
    }
    run = site.upload("landing/x.zip", zipped(members))
    listed = json.loads(headrace("rejects", run.id, "--json", "--out", "fix").stdout)
    assert [(each["file"], each["member"], each["line"]) for each in listed] == [
        ("gs://landing/x.zip", f"out/{name}.csv", 2) for name in bad
    ]
    assert "gs://landing/x.zip/out/b.csv" in headrace("rejects", run.id, "--out", "fix").stdout
    [path] = (headrace.root / "fix").iterdir()
    assert path.name == ("b.csv" if len(bad) == 1 else "x.zip")
    again = read(path.read_bytes(), path.name, **step | {"columns": columns | {"v": "STRING"}})
    assert again.rows == [(1, "x"), (2, "x")][-len(bad) :]


def test_an_archive_is_not_left_to_bigquery(site):
    loading(site, {"direct_above": 1})
    assert "but it is a zip archive" in site.upload("landing/a.zip", zipped({"a.csv": CSV})).error
