import json
import subprocess

import pytest

from headrace.changes.project import compare
from headrace.changes.report import as_markdown, as_text
from headrace.core.errors import UsageError
from headrace.project.folder import Project
from tests.harness.files import write_files

ORDERS, SETTINGS = "pipelines/orders.yaml", "headrace.yaml"
FILES = {
    SETTINGS: """\
name: shop
vars: {floor: 1, unused: a}
environments:
  staging:
    vars: {floor: 2}
""",
    ORDERS: """\
trigger:
  upload: {bucket: landing, match: "orders/*.csv"}
steps:
  load:
    load:
      table: raw.orders
      mode: merge
      keys: [id]
      columns: {id: INT64, day: DATE, amount: NUMERIC}
  sum:
    needs: [load]
    sql: {file: sql/sum.sql, table: marts.sums, mode: replace}
""",
    "sql/sum.sql": "SELECT SUM(amount) AS n FROM raw.orders WHERE id > {{ vars.floor }}\n",
    "pipelines/report.yaml": """\
trigger: {schedule: "0 6 * * *"}
steps:
  top:
    sql:
      table: out.top
      query: |
        SELECT n, 'a b' AS t
        FROM marts.sums
  send: {export: {table: out.top, to: share/top.csv}}
""",
}


class Repository:
    """With the project in a subfolder."""

    def __init__(self, top):
        self.top, self.root = top, top / "data team" / "shop"
        self.git("init", "-b", "main")
        self.commit()
        write_files(self.root, FILES)
        self.commit()

    def git(self, *arguments):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *who, *arguments], cwd=self.top, check=True, capture_output=True)

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--no-gpg-sign", "-m", "Change")

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def diff(self, ref="main", environment=None):
        return compare(Project(self.root, environment), ref)

    def changes(self, *arguments):
        return [(c.subject, c.action, c.name, c.dangerous) for c in self.diff(*arguments).changes]


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "name", "is_dangerous"),
    [
        ("keys: [id]", "keys: [id, day]", "load.keys", True),
        ("mode: merge", "mode: history", "load.mode", True),
        ("keys: [id]", "keys: id\n      partition_by: day", "load.partition_by", True),
        ("NUMERIC", "FLOAT64", "load.columns.amount.type", True),
        (", amount: NUMERIC", "", "load.columns.amount", True),
        ("NUMERIC", "NUMERIC, note: STRING", "load.columns.note", False),
        ("NUMERIC", "{type: NUMERIC, description: Net}", "load.columns.amount.description", False),
        ("    load:", "    retries: 2\n    load:", "retries", False),
    ],
)
def test_a_change_is_named_with_all_that_is_downstream(repository, old, new, name, is_dangerous):
    repository.edit(ORDERS, old, new)
    [change] = repository.diff().changes
    assert (change.pipeline, change.step, change.name) == ("orders", "load", name)
    assert change.dangerous == is_dangerous
    assert (change.tables, change.downstream) == (("raw.orders",), ("marts.sums", "out.top"))
    assert change.destinations == ("file share/top.csv",)


def test_comments_layout_and_defaults_are_no_change(repository):
    repository.edit(ORDERS, "keys: [id]", "# The key\n      keys: id\n      on_reupload: add")
    repository.edit(ORDERS, "id: INT64, day: DATE", 'day: {type: "date"}, id: INTEGER')
    repository.edit(ORDERS, "file: sql/sum.sql", f"query: {json.dumps(FILES['sql/sum.sql'])}")
    repository.edit("pipelines/report.yaml", "query: |", "query: >-")
    repository.edit(SETTINGS, "\n", "\r\n")
    assert repository.diff().changes == []


@pytest.mark.parametrize(
    "edits",
    [
        [("'a b'", "'a  b'")],
        [("AS t", "AS t -- why"), None, ("query: |", "query: >")],
    ],
)
def test_spaces_that_matter_to_sql_are_a_change(repository, edits):
    for edit in edits:
        repository.edit("pipelines/report.yaml", *edit) if edit else repository.commit()
    assert ("sql", "changed", "sql.query", False) in repository.changes()


def test_new_sql_brings_its_grant(repository):
    repository.edit("sql/sum.sql", "raw.orders", "raw.orders, crm.people")
    assert repository.changes() == [
        ("sql", "changed", "sql/sum.sql", False),
        ("grant", "added", "read dataset crm (roles/bigquery.dataViewer)", False),
    ]


def test_a_var_affects_the_steps_that_use_it(repository):
    repository.edit(SETTINGS, "floor: 1, unused: a", "floor: true, unused: b")
    floor, unused = repository.diff().changes
    assert (floor.before, floor.after, floor.downstream) == (1, True, ("out.top",))
    assert (floor.tables, unused.tables) == (("marts.sums",), ())


def test_a_renamed_pipeline_and_step_are_compared_with_what_they_were(repository):
    repository.edit(ORDERS, "  sum:", "  total:")
    repository.edit(ORDERS, "mode: replace", "mode: append")
    (repository.root / ORDERS).rename(repository.root / "pipelines/sales.yml")
    assert repository.changes() == [
        ("pipeline", "renamed", "sales", True),
        ("step", "renamed", "total", False),
        ("setting", "changed", "sql.mode", True),
    ]


