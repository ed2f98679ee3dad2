"""What both object stores promise."""

import io
import itertools
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from werkzeug import Response

from headrace.adapters import PROVIDERS
from headrace.core.errors import ObjectMissing
from headrace.local.folder_store import FolderStore
from headrace.ports.services import Services
from tests.harness.loopback import deployment, fake_gcs, google_error, make_bucket, served

_buckets = (f"bucket-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def gcs():
    with fake_gcs() as url:
        yield url


@pytest.fixture
def bucket():
    return next(_buckets)


@pytest.fixture(params=["folder", pytest.param("gcs", marks=pytest.mark.servers)])
def store(request, tmp_path, bucket):
    if request.param == "folder":
        return FolderStore(tmp_path)
    url = request.getfixturevalue("gcs")
    make_bucket(url, bucket)
    return Services(deployment(storage=url), PROVIDERS).objects


def test_of_racing_creators_exactly_one_wins(store, bucket):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda n: store.create(bucket, "a/b", b"%d" % n), range(8)))
    assert won.count(True) == 1
    assert store.read(bucket, "a/b") == b"%d" % won.index(True)


def test_what_is_absent_is_no_error(store, bucket):
    store.delete(bucket, "a/b")
    assert (store.read(bucket, "a/b"), store.stat(bucket, "a/b")) == (None, None)
    assert list(store.list(bucket, "a/")) == []


# fake-gcs-server ignores the precondition of a delete, so each store shows it in its own way.
def test_a_generation_in_a_folder_is_deleted_only_while_it_is_the_live_one(tmp_path, bucket):
    store = FolderStore(tmp_path)
    old = store.write(bucket, "a", io.BytesIO(b"old"))
    new = store.write(bucket, "a", io.BytesIO(b"new"))
    store.delete(bucket, "a", old.generation)
    assert store.read(bucket, "a") == b"new"
    for _ in range(2):
        store.delete(bucket, "a", new.generation)
        assert store.stat(bucket, "a") is None


def test_a_delete_on_gcs_carries_the_generation_as_its_precondition():
    calls = []

    def gcs(request):
        if request.method == "DELETE":
            calls.append(request.args)
        return google_error(412, "FAILED_PRECONDITION")

    with served(gcs) as url:
        Services(deployment(storage=url), PROVIDERS).objects.delete("b", "a", "7")
    [arguments] = calls
    assert (arguments["ifGenerationMatch"], arguments.get("generation")) == ("7", None)


def test_a_generation_stays_readable_after_an_overwrite(store, bucket):
    old = store.write(bucket, "a", io.BytesIO(b"123456789"))
    new = store.write(bucket, "a", io.BytesIO(b"new"))
    assert store.stat(bucket, "a").generation == new.generation != old.generation
    with store.open(old) as stream:
        assert stream.read() == b"123456789"
    assert store.checksum(old) == "4waSgw=="  # CRC32C's published check value


def test_a_generation_that_never_was_is_missing(store, bucket):
    version = replace(store.write(bucket, "a", io.BytesIO(b"x")), generation="7")
    with pytest.raises(ObjectMissing), store.open(version) as stream:
        stream.read()


def test_a_large_object_is_read_at_any_place(store, bucket):
    data = random.Random(1).randbytes(9_000_000)
    with store.open(store.write(bucket, "ü a+b%20.bin", io.BytesIO(data))) as stream:
        stream.seek(-10, io.SEEK_END)
        assert stream.read() == data[-10:]
        stream.seek(0)
        assert stream.read() == data


def test_listings_are_in_the_order_of_names(store, bucket):
    names = ["p/a-1", "p/a/1", "p/a/2", "p/a0", "p/b/1", "q"]
    for name in reversed(names):
        store.create(bucket, name, b"x")
    assert [found.name for found in store.list(bucket, "p/a")] == names[:4]
    assert [found.name for found in store.list(bucket, "p/", limit=2)] == names[:2]
    assert list(store.folders(bucket, "p/")) == ["a", "b"]
    store.delete(bucket, "p/b/1")
    assert list(store.folders(bucket, "p/")) == ["a"]


@pytest.mark.parametrize("count", [1, 33, 70])
def test_any_number_of_parts_compose_in_their_order_and_leave_nothing_else(store, bucket, count):
    parts = [store.write(bucket, f"p/{n}", io.BytesIO(b"%d," % n)) for n in range(count)]
    whole = store.compose(parts, "whole")
    assert store.read(bucket, "whole") == b"".join(b"%d," % n for n in range(count))
    assert [found.generation for found in store.list(bucket, "w")] == [whole.generation]


def test_a_copy_takes_the_place_of_the_generation_that_it_names(store, bucket):
    one, two = (store.write(bucket, name, io.BytesIO(name.encode())) for name in ("one", "two"))
    first = store.copy(one, bucket, "out", replacing=None, media_type="text/csv")
    second = store.copy(two, bucket, "out", replacing=first.generation, media_type="text/csv")
    assert store.stat(bucket, "out").generation == second.generation
    assert store.checksum(second) == store.checksum(two)


# fake-gcs-server ignores the precondition of a copy, so each store shows it in its own way.
def test_of_racing_copies_into_a_folder_exactly_one_wins(tmp_path):
    store = FolderStore(tmp_path)
    source = store.write("a", "source", io.BytesIO(b"x"))

    def copy(_):
        return store.copy(source, "b", "out", replacing=None, media_type="text/csv")

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(copy, range(8))).count(None) == 7


def test_each_call_of_a_long_copy_on_gcs_carries_the_precondition(tmp_path):
    calls = []

    def gcs(request):
        if "/rewriteTo/" not in request.path:
            return google_error(404, "NOT_FOUND")
        calls.append({**request.args, **request.json})
        if len(calls) > 1:
            return google_error(412, "FAILED_PRECONDITION")
        more = {"done": False, "rewriteToken": "t", "totalBytesRewritten": "1", "objectSize": "2"}
        return Response(json.dumps(more), content_type="application/json")

    source = FolderStore(tmp_path).write("a", "source", io.BytesIO(b"xy"))
    with served(gcs) as url:
        store = Services(deployment(storage=url), PROVIDERS).objects
        assert store.copy(source, "b", "out", replacing=None, media_type="text/csv") is None
    sent = [(c["ifGenerationMatch"], c["sourceGeneration"], c["contentType"]) for c in calls]
    assert sent == [("0", source.generation, "text/csv")] * 2
    assert calls[1]["rewriteToken"] == "t"
