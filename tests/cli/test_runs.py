import json
import re
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from headrace.cli.main import app
from headrace.core.errors import UsageError


def runs(*arguments):
    result = CliRunner().invoke(app, ["runs", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def listed(*arguments):
    return [run["id"] for run in json.loads(runs("--json", *arguments).stdout)]


@pytest.fixture
def history(site, monkeypatch):
    """Newest first: a queued run, a good one, and from three days ago a failed and a good one."""
    monkeypatch.chdir(site.root)
    site.write({"headrace.yaml": "name: test\ntimezone: Pacific/Auckland"})
    text = "params: {n: {type: integer, default: 1}}\nsteps: {s: {check: {query: SELECT @n}}}"
    site.pipeline("p", text)
    site.pipeline("q", text)
    site.clock.skipped = -timedelta(days=3)
    old = [site.run("q").id, site.run("p", params={"n": 0}).id]
    site.clock.skipped = timedelta()
    good = site.run("p", day="2026-03-01", params={"n": 5}).id
    return [site.start("p"), good, *reversed(old)]


def test_the_filters_combine_and_the_limit_counts_what_matches(history, site):
    queued, good, failed, old = history
    assert listed("--state", "failed", "--limit", "1") == [failed]
    assert listed("--state", "FAILED", "--state", "queued") == [queued, failed]
    assert listed("--state", "succeeded", "--pipeline", "q") == [old]
    yesterday = site.clock.now() - timedelta(days=1)
    for since in ("2d", f"{yesterday:%Y-%m-%d}", yesterday.isoformat()):
        assert listed("--since", since) == [queued, good]
    assert "No run matches" in runs("--since", "2d", "--state", "failed").stderr
    with pytest.raises(UsageError, match="no date, time or duration"):
        runs("--since", "yesterday")


def test_the_list_shows_start_duration_date_parameters_and_cost(history, site):
    run = site.view(history[1])
    header, _, line, *_ = (re.split(r" {2,}", line.strip()) for line in runs().stdout.splitlines())
    shown = dict(zip(header, line, strict=True))
    assert shown["started (UTC)"] == f"{run.steps['s'].started:%Y-%m-%d %H:%M:%S}"
    assert shown["duration"] == f"{(run.ended - run.started).total_seconds():.1f} s"
    # In UTC, that day began on the one before.
    assert (shown["date"], shown["parameters"]) == ("2026-03-01", "n=5")
    assert shown["bytes billed"] == f"{run.steps['s'].bytes_billed} bytes"
