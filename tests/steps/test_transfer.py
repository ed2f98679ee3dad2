"""`transfer`, against real servers."""

import json
import random
import uuid
from datetime import timedelta

import asyncssh
import pytest

from headrace.ports.remotes import CHUNK_BYTES
from headrace.state.runs import Journal
from tests.harness.partners import PASSWORD, PRIVATE_KEY, Bucket, s3_server, sftp_server

FETCH = 'from: "partner:out/*.csv", to: landing/partner/'
DELIVER = 'from: exports/out/**, to: "partner:in/"'
LARGE = random.Random(1).randbytes(2 * CHUNK_BYTES + 5)
only_sftp = pytest.mark.parametrize("partner", ["sftp"], indirect=True)


@pytest.fixture(scope="module")
def s3():
    with s3_server() as port:
        yield port


@pytest.fixture(
    params=["sftp", *(pytest.param(name, marks=pytest.mark.servers) for name in ("openssh", "s3"))]
)
def partner(request, site, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_SECRET_PARTNER", PASSWORD)
    if request.param == "s3":
        yield connect(site, Bucket(request.getfixturevalue("s3"), uuid.uuid4().hex))
        return
    monkeypatch.setenv("HEADRACE_SECRET_KEY", PRIVATE_KEY)
    with sftp_server(tmp_path / "remote", is_openssh=request.param == "openssh") as folder:
        yield connect(site, folder)


def connect(site, partner, **changes):
    settings = {"name": "test", "connections": {"partner": partner.connection | changes}}
    site.write({"headrace.yaml": json.dumps(settings)})
    return partner


def define(site, settings):
    site.pipeline("copy", f"steps: {{copy: {{transfer: {{{settings}}}}}}}")


def transfer(site, settings=FETCH):
    define(site, settings)
    run = site.run("copy")
    assert run.state == "succeeded", run.error
    return output(site, run.id)


def output(site, run_id):
    journal = Journal(site.services, run_id)
    return journal.value(journal.state.item("copy", 0).output)


def landed(site):
    found = site.services.objects.list("landing", "")
    return {each.name: site.read(f"landing/{each.name}") for each in found}


def until_settling(site):
    """Start a run, and stop once it has listed the files."""
    run_id = site.start("copy")
    site.drain(timedelta(seconds=30))
    return run_id


def test_each_version_of_a_file_is_copied_once_and_then_loaded(site, partner):
    site.pipeline(
        "load",
        """
        trigger: {upload: {bucket: landing, match: "partner/*.csv"}}
        steps: {load: {load: {table: raw.partner}}}
        """,
    )
    for name in ("out/a.csv", "out/a.txt", "out/deep/a.csv", "out/.hidden.csv", "other/a.csv"):
        partner.put(name, "id\n1\n")
    partner.put("out/Zoë & co.csv", "id\n2\n")
    assert transfer(site) == {"files": 2, "bytes": 10, "left": 0}
    assert transfer(site)["files"] == 0
    partner.put("out/a.csv", "id\n30\n")
    assert transfer(site)["files"] == 1
    assert landed(site) == {"partner/a.csv": b"id\n30\n", "partner/Zoë & co.csv": b"id\n2\n"}
    assert [run.state for run in site.runs("load")] == ["succeeded"] * 3


def test_a_cut_copy_goes_on_from_its_last_chunk_and_appears_only_whole(site, partner):
    partner.put("out/a.csv", LARGE)
    partner.put("out/empty.csv", b"")
    partner.line.cuts = [100, CHUNK_BYTES + 2**22]
    transfer(site)
    assert landed(site) == {"partner/a.csv": LARGE, "partner/empty.csv": b""}
    assert partner.line.cuts == []
    assert partner.line.passed < len(LARGE) + CHUNK_BYTES


def test_a_line_that_stays_cut_fails_the_run_and_leaves_no_part_of_the_file(site, partner):
    partner.put("out/a.csv", LARGE)
    partner.line.cuts = [CHUNK_BYTES + 2**22] * 50
    define(site, FETCH)
    run = site.run("copy")
    assert (run.state, landed(site)) == ("failed", {})
    assert "tried 4 times" in run.error
    partner.line.cuts = []
    assert site.retry(run).state == "succeeded"
    assert landed(site) == {"partner/a.csv": LARGE}


@only_sftp
def test_a_growing_file_is_left_for_the_next_run(site, partner):
    partner.put("out/a.csv", "id\n1")
    partner.put("out/b.csv", "id\n2\n")
    define(site, f"{FETCH}, move: true, settle: 10m")
    run_id = until_settling(site)
    partner.put("out/a.csv", "id\n100\n")
    site.drain()
    assert output(site, run_id) == {"files": 1, "bytes": 5, "left": 1}
    assert (list(landed(site)), list(partner.files())) == (["partner/b.csv"], ["out/a.csv"])
    transfer(site, f"{FETCH}, move: true")
    assert (landed(site)["partner/a.csv"], partner.files()) == (b"id\n100\n", {})


@only_sftp
def test_two_runs_that_found_the_same_file_copy_it_once(site, partner):
    partner.put("out/a.csv", "id\n1\n")
    define(site, f"{FETCH}, settle: 10m")
    runs = until_settling(site), until_settling(site)
    site.drain()
    assert sorted(output(site, run)["files"] for run in runs) == [0, 1]


def test_move_archives_the_remote_file_and_the_next_of_its_name_is_copied_too(site, partner):
    for content in (b"1", b"2"):
        partner.put("out/a.csv", content)
        assert transfer(site, f"{FETCH}, move: out/done/")["files"] == 1
        assert partner.files() == {"out/done/a.csv": content}
        assert landed(site) == {"partner/a.csv": content}


def test_a_remote_name_cannot_leave_the_prefix(site, partner):
    names = ["out/..\\..\\a.csv", "out/deep/good.csv"]
    own = ["out/../../a.csv"] if isinstance(partner, Bucket) else ["out/a\nb", "out/caf\udce9"]
    for name in names + own:
        partner.put(name, "x")
    transfer(site, 'from: "partner:out/**", to: landing/partner/')
    assert list(landed(site)) == ["partner/deep/good.csv"]
    assert "cannot be copied safely" in site.runs()[0].steps["copy"].notes[0]


def test_an_export_is_delivered_once_and_whole_over_a_line_that_is_cut(site, partner):
    files = {"a.csv": LARGE, "deep/empty.csv": b""}
    for name, content in files.items():
        site.put(f"exports/out/{name}", content)
    partner.line.cuts = [CHUNK_BYTES + 2**22]
    assert transfer(site, DELIVER)["files"] == 2
    assert partner.files() == {f"in/{name}": content for name, content in files.items()}
    assert transfer(site, DELIVER)["files"] == 0
    site.put("exports/out/a.csv", "new")
    assert transfer(site, DELIVER)["files"] == 1
    assert partner.files()["in/a.csv"] == b"new"


def test_a_delivery_that_fails_never_has_the_file_s_name(site, partner):
    site.put("exports/out/a.csv", LARGE)
    partner.line.cuts = [CHUNK_BYTES + 2**22] * 50
    define(site, DELIVER)
    assert site.run("copy").state == "failed"
    assert "in/a.csv" not in partner.files()


@only_sftp
def test_another_host_key_is_refused_with_both_fingerprints(site, partner):
    other = asyncssh.generate_private_key("ecdsa-sha2-nistp256")
    connect(site, partner, host_key=other.export_public_key().decode())
    define(site, FETCH)
    error = site.run("copy").error
    assert other.get_fingerprint() in error
    assert asyncssh.import_public_key(partner.connection["host_key"]).get_fingerprint() in error


@only_sftp
def test_doctor_tries_the_connection_and_never_shows_a_password(
    site, partner, headrace, monkeypatch
):
    define(site, FETCH)
    assert "partner" in headrace("doctor").stdout
    monkeypatch.setenv("HEADRACE_SECRET_PARTNER", "not the one")
    result = headrace("doctor", status=1)
    assert "does not let acme in" in result.stdout
    assert "not the one" not in result.stdout + result.stderr + site.run("copy").error


@only_sftp
@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("from: landing/a, to: landing/b/", "one of `from` and `to` is a connection"),
        ('from: "partner:a", to: landing/b', "end it with a slash"),
        ('from: "partnr:a", to: landing/b/', '"partner"'),
        ('from: "partner:out/", to: landing/b/', "partner:out/**"),
        ('from: "partner:out/**", to: landing/b/, move: out/done/', "matches this folder too"),
        ('from: "partner:out/**", to: landing/b/, move: ./out/done/', "matches this folder too"),
        (f"{DELIVER}, move: true", "this step delivers"),
    ],
)
def test_validate_explains_a_wrong_transfer(site, partner, settings, problem):
    site.write({"pipelines/copy.yaml": f"steps: {{copy: {{transfer: {{{settings}}}}}}}"})
    assert problem in "".join(site.problems())


@only_sftp
def test_a_parameter_in_to_makes_another_destination_and_the_date_does_not(site, partner):
    site.put("exports/a.csv", "x")
    step = '{transfer: {from: exports/a.csv, to: "partner:{{ params.who }}/{{ ds }}/"}}'
    site.pipeline("copy", f"params: {{who: {{type: string}}}}\nsteps: {{copy: {step}}}")
    for who, day in (("a", "2026-03-01"), ("b", "2026-03-01"), ("a", "2026-03-02")):
        site.run("copy", day=day, params={"who": who})
    assert sorted(partner.files()) == ["a/2026-03-01/a.csv", "b/2026-03-01/a.csv"]
