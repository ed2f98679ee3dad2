"""The `python` step, with its function in a real process."""

import os
import time
from datetime import timedelta
from textwrap import dedent

import pytest

from tests.harness.offline import INSTALLING


def calling(site, source, settings="table: marts.t", options=""):
    site.clock.pause = 0.3
    site.write({"transforms/f.py": source})
    step = f"{{{options}python: {{call: 'transforms/f.py:main', {settings}}}}}"
    site.pipeline("a", f"steps:\n  f: {step}")


EVERY_TYPE = """SELECT 9007199254740993 AS id, NUMERIC '12345678901234567890.123456789' AS exact,
    0.1 + 0.2 AS fraction, '' AS empty, b'\\x00\\xff' AS raw, TRUE AS flag,
    DATE '2026-03-01' AS day,
    DATETIME '2026-03-01 10:00:00.000001' AS local, TIMESTAMP '2026-03-01 10:00:00+02' AS instant,
    TIME '10:00:00.5' AS clock, BIGNUMERIC '0.000000000000000001' AS tiny,
    CAST(NULL AS DATE) AS absent"""


@pytest.mark.parametrize("result", ["rows", "rows.to_pylist()", "iter(rows.to_batches())"])
def test_every_type_goes_through_unchanged(site, result):
    site.write({"q.sql": EVERY_TYPE})
    calling(
        site, f"def main(rows): return {result}", "table: marts.t, inputs: {rows: {file: q.sql}}"
    )
    run = site.run("a")
    assert run.state == "succeeded", run.error
    assert site.query("SELECT * FROM marts.t") == site.query(EVERY_TYPE)


def test_it_streams_merges_and_asks_for_what_the_run_knows(site, monkeypatch):
    monkeypatch.setenv("TOKEN", "very-private")
    site.clock.pause = 0.3
    site.write(
        {
            "transforms/near.py": "FACTOR = 2",
            "lib/far.py": "OFFSET = 1",
            "transforms/f.py": """
                import polars as pl
                from near import FACTOR
                from lib.far import OFFSET

                def main(sales, date, params, files, secrets, match, extra):
                    print("token", secrets["api"], files[0].read_bytes().split()[0], match, extra)
                    for batch in sales:
                        n = pl.col("n") * FACTOR + OFFSET + params["more"]
                        yield pl.DataFrame(batch).with_columns(n, day=date)
            """,
        }
    )
    site.pipeline(
        "a",
        """
        trigger: {upload: {bucket: landing, match: "{day}.csv", date: "{{ match.day }}"}}
        params: {more: {type: integer, default: 100}}
        steps:
          load: {load: {table: raw.sales, mode: replace}}
          f:
            needs: load
            python:
              call: transforms/f.py:main
              inputs: {sales: {table: raw.sales, stream: true}}
              args: {extra: "{{ steps.load.output.rows }}"}
              secrets: {api: {env: TOKEN}}
              table: marts.t
              mode: merge
              keys: [id]
              checks: [{expression: n < 200}]
          file: {needs: f, export: {query: SELECT id FROM _steps.f, to: out/ids.csv}}
        """,
    )
    site.upload("landing/2026-03-01.csv", "id,n\n1,1\n2,2\n")
    run = site.upload("landing/2026-03-02.csv", "id,n\n2,3\n")
    assert run.steps["f"].notes == ["token [secret] b'id,n' {'day': '2026-03-02'} 1"]
    assert site.read("out/ids.csv").split() == [b"id", b"2"]
    assert "expression: n < 200" in site.upload("landing/2026-03-03.csv", "id,n\n2,99\n").error
    assert site.query("SELECT * FROM marts.t ORDER BY id") == [
        {"id": 1, "n": 103, "day": "2026-03-01"},
        {"id": 2, "n": 107, "day": "2026-03-02"},
    ]


def test_without_a_table_the_value_is_the_output(site):
    site.write(
        {
            "f.py": "from decimal import Decimal\n"
            "def main(ds): return {'ds': ds, 'n': [Decimal('1.50'), 2**62]}"
        }
    )
    site.pipeline(
        "a",
        """
        steps:
          f: {python: {call: "f.py:main"}}
          use:
            needs: f
            sql: {query: SELECT @v AS v, table: a.b, parameters: {v: "{{ steps.f.output }}"}}
        """,
    )
    site.run("a", day="2026-03-01")
    assert site.tuples("SELECT v FROM a.b") == [(f'{{"ds": "2026-03-01", "n": [1.5, {2**62}]}}',)]


def test_dicts_may_differ_in_keys_and_in_the_width_of_their_numbers(site):
    calling(
        site,
        """
        from decimal import Decimal
        def main():
            row = {"id": 0, "amount": None}
            for row["id"] in range(20_000):
                yield row
            yield {"id": 2**63, "amount": Decimal("0.10"), "tags": {"a": [1]}}
        """,
    )
    step = site.run("a").steps["f"]
    assert (step.error, step.rows_loaded) == (None, 20_001)
    assert site.types("marts.t") == {"id": "NUMERIC", "amount": "NUMERIC", "tags": "JSON"}
    assert site.tuples(
        "SELECT COUNT(DISTINCT id), MAX(id) = 9223372036854775808.0 FROM marts.t"
    ) == [(20_001, True)]


