import pytest

from headrace.state.runs import Journal
from tests.harness.meter import meter_site

FAN_OUT = """
steps:
  a: {for_each: "{{ range(COUNT) | list }}", probe: {output: "{{ item }}"}}
  b: {for_each: "{{ range(COUNT) | list }}", needs: a, probe: {output: "{{ steps.a.output }}"}}
"""


@pytest.mark.parametrize("mode", ["append", "replace", "merge, keys: id", "history, keys: id"])
def test_the_run_of_one_file_makes_at_most_15_class_a_calls(site, mode):
    site.pipeline(
        "p",
        f"""
        trigger: {{upload: {{bucket: landing, match: "*.csv"}}}}
        steps: {{orders: {{load: {{table: raw.orders, mode: {mode}}}}}}}
        """,
    )
    # Wide, so that the checkpoint and the statement are long.
    header = ",".join(["id", *(f"column_{n}" for n in range(40))])
    for number in (1, 2):
        meter = meter_site(site)
        run = site.upload(f"landing/{number}.csv", f"{header}\n{number}{',x' * 40}\n")
        assert run.steps["orders"].rows_loaded == 1
        assert run.steps["orders"].sql
        assert meter.total("A") <= 15, meter.bill


def test_for_each_writes_bytes_in_proportion_to_its_items(site, calls):
    written = []
    for count in (150, 600):
        site.pipeline("p", FAN_OUT.replace("COUNT", str(count)))
        meter = meter_site(site)
        assert site.run("p").state == "succeeded"
        written.append(meter.record_bytes / count)
    assert written[1] < 1.15 * written[0]


def test_every_state_of_a_large_run_reads_back_as_it_was_saved(site, calls, monkeypatch):
    save, reads = Journal.save, []

    def save_and_read(journal):
        save(journal)
        if journal.state.number % 7 == 0:
            before = meter.total("B")
            assert Journal(journal.services, journal.run.id).state.items == journal.state.items
            reads.append(meter.total("B") - before)

    monkeypatch.setattr(Journal, "save", save_and_read)
    site.pipeline("p", FAN_OUT.replace("COUNT", "300").replace("{output", "{takes: 20, output", 1))
    meter = meter_site(site)
    run = site.run("p")
    assert run.state == "succeeded"
    journal = Journal(site.services, run.id)
    assert [journal.value(item.output) for item in journal.state.items_of("b")] == [*range(300)]
    assert 4 < max(reads) < 20
