"""Every page passes axe-core and fits its window, with markup in all that users name."""

import pytest
from flask import request, request_finished

from headrace.local.web import local_console, serving
from tests.harness.browser import axe, chromium

pytestmark = pytest.mark.servers

MARKUP = "<img src=x onerror=alert(1)>"
LOAD = f"""
    description: {MARKUP}
    trigger: {{upload: {{bucket: landing}}}}
    steps:
      load:
        load:
          table: raw.orders_with_a_name_that_is_rather_long
          columns: {{id: INT64, note: STRING}}
          max_rejected: 1
          checks: [{{expression: "note != '{MARKUP}'", severity: warn}}]
      count: {{needs: load, sql: {{query: SELECT 1 AS n, table: raw.counts}}}}
"""
MART = f"""
    trigger: {{tables: {{all: [raw.counts, raw.other]}}, schedule: "0 6 * * *"}}
    params: {{note: {{type: string, default: "{MARKUP}"}}}}
    steps: {{fail: {{retries: 0, check: {{query: SELECT FALSE AS ok, message: "{MARKUP}"}}}}}}
"""
FAULTS = """async () => {
    const { violations } = await axe.run();
    const edge = document.documentElement.clientWidth;
    const cards = [document.documentElement, ...document.querySelectorAll(".card:not(.canvas)")];
    const clipped = cards.filter((each) => each.scrollWidth > Math.min(each.clientWidth + 1, edge));
    return [
        ...violations.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 150)}`),
        ...clipped.map((each) => `clipped: ${each.outerHTML.slice(0, 80)}`),
        ...[...document.querySelectorAll("main img")].map(() => "markup"),
    ];
}"""


def visits(site, console, page):
    """Brings up each page in turn."""
    site.pipeline("orders", LOAD)
    site.pipeline("mart", MART)
    run = site.upload(f"landing/{MARKUP}.csv", f"id,note\n1,{MARKUP}\n{MARKUP},b\n").id
    days = {"from": "2026-03-01", "to": "2026-03-03"}
    backfill = console.post("/pipelines/mart/backfill", days).request.path
    site.drain()
    site.write({"pipelines/broken.yaml": f"steps: {MARKUP}"})
    sample = console.post("/build/file", file=(f"{MARKUP}.csv", f"id,{MARKUP}\n1,{MARKUP}\n"))
    for path in (
        *("/", "/lineage", "/runs", "/files", "/files?name=landing/", "/nowhere", backfill),
        *(f"/pipelines/{name}" for name in ("orders", "mart", "broken")),
        *(f"/build{form}" for form in ("", "/query", "/service", "/events")),
        sample.request.full_path,
        *(f"/runs/{run}{part}" for part in ("", "/undo", "/steps/load/retry", "/rejects")),
    ):
        page.goto(path)
        yield
    page.get_by_label("Line 3, id").fill("2")
    page.get_by_role("button", name="See what will change").click()
    page.get_by_role("button", name="Confirm the fix").wait_for()
    yield
    page.goto("/runs?state=failed")
    page.get_by_role("button", name="Choose all that failed").click()
    page.get_by_role("button", name="Retry the chosen runs").click()
    page.get_by_role("heading", name="Retried 3 of 3 runs").wait_for()
    yield


@pytest.mark.parametrize("colours", ["light", "dark"])
def test_every_page_is_accessible_at_800_and_1400_px(site, console, colours):
    application, seen, faults = local_console(site.workspace, site.app), set(), set()
    with (
        serving(application, 0) as url,
        request_finished.connected_to(lambda *_, **__: seen.add(request.endpoint), application),
        chromium() as browser,
    ):
        page = browser.new_page(base_url=url, color_scheme=colours)
        for _ in visits(site, console, page):
            page.evaluate(axe())
            for width in (800, 1400):
                page.set_viewport_size({"width": width, "height": 900})
                faults |= {f"{page.title()}: {each}" for each in page.evaluate(FAULTS)}
    assert not faults, "\n".join(sorted(faults))
    pages = {rule.endpoint for rule in application.url_map.iter_rules() if "GET" in rule.methods}
    assert pages - seen == {"corrections.to_fix"}
