"""What users do, and what they must then find, whatever went wrong in between.

To add a scenario, put its pipelines in `project/` and write a generator here. It schedules what
users do, and a bare `yield` then lets all of that happen, until every run has ended. After that it
yields pairs of what it finds and what it expects, and may go on to another round.
"""

import io
from datetime import date

import xlsxwriter

from headrace.state.records import Status
from tests.simulation.world import START

SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


@scenario
def append(cloud):
    cloud.upload(1, "append/a.csv", [(1, "a"), (2, "a")])
    cloud.upload(1.1, "append/b.csv", [(2, "b")])
    cloud.upload(2.5, "append/a.csv", [(1, "a"), (2, "a")])
    yield
    yield cloud.warehouse.content("raw.appended", "id", "v"), [(1, "a"), (2, "a"), (2, "b")]
    yield cloud.warehouse.content("raw.audit", "name"), [("append/a.csv",), ("append/b.csv",)]


@scenario
def merge(cloud):
    cloud.upload(1, "merge/c.csv", [(1, "old"), (2, "old")])
    cloud.upload(1.1, "merge/b.csv", [(1, "new"), (3, "old")])
    cloud.upload(2, "merge/a.csv", [(3, "first"), (3, "new")])
    yield
    yield cloud.warehouse.content("raw.merged", "id", "v"), [(1, "new"), (2, "old"), (3, "new")]


@scenario
def replace(cloud):
    cloud.upload(1, "replace/b.csv", [(1, "old"), (2, "old")])
    cloud.upload(1.1, "replace/a.csv", [(3, "new")])
    yield
    yield cloud.warehouse.content("raw.replaced", "id", "v"), [(3, "new")]


@scenario
def batch(cloud):
    for number, seconds in enumerate([1, 30, 59.9, 61]):
        cloud.upload(seconds, f"batch/{number}.csv", [(number, "x")])
    yield
    yield cloud.warehouse.content("raw.batched", "id"), [(0,), (1,), (2,), (3,)]


@scenario
def outside(cloud):
    for seconds in (0.2, 0.9, 60.1):
        cloud.tick(seconds, "outside")
    yield
    ticks = ["2026-03-01T06:01:00+00:00", "2026-03-01T06:02:00+00:00"]
    for service, purposes in (
        (cloud.airflow, ticks),
        (cloud.dataproc, [f"{tick} {item}" for tick in ticks for item in "ab"]),
    ):
        yield sorted(work.purpose for work in service.started if work.state != "failed"), purposes
    yield cloud.dataproc.leftovers(), []


@scenario
def history(cloud):
    files = {
        "a": [(1, "a", "2026-01-01", False), (1, "a", "2026-01-05", False)],
        "b": [(1, "b", "2026-01-03", False), (2, "a", "2026-01-01", False)],
        "c": [(2, "a", "2026-01-02", True)],
    }
    for name, rows in files.items():
        cloud.upload(1, f"history/{name}.csv", rows, "id,v,day,is_gone")
    yield
    first, second, third, fifth = (date(2026, 1, day) for day in (1, 2, 3, 5))
    versions = [(1, first, third, "a"), (1, third, fifth, "b"), (1, fifth, None, "a")]
    found = cloud.warehouse.content("raw.history", "id", "_valid_from", "_valid_to", "v")
    yield found, [*versions, (2, first, second, "a")]


@scenario
def deletes(cloud):
    cloud.upload(1, "deletes/a.csv", [(1, "old"), (2, "old"), (3, "old")])
    cloud.upload(1.1, "deletes/b.csv", [(1, "gone"), (2, "gone")])
    cloud.upload(1.2, "deletes/c.csv", [(2, "back")])
    yield
    yield cloud.warehouse.content("raw.remaining", "id", "v"), [(2, "back"), (3, "old")]


@scenario
def partitions(cloud):
    cloud.upload(1, "partitions/a.csv", [("2026-01-01", "a"), ("2026-01-02", "a")], "day,v")
    cloud.upload(1.1, "partitions/b.csv", [("2026-01-02", "b"), ("2026-01-03", "b")], "day,v")
    cloud.upload(1.2, "partitions/c.csv", [("2026-01-03", "c")], "day,v")
    yield
    expected = [(date(2026, 1, day), v) for day, v in enumerate("abc", 1)]
    yield cloud.warehouse.content("raw.partitioned", "day", "v"), expected


@scenario
def missing_column(cloud):
    cloud.upload(1, "patches/a.csv", [(1, "a", "a"), (2, "a", "a")], "id,v,w")
    cloud.upload(1.1, "patches/b.csv", [(1, "b")], "id,w")
    cloud.upload(1.2, "patches/c.csv", [(1, "c"), (2, "c")], "id,v")
    yield
    yield cloud.warehouse.content("raw.patched", "id", "v", "w"), [(1, "c", "b"), (2, "c", "a")]


