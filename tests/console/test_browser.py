"""The console of a real `headrace dev`, as a person uses it in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness.browser import chromium
from tests.harness.terminal import Terminal

pytestmark = pytest.mark.servers

# Only ends a test that would hang.
PATIENCE_MS = 120_000
# Its first step lasts until the test writes the file that the run names.
GATED = """
    params: {gate: {type: string}}
    steps:
      hold:
        command:
          run: [sh, -c, 'echo working; until [ -e "$0" ]; do sleep 0.1; done', "{{ params.gate }}"]
      after: {needs: hold, sql: {query: SELECT 1}}
    """
BROKEN = """
    steps:
      first: {sql: {query: "SELECT 1 AS n", table: out.once}}
      second: {needs: first, retries: 0, sql: {query: "SELECT * FROM out.%s"}}
    """


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    terminal = Terminal(tmp_path_factory.mktemp("project"))
    terminal.write({"headrace.yaml": "name: test", "pipelines/gated.yaml": GATED})
    with terminal.dev() as dev:
        terminal.console = dev.urls["console"]
        yield terminal


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, project):
    """No page may fail in a script, break its own content policy, or ask another host."""
    faults, asked = [], []
    with browser.new_context(base_url=project.console) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda request: asked.append(request.url))
        yield page
    assert faults == []
    assert [url for url in asked if not url.startswith(project.console)] == []


def csv(name, text):
    return {"name": name, "mimeType": "text/csv", "buffer": text.encode()}


def drop(target, name, text):
    script = """(element, [name, text]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], name));
        element.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    target.evaluate(script, [name, text])


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def expect_states(page, run, **steps):
    expect(page.get_by_role("heading", level=1).get_by_role("status")).to_have_text(run)
    for name, state in steps.items():
        expect(page.locator(f"#node-{name} .detail")).to_contain_text(state)


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("element => element.matches(':focus-visible')"):
            return
    pytest.fail(f"Tab never reaches {target}")


def enter(page, target):
    tab_to(page, target)
    page.keyboard.press("Enter")


def test_a_sample_becomes_a_pipeline_whose_bad_row_is_found_fixed_and_loaded(page, project):
    page.goto("/")
    follow(page, "New pipeline")
    sample = csv("Orders 2026-03.csv", "Id,Amount\n1,10.50\n")
    page.get_by_label("Drop a sample file here").set_input_files(sample)
    expect(page.get_by_label("Type of amount").locator(":checked")).to_have_text("NUMERIC")
    page.get_by_role("radio", name="Merge").check()
    expect(page.locator("#verdict")).to_contain_text("needs “Keys”")
    page.get_by_role("checkbox", name="id").check()
    page.get_by_label("Bad rows to tolerate").fill("1")
    expect(page.locator("#yaml")).to_contain_text(re.compile(r"keys: \[id]\s+max_rejected: 1"))
    expect(page.locator("#verdict")).to_have_text("It is valid.")
    shown = page.locator("#yaml").text_content()
    press(page, "Save the pipeline")
    expect(page.get_by_text("Saved as pipelines/orders.yaml")).to_be_visible()
    assert (project.root / "pipelines/orders.yaml").read_text() == shown

    bad = csv("april.csv", "Id,Amount\n1,10\n2,<b>ten</b>\n")
    page.get_by_label("File", exact=True).set_input_files(bad)
    press(page, "Upload")
    expect_states(page, "succeeded")

    follow(page, "Files")
    page.get_by_label("File name").fill("APR")
    press(page, "Search")
    expect(page.get_by_role("row", name="3 amount <b>ten</b>")).to_be_visible()
    follow(page, "Fix the rejected rows")
    with page.expect_download() as download:
        follow(page, "Download these rows")
    fixed = download.value.path().read_text().replace("<b>ten</b>", "20")
    page.get_by_label("Fixed file").set_input_files(csv("april (1).csv", fixed))
    press(page, "Try this file")
    press(page, "Confirm the fix")
    expect_states(page, "succeeded", load="succeeded")
    expect(page.locator("#step-load")).to_contain_text(re.compile(r"Loaded\s*1\s*Rejected\s*0"))
    rows = project.query("SELECT id, CAST(amount AS INT64) AS amount FROM raw.orders ORDER BY id")
    assert rows == [{"id": 1, "amount": 10}, {"id": 2, "amount": 20}]


def test_a_half_typed_setting_undoes_no_choice(page):
    page.goto("/build")
    drop(page.get_by_text("Drop a sample file here"), "zips.csv", "zip\n120\n")
    page.get_by_label("Type of zip").select_option("STRING")
    page.get_by_role("radio", name="Merge").check()
    page.get_by_role("checkbox", name="zip").check()
    page.get_by_text("Read it differently").click()
    page.get_by_label("Encoding").fill("cp1")
    expect(page.locator("#verdict")).to_contain_text("is not an encoding")
    page.get_by_label("Encoding").fill("cp1252")
    for line in ("encoding: cp1252", "keys: [zip]", "zip: STRING"):
        expect(page.locator("#yaml")).to_contain_text(line)


