import itertools
import logging
import os
from importlib.util import find_spec

import pytest
from hypothesis import settings

from headrace.local.bigquery.process import embedded_bigquery
from tests.harness import offline

pytest.register_assert_rewrite(
    "tests.harness.site", "tests.harness.terminal", "tests.deploy.orchestrators"
)
offline.enforce()
os.environ.pop("HEADRACE_ENV", None)
# Spark's jobs here are too short to repay the JVM's optimising compiler, or 200 partitions.
os.environ["JAVA_TOOL_OPTIONS"] = (
    "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dspark.sql.shuffle.partitions=2"
)
logging.getLogger("werkzeug").setLevel(logging.ERROR)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_projects = (f"test-{number}" for number in itertools.count(1))


@pytest.fixture(scope="session")
def bigquery(tmp_path_factory):
    with embedded_bigquery(tmp_path_factory.mktemp("bigquery")) as server:
        yield server


@pytest.fixture(scope="session")
def analyzer():
    if not find_spec("zetasql"):
        pytest.exit("The tests need the extra `analyzer`. Run `make setup`.")
    from headrace.analysis.analyzer import Analyzer

    return Analyzer(print)


@pytest.fixture
def strict_sql(analyzer, bigquery):
    """Fails a test in which a step ran a generated statement that the analyzer refuses."""
    from tests.harness.strict_sql import StrictSql

    with StrictSql(analyzer, bigquery.url) as strict:
        yield strict
    if refusals := strict.refusals():
        pytest.fail("\n\n".join(refusals), pytrace=False)


@pytest.fixture
def site(bigquery, tmp_path, strict_sql):
    """Each has a BigQuery project of its own, on one server that sees the newest one's buckets."""
    from tests.harness.site import Site

    site = Site(tmp_path / "project", bigquery.url, next(_projects))
    buckets = bigquery.log.with_name("buckets")
    buckets.unlink(missing_ok=True)
    buckets.symlink_to(site.workspace.store.buckets)
    return site


@pytest.fixture
def headrace(tmp_path):
    from tests.harness.terminal import Terminal

    (tmp_path / "project").mkdir(exist_ok=True)
    return Terminal(tmp_path / "project")


@pytest.fixture
def calls(site, monkeypatch):
    """Registers the `probe` step, and lists what it is asked to do."""
    from headrace.steps import STEPS
    from tests.harness import probe

    monkeypatch.setitem(STEPS, "probe", "tests.harness.probe:Probe")
    site.clock.pause = 0
    probe.CALLS.clear()
    return probe.CALLS