@scenario
def two_sheets(cloud):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        book.set_properties({"created": START})
        for name in ("north", "south"):
            book.add_worksheet(name).write_column(0, 0, ["v", name])
    # The second upload is a duplicate for both pipelines.
    cloud.put(1, "sheets/book.xlsx", file.getvalue())
    cloud.put(3, "sheets/book.xlsx", file.getvalue())
    yield
    yield cloud.warehouse.content("raw.sheets", "v"), [("north",), ("south",)]


@scenario
def two_tables(cloud):
    for number, table in enumerate("aba"):
        cloud.upload(1 + number, f"tables/{table}/{number}.csv", [(number, "x")])
    yield
    yield [cloud.warehouse.content(f"raw.get_{t}", "id") for t in "ab"], [[(0,), (2,)], [(1,)]]


@scenario
def marker(cloud):
    cloud.upload(1, "marker/done/a.csv", [(1, "x")])
    cloud.upload(1.1, "marker/open/b.csv", [(2, "x")])
    cloud.upload(2, "marker/done/_SUCCESS", [])
    cloud.upload(2.2, "marker/done/c.csv", [(3, "x")])
    cloud.upload(90, "marker/done/late.csv", [(4, "x")])
    yield
    yield cloud.warehouse.content("raw.marked", "id"), [(1,), (3,), (4,)]


@scenario
def export(cloud):
    cloud.publish(1, "exports", "monday")
    yield
    yield cloud.objects.history("reports"), [("out.csv", ["id,v", "1,x"])]


@scenario
def replicate(cloud):
    cloud.database.change(0, {1: "old", 2: "old", 3: "old"})
    cloud.tick(0.2, "replicate")
    cloud.database.change(cloud.world.random.choice([3, 30]), {1: "new", 2: None, 4: "new"})
    cloud.tick(60.1, "replicate")
    yield
    yield cloud.warehouse.content("raw.orders", "id", "v"), [(1, "new"), (3, "old"), (4, "new")]


def _days(count):
    return [(f"2026-02-{day:02}",) for day in range(1, count + 1)]


@scenario
def backfill(cloud):
    users = cloud.users
    users.command(1, users.backfill("daily", 1, 4, concurrency=2).start)
    overlapping = users.backfill("daily", 3, 5, concurrency=2, region="north")
    users.command(cloud.world.random.choice([1, 2, 200]), overlapping.start)
    yield
    yield cloud.warehouse.content("raw.days", "day"), _days(5)


@scenario
def stopped_backfill(cloud):
    dates = cloud.users.backfill("daily", 1, 4, concurrency=1)

    def start_and_stop():
        dates.start()
        cloud.users.command(cloud.world.random.expovariate(1 / 10), dates.cancel)

    cloud.users.command(1, start_and_stop)
    cloud.also_expected = {Status.CANCELLED}
    yield
    cloud.users.command(1, dates.start)
    cloud.also_expected = set()
    yield
    yield cloud.warehouse.content("raw.days", "day"), _days(4)


@scenario
def limits(cloud):
    """Two limits at once: the pipeline's, and a backfill's."""
    for seconds, name in [(1, "a"), (1, "b"), (1.5, "c")]:
        cloud.publish(seconds, "limited", name, name=name)
    cloud.users.command(0.5, cloud.users.backfill("limited", 1, 2, concurrency=1).start)
    yield
    names = ["a", "b", "backfill", "backfill", "c"]
    yield cloud.warehouse.content("raw.limited", "name"), [(name,) for name in names]


@scenario
def held(cloud):
    cloud.users.orchestrate(1, "held", "monday")
    cloud.users.orchestrate(1.2, "held", "tuesday")
    yield
    yield cloud.warehouse.content("raw.first", "id"), [(1,), (1,)]
    yield cloud.warehouse.content("raw.second", "follows"), [(True,), (True,)]


@scenario
def cancellation(cloud):
    cloud.upload(1, "append/a.csv", [(1, "a")])
    cloud.world.after(2 + cloud.world.random.expovariate(1 / 5), cloud.cancel_a_run)
    yield
    yield cloud.warehouse.content("raw.appended", "id", "v"), [(1, "a")]
    yield cloud.warehouse.content("raw.audit", "name"), [("append/a.csv",)]


@scenario
def reused_id(cloud):
    cloud.publish(1, "keyed", "monthly")
    yield
    cloud.let_runs_expire()
    yield cloud.runs(), []
    cloud.publish(1, "keyed", "monthly")
    yield
    yield cloud.warehouse.content("raw.keyed", "id"), [(1,), (1,)]