def test_a_failed_step_is_retried_without_repeating_the_one_before(page, project):
    project.write({"pipelines/broken.yaml": BROKEN % "absent"})
    page.goto("/pipelines/broken")
    press(page, "Run")
    expect_states(page, "failed", first="succeeded", second="failed")
    expect(page.locator("#step-second .notice")).to_contain_text("absent")
    project.write({"pipelines/broken.yaml": BROKEN % "once"})
    page.get_by_role("button", name="Retry from the failed step").dblclick()
    expect_states(page, "succeeded", second="succeeded")
    expect(page.locator("#step-first")).to_contain_text(re.compile(r"Attempts\s*1"))
    expect(page.locator("#step-second")).to_contain_text(re.compile(r"Attempts\s*2"))


def test_the_graph_follows_a_run_and_leaves_the_reader_in_place(page, tmp_path):
    page.goto("/pipelines/gated")
    page.get_by_role("textbox", name="gate").fill(str(tmp_path / "open"))
    press(page, "Run")
    expect_states(page, "running", hold="running", after="queued")
    log = page.locator("#log-hold")
    log.get_by_text("Log", exact=True).click()
    page.evaluate("window.isSamePage = true")
    (tmp_path / "open").touch()
    expect_states(page, "succeeded", hold="succeeded", after="succeeded")
    assert page.evaluate("window.isSamePage")
    expect(log.get_by_text("working")).to_be_visible()
    expect(log.locator("summary")).to_be_focused()


def test_a_run_is_started_and_cancelled_by_keyboard_alone(page, tmp_path):
    page.goto("/")
    enter(page, page.get_by_role("link", name="gated"))
    tab_to(page, page.get_by_role("textbox", name="gate"))
    page.keyboard.insert_text(str(tmp_path / "never"))
    page.keyboard.press("Enter")
    expect_states(page, "running", hold="running")
    enter(page, page.locator("#node-after"))
    expect(page).to_have_url(re.compile("#step-after$"))
    enter(page, page.get_by_role("button", name="Cancel"))
    expect_states(page, "cancelled")


def test_a_query_is_built_by_keyboard_and_enter_in_a_field_does_not_save_it(page, project):
    page.goto("/build")
    enter(page, page.get_by_role("link", name="Write a query"))
    tab_to(page, page.get_by_label("Name"))
    page.keyboard.type("today")
    tab_to(page, page.get_by_role("textbox", name=re.compile("^Query")))
    page.keyboard.type("SELECT @ds AS day")
    expect(page.get_by_text("It gives day DATE")).to_be_visible()
    with page.expect_response("**/build/query"):
        enter(page, page.get_by_label("Schedule"))
    assert not (project.root / "pipelines/today.yaml").exists()
    enter(page, page.get_by_role("button", name="Save the pipeline"))
    expect(page.get_by_text("Saved as pipelines/today.yaml")).to_be_visible()


def test_typed_work_survives_a_reload_back_and_a_restart(browser, headrace):
    headrace.write({"headrace.yaml": "name: test"})
    with browser.new_context() as context:
        page = context.new_page()
        with headrace.dev() as dev:
            page.goto(f"{dev.urls['console'].rstrip('/')}/build/query")
            page.get_by_label("Query", exact=True).fill("SELECT 7 AS n")
            page.reload()
            follow(page, "Runs")
            page.go_back()
            expect(page.get_by_label("Query", exact=True)).to_have_value("SELECT 7 AS n")
        page.get_by_label("Name", exact=True).fill("seven")
        expect(page.locator("#offline")).to_be_visible()
        with headrace.dev():
            expect(page.locator("#verdict")).to_have_text("It is valid.")
            press(page, "Save the pipeline")
            expect(page.get_by_text("Saved as")).to_be_visible()


def test_a_refused_form_brings_its_error_into_view_and_slow_work_shows(page):
    page.set_viewport_size({"width": 800, "height": 500})
    page.goto("/build/service")
    held = []
    page.route("**/build/service", lambda route: held.append(route), times=1)
    for label, text in (("Name", "late"), ("URL", "https://example.com"), ("Table", "nodot")):
        page.get_by_label(label, exact=True).fill(text)
    expect(page.locator("#busy")).to_have_text("Checking…")
    press(page, "Save the pipeline")
    expect(page.locator("#error-table")).to_contain_text("dataset")
    expect(page.locator("#error-table")).to_be_in_viewport()
    expect(page.get_by_label("Table", exact=True)).to_be_focused()
    press(page, "Start over")


def test_stop_ends_a_backfill_and_no_further_date_begins(page, project, tmp_path):
    page.goto("/pipelines/gated")
    form = page.locator("details", has_text="Backfill")
    form.locator("summary").click()
    for name, text in (("from", "2026-01-01"), ("to", "2026-01-30"), ("param:gate", "/no/gate")):
        form.locator(f"[name='{name}']").fill(text)
    press(page, "Start backfill")
    expect(page.locator("#runs .state.queued")).to_have_count(26)
    press(page, "Stop")
    expect(page.locator("#state")).to_have_text("stopped")
    expect(page.locator("#runs .state.cancelled")).to_have_count(30)
    assert sum(bool(r["started"]) for r in project.runs() if r["trigger"] == "backfill") == 4


def test_the_files_page_follows_a_file_that_comes_later(page, project):
    page.goto("/files?name=awaited")
    project.write({".headrace/buckets/landing/awaited.txt": "x"})
    expect(page.get_by_role("heading", name="landing/awaited.txt")).to_be_visible()
