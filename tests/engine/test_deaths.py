"""Dying at each outside call of a load in turn, against the embedded BigQuery itself."""

import contextlib
import itertools

import pytest

from headrace.ports.objects import ObjectStore
from headrace.ports.queue import TaskQueue
from headrace.ports.warehouse import Warehouse
from headrace.testing.world import Death, Remote


class Fuse:
    """Kills the instance just after one call has taken effect, which is just before the next."""

    def __init__(self):
        self.calls_left = None
        self.fatal_call = None

    def call(self, description, effect):
        if self.calls_left == 0:
            raise Death
        result = effect()
        if self.calls_left:
            self.calls_left -= 1
            if self.calls_left == 0:
                self.fatal_call = description.split()[0]
                raise Death
        return result


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("mode: append", [(1, "a"), (2, "a"), (2, "b"), (3, "b")]),
        ("mode: merge, keys: id", [(1, "a"), (2, "b"), (3, "b")]),
    ],
)
def test_a_death_at_any_call_gives_the_same_table(site, monkeypatch, mode, expected):
    site.pipeline(
        "p",
        f"""
        trigger: {{upload: {{bucket: landing, match: "{{t}}/*.csv"}}}}
        steps: {{s: {{load: {{table: "raw.{{{{ match.t }}}}", {mode}}}}}}}
        """,
    )
    fuse, use = Fuse(), site.services.use
    fused = {port: Remote(fuse, use(port)) for port in (ObjectStore, TaskQueue, Warehouse)}
    monkeypatch.setattr(site.services, "use", lambda port: fused.get(port) or use(port))
    fatal_calls = set()
    for calls in itertools.count(1):
        site.put(f"landing/t{calls}/a.csv", "id,v\n1,a\n2,a\n")
        site.drain()
        site.put(f"landing/t{calls}/b.csv", "id,v\n2,b\n3,b\n")
        fuse.calls_left, fuse.fatal_call = calls, None
        with contextlib.suppress(Death):
            site.drain()
        fuse.calls_left = None
        site.drain()
        assert site.tuples(f"SELECT id, v FROM raw.t{calls} ORDER BY id, v") == expected
        if fuse.fatal_call is None:
            break
        fatal_calls.add(fuse.fatal_call)
    assert {run.state for run in site.runs()} == {"succeeded"}
    assert {"create", "enqueue", "write", "start_load", "start_query", "drop_table"} <= fatal_calls