def test_a_table_that_loses_its_writer_is_shown_with_its_readers(repository):
    repository.edit(ORDERS, "marts.sums", "marts.totals")
    _, lost = repository.diff().changes
    assert (lost.name, lost.dangerous, lost.downstream) == ("marts.sums", True, ("out.top",))


def test_the_order_of_columns_counts_without_a_header(repository):
    repository.edit(ORDERS, "keys: [id]", "keys: [id]\n      read: {header: false}")
    repository.commit()
    repository.edit(ORDERS, "id: INT64, day: DATE", "day: DATE, id: INT64")
    assert repository.changes() == [("column", "changed", "load.columns", True)]


def test_a_change_to_an_environment_is_seen_with_and_without_naming_it(repository):
    patch = "floor: 2}\n    pipelines: {report: {trigger: {schedule: null}}}"
    repository.edit(SETTINGS, "floor: 2}", patch)
    repository.edit(ORDERS, "keys: [id]", "keys: [day]")
    seen = [(change.name, change.environments) for change in repository.diff().changes]
    assert seen == [("load.keys", ()), ("trigger.schedule", ("staging",))]
    assert [each[2] for each in repository.changes("main", "staging")] == [name for name, _ in seen]


def test_a_new_environment_is_compared_with_the_plain_project(repository):
    repository.edit(SETTINGS, "staging", "test")
    assert repository.changes("main", "test") == [
        ("setting", "changed", "vars.floor", False),
        ("environment", "added", "test", False),
    ]
    assert ("environment", "removed", "staging", True) in repository.changes()


def test_where_there_was_no_project_all_is_added(repository):
    comparison = repository.diff("main~1")
    assert {(each.action, each.dangerous) for each in comparison.changes} == {("added", False)}
    assert "no project" in comparison.notes[0]


@pytest.mark.parametrize(
    ("file", "good", "bad"),
    [
        (ORDERS, "needs", "neds"),
        (SETTINGS, "name: shop", "name: shop\ntimezon: UTC"),
        (SETTINGS, "name: shop", "name: ["),
    ],
)
def test_a_dangerous_change_is_seen_though_the_revision_had_errors(repository, file, good, bad):
    repository.edit(file, good, bad)
    repository.commit()
    with pytest.raises(UsageError, match=file):
        repository.diff()
    repository.edit(file, bad, good)
    repository.edit(ORDERS, "keys: [id]", "keys: [day]")
    comparison = repository.diff()
    [keys] = [change for change in comparison.changes if change.dangerous]
    assert (keys.name, keys.downstream) == ("load.keys", ("marts.sums", "out.top"))
    assert file in comparison.notes[0]


@pytest.mark.parametrize("text", ["[", "steps: 1", "steps: {load: 1, sum: {sql: [a]}}\ntrigger: x"])
def test_a_pipeline_that_was_unreadable_can_be_compared(repository, text):
    write_files(repository.root, {ORDERS: text})
    repository.commit()
    write_files(repository.root, FILES)
    assert "Pipeline orders" in as_text(repository.diff())


def test_the_files_of_a_program_are_compared(repository):
    pipeline = "steps: {s: {command: {run: [python, job.py], image: python, datasets: [x]}}}"
    write_files(repository.root, {"pipelines/job.yaml": pipeline, "job.py": "a = 1"})
    repository.commit()
    repository.edit("job.py", "1", "2")
    assert repository.changes() == [("file", "changed", "job.py", False)]


def test_the_repository_is_left_as_it_was(repository):
    def contents():
        return {path: path.read_bytes() for path in repository.top.rglob("*") if path.is_file()}

    write_files(repository.top, {".gitattributes": "*.sql export-ignore"})
    repository.commit()
    repository.edit(ORDERS, "[id]", "[day]")
    repository.git("add", "--all")
    repository.edit(ORDERS, "[day]", "[id, day]")
    before = contents()
    [change] = repository.diff().changes
    assert (change.before, change.after) == (["id"], ["id", "day"])
    assert contents() == before


@pytest.mark.parametrize("ref", ["nowhere", "--all", "main~1..main", "^main", ""])
def test_what_is_no_revision_is_refused(repository, ref):
    with pytest.raises(UsageError, match="no revision"):
        repository.diff(ref)


def test_outside_a_repository_it_says_so(tmp_path):
    write_files(tmp_path, FILES)
    with pytest.raises(UsageError, match="git repository"):
        compare(Project(tmp_path), "main")


def test_in_markdown_text_stays_text_and_a_credential_is_masked(repository):
    repository.edit(SETTINGS, "unused: a", 'unused: "`<b>@all", api_token: abcd1234efgh')
    repository.edit("sql/sum.sql", "\n", "\n/*\n```\n*/")
    lines = list(as_markdown(repository.diff()))
    assert "- `vars.unused` changed: `a` -> `` `<b>@all ``" in lines
    assert {"  ````diff", "  +```", "  ````"} <= set(lines)
    assert "abcd1234efgh" not in "".join(lines)


def test_the_command_prints_on_standard_output_and_succeeds(repository, headrace):
    repository.edit(ORDERS, "[id]", "[day]")
    headrace.root = repository.root
    shown = headrace("diff", "main").stdout
    assert 'DANGEROUS step load: load.keys changed: ["id"] -> ["day"]' in shown
    assert "Downstream: marts.sums, out.top" in shown
    [change] = json.loads(headrace("diff", "main", "--json").stdout)["changes"]
    assert (change["dangerous"], change["after"]) == (True, ["day"])