def test_no_rows_empty_a_replaced_table_and_create_none(site):
    calling(
        site, "def main(params): return [{'a': 1}] * params['n']", "table: marts.t, mode: replace"
    )
    site.write(
        {
            "pipelines/a.yaml": (site.root / "pipelines/a.yaml").read_text()
            + "\nparams: {n: {type: integer}}"
        }
    )
    assert site.run("a", params={"n": 0}).state == "succeeded"
    assert site.table("marts.t") is None
    site.run("a", params={"n": 2})
    assert site.run("a", params={"n": 0}).state == "succeeded"
    assert site.query("SELECT * FROM marts.t") == []


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "return 1 / 0",
            'Traceback (most recent call last):\n  File "transforms/f.py", line 3, in main',
        ),
        ("import duckdb", "Add its package to the step's `packages`"),
        ("pass", "returned None"),
        ("return {'a': [1, 2]}", "one row or many"),
        ("return [{'a': date.today()}, {'a': datetime.now()}]", "mixes date and datetime"),
        ("return [{'a': 0.5}, {'a': 2**60 + 1}]", "cannot be written as it is"),
        ("return [{'a': 0.5}]", "do not fit marts.t"),
        ("yield {'a': 2}; raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_failure_says_why_and_writes_nothing(site, body, words):
    site.pipeline("seed", "steps: {a: {sql: {query: SELECT 1 AS a, table: marts.t}}}")
    site.run("seed")
    calling(site, f"from datetime import date, datetime\ndef main():\n    {body}")
    error = site.run("a").error
    assert words in error
    assert "headrace/runner" not in error
    assert site.tuples("SELECT a FROM marts.t") == [(1,)]


def test_a_retry_calls_it_again(site):
    source = """
        from pathlib import Path
        def main():
            if not Path("tried").exists():
                Path("tried").touch()
                raise OSError("not yet")
            return [{"a": 1}]
    """
    calling(site, source, options="retries: 1, ")
    assert site.run("a").steps["f"].attempts == 2
    assert site.tuples("SELECT a FROM marts.t") == [(1,)]


@pytest.mark.parametrize("how", ["cancel", "timeout"])
def test_after_a_cancel_or_a_timeout_nothing_is_written(site, how):
    source = "import time\ndef main():\n    yield {'a': 1}\n    time.sleep(600)"
    calling(site, source, options="timeout: 2m, ")
    site.clock.pause = 0.02
    run_id = site.start("a")
    site.drain(within=timedelta(seconds=20))
    time.sleep(0.5)
    site.clock.pause = 0.2
    run = site.cancel(run_id) if how == "cancel" else (site.drain(), site.view(run_id))[1]
    assert run.state == {"cancel": "cancelled", "timeout": "failed"}[how]
    assert site.table("marts.t") is None


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("python: {call: 'g.py:main'}", "g.py does not exist"),
        ("python: {call: 'f.py:mian'}", 'has no function "mian". Did you mean "main"?'),
        ("python: {call: 'f.py'}", "transforms/score.py:main"),
        ("python: {call: 'bad.py:main'}", "bad.py line 1"),
        ("python: {call: 'f.py:main'}", 'nothing gives main its "sales"'),
        ("python: {call: 'f.py:main', inputs: {sale: a.b}}", 'no parameter "sale"'),
        ("python: {call: 'f.py:main', args: {sales: 1}, packages: ['-e .']}", "is no package"),
        ("timeout: 31m, python: {call: 'f.py:main', args: {sales: 1}}", "use a `command` step"),
    ],
)
def test_validate_finds_what_could_not_be_called(site, step, words):
    files = {"f.py": "def main(sales, ds): ...", "bad.py": "def main(:"}
    site.write(files | {"pipelines/a.yaml": f"defaults: {{timeout: 5h}}\nsteps: {{a: {{{step}}}}}"})
    [problem] = site.problems()
    assert words in problem


@pytest.mark.servers
def test_packages_are_installed_once_and_pandas_frames_are_taken(site, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", INSTALLING | {"XDG_CACHE_HOME": str(tmp_path / "cache")})
    source = """
        from slugify import slugify
        def main(rows):
            frame = rows.to_pandas()
            return frame[frame.id > 1].assign(slug=lambda f: f.name.map(slugify))
    """
    query = "SELECT id, 'A b' AS name, NUMERIC '0.1' AS x FROM UNNEST([1, 2]) AS id"
    calling(
        site,
        dedent(source),
        f'table: marts.t, packages: [python-slugify, pandas], inputs: {{rows: "{query}"}}',
    )
    site.clock.pause = 5
    step = site.run("a").steps["f"]
    assert (step.error, step.notes) == (None, ["Installing pandas, python-slugify."])
    assert site.run("a").steps["f"].notes == []
    assert site.tuples("SELECT DISTINCT * FROM marts.t") == [(2, "A b", "0.1", "a-b")]
