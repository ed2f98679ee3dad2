"""Counting what Google would bill."""

import io
from collections import Counter
from contextlib import contextmanager

from msgspec.structs import replace
from werkzeug.test import Client

from headrace.handlers.app import App
from headrace.local.web import function_apps
from headrace.ports.services import Services

PAGE = 1000
# The client reads and uploads in pieces of this size.
CHUNK = 8 * 1024 * 1024


class Meter:
    """An ObjectStore that bills as GCS does. A call that it has no price for is an error."""

    def __init__(self, store):
        self._store = store
        self.bill = Counter()
        self.record_bytes = 0

    def create(self, bucket, name, data):
        self.bill["A", "create"] += 1
        self.record_bytes += len(data)
        return self._store.create(bucket, name, data)

    def __getattr__(self, method):
        kind = {"write": "A", "read": "B", "stat": "B", "checksum": "B"}
        price = (kind | {"delete": "free"})[method]

        def call(*arguments):
            self.bill[price, method] += 1
            return getattr(self._store, method)(*arguments)

        return call

    def list(self, *arguments, **options):
        return self._paged(self._store.list(*arguments, **options))

    def folders(self, *arguments):
        return self._paged(self._store.folders(*arguments))

    def _paged(self, entries):
        self.bill["A", "list"] += 1
        for position, entry in enumerate(entries):
            self.bill["A", "list"] += position > 0 and position % PAGE == 0
            yield entry

    @contextmanager
    def open(self, version):
        with self._store.open(version) as stream:
            yield io.BufferedReader(_Ranges(stream, self.bill), CHUNK)

    def total(self, price):
        return sum(count for (kind, _), count in self.bill.items() if kind == price)


class _Ranges(io.RawIOBase):
    """Each read that brings bytes is one request. The size is known, so the end costs none."""

    def __init__(self, stream, bill):
        self._stream, self._bill = stream, bill
        self.seek = stream.seek

    def readable(self):
        return True

    def seekable(self):
        return True

    def readall(self):
        data = self._stream.read()
        self._bill["B", "ranged read"] += bool(data)
        return data

    def readinto(self, buffer):
        count = self._stream.readinto(buffer)
        self._bill["B", "ranged read"] += bool(count)
        return count


class SlowJobs:
    """A Warehouse whose jobs, as on GCP, have a page and a bill, and run for several looks."""

    def __init__(self, warehouse, looks=3):
        self._warehouse, self._looks, self._looks_so_far = warehouse, looks, Counter()

    def __getattr__(self, method):
        call = getattr(self._warehouse, method)
        if method in ("job", "start_load", "start_query"):
            return lambda *arguments: self._slowed(call(*arguments))
        return call

    def _slowed(self, job):
        if job is None:
            return None
        self._looks_so_far[job.id] += 1
        is_done = job.done and self._looks_so_far[job.id] > self._looks
        return replace(job, done=is_done, url=f"https://jobs.test/{job.id}", bytes_billed=10**7)


def meter_site(site):
    """Give the site new functions, which remember nothing, and return their meter."""
    old, meter = site.services, Meter(site.services.objects)
    ports = {"ObjectStore": meter, "TaskQueue": old.queue}
    providers = {name: lambda _, port=port: port for name, port in ports.items()}
    providers["Warehouse"] = lambda _: SlowJobs(old.warehouse)
    app = App(Services(old.deployment, providers, old.clock), site.app.manifest)
    site.functions = {name: Client(each) for name, each in function_apps(app).items()}
    return meter