def _corrected(cloud, folder):
    """A fix of one file, the undo of another and a new upload, all at once."""
    cloud.upload(1, f"{folder}/a.csv", [(1, "a"), ("bad", "a"), (3, "a")])
    cloud.upload(1.1, f"{folder}/b.csv", [(1, "b"), (2, "b"), (4, "b")])
    yield
    cloud.users.fix(1, f"{folder}/a.csv", b"id,v\n2,fix\n")
    cloud.users.undo(1.1, f"{folder}/b.csv")
    cloud.upload(1.2, f"{folder}/c.csv", [(3, "c")])
    yield


@scenario
def corrected_append(cloud):
    yield from _corrected(cloud, "corrected_append")
    expected = [(1, "a"), (2, "fix"), (3, "a"), (3, "c")]
    yield cloud.warehouse.content("raw.corrected_append", "id", "v"), expected


@scenario
def corrected_merge(cloud):
    yield from _corrected(cloud, "corrected_merge")
    expected = [(1, "a"), (2, "fix"), (3, "c")]
    yield cloud.warehouse.content("raw.corrected_merge", "id", "v"), expected


@scenario
def corrected_replace(cloud):
    yield from _corrected(cloud, "corrected_replace")
    yield cloud.warehouse.content("raw.corrected_replace", "id", "v"), [(3, "c")]
    cloud.users.undo(1, "corrected_replace/c.csv")
    yield
    expected = [(1, "a"), (2, "fix"), (3, "a")]
    yield cloud.warehouse.content("raw.corrected_replace", "id", "v"), expected


@scenario
def archived(cloud):
    cloud.upload(1, "archived/a.csv", [(1, "a")])
    cloud.upload(1.1, "archived/b.csv", [(2, "b")])
    yield
    yield [cloud.warehouse.content(f"raw.archived_{n}", "id") for n in "ab"], [[(1,), (2,)]] * 2
    names = [each.name for each in cloud.services.objects.list("landing", "archived/")]
    yield [name.partition(".")[0] for name in names], [f"archived/done/archived/{n}" for n in "ab"]


@scenario
def table_trigger(cloud):
    """The mart is a checked append, so its job is a script that may fail after its commit."""
    arrivals = ["orders/2026-02-02", "customers/2026-02-01", "orders/2026-02-03"]
    arrivals += ["orders/2026-02-01", "customers/2026-02-02"]
    for name in arrivals:
        cloud.upload(cloud.world.random.choice([1, 1, 1.2, 40]), f"feed_{name}.csv", [(1, "x")])
    yield
    yield sum(each.plan.pipeline == "mart" for each in cloud.runs()), 2
    yield (
        [cloud.warehouse.content(f"marts.{name}", "day") for name in ("days", "copied")],
        [_days(2)] * 2,
    )


@scenario
def events(cloud):
    """Some are sent twice, within a window and across its edge."""
    for seconds, n in ((1, 1), (2, 2), (3, 1), (59, 3), (61, 3), (62, 4), (130, 2), (200, 5)):
        cloud.publish(seconds, "clicks", f"event-{n}", id=n)
    yield
    yield cloud.warehouse.content("raw.clicks", "id"), [(n,) for n in range(1, 6)]
    # An id is remembered for a week.
    for days, count in ((4, 5), (6, 6)):
        cloud.world.run_for(days * 86400)
        cloud.publish(1, "clicks", "event-1", id=1)
        yield
        yield len(cloud.warehouse.content("raw.clicks", "id")), count


@scenario
def transfer(cloud):
    """Two runs find the same files. One file still grows, so a later run has to take it."""
    files = {"kept/a.csv": b"id\n1\n2\n3\n", "moved/b.csv": b"id\n4\n", "moved/c.csv": b""}
    for path, data in files.items():
        cloud.partner.put(0, path, data)
    for seconds in (1, 1.2):
        cloud.publish(seconds, "transfer", f"at-{seconds}")
    yield
    cloud.partner.put(0, "kept/d.csv", b"id\n5")
    cloud.publish(1, "transfer", "growing")
    cloud.partner.put(3, "kept/d.csv", b"id\n50\n")
    yield
    cloud.publish(1, "transfer", "last")
    yield
    files = {path.partition("/")[2]: data for path, data in files.items()} | {"d.csv": b"id\n50\n"}
    fetched = [(f"fetched/{name}", data.decode().splitlines()) for name, data in files.items()]
    yield sorted(cloud.objects.history("landing")), fetched
    yield sorted(cloud.partner.delivered), sorted((f"in/{n}", d) for n, d in files.items())
    yield (cloud.partner.paths("moved/"), len(cloud.partner.paths("done/"))), ([], 2)
