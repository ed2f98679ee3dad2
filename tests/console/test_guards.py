import re

import pytest
import requests

from headrace.console import site as console_site
from headrace.local.web import local_console, serving

MARKUP = "<img src=x onerror=alert(1)>"


def test_every_change_needs_the_token_of_the_running_console(site, console):
    rules = console.client.application.url_map.iter_rules()
    changes = [re.sub("<.*?>", "a", rule.rule) for rule in rules if "POST" in rule.methods]
    assert len(changes) == 15
    for path in changes:
        assert console.client.post(path).status_code == 403
        console.post(path, {"token": "é"}, status=403)


def test_only_its_own_pages_on_loopback_reach_it(site):
    with serving(local_console(site.workspace, site.app), 0) as url:
        own = requests.get(url, headers={"Origin": url})
        assert own.status_code == 200
        assert "frame-ancestors 'none'" in own.headers["Content-Security-Policy"]
        for header in (
            {"Host": "example.com"},
            {"Host": "localhost.example.com"},
            {"Host": "["},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
        ):
            assert requests.get(url, headers=header).status_code == 403


def test_a_deployment_has_no_builder(site, deployed):
    assert "Build" not in deployed.get("/").words
    deployed.post("/build/query", {"name": "a", "query": "SELECT 1", "save": ""}, status=404)


def test_a_file_past_the_limit_is_refused(site, console):
    console.client.application.config["MAX_CONTENT_LENGTH"] = 1000
    page = console.post("/build/file", status=413, file=("a.csv", "x" * 2000))
    assert f"up to {console_site.MAX_REQUEST_BYTES // 10**6} MB" in page.words


@pytest.mark.parametrize("quote", ['"', "'"])
def test_users_text_is_shown_as_text_on_every_page(site, console, quote):
    text = quote + MARKUP
    site.pipeline(
        "p",
        f"""
        description: {MARKUP}
        trigger: {{upload: {{bucket: landing}}}}
        params: {{a: {{default: {MARKUP}, description: {MARKUP}}}}}
        steps:
          q: {{for_each: [{MARKUP}], sql: {{query: "SELECT '{MARKUP}' FROM {MARKUP}"}}}}
          load: {{load: {{table: raw.t, columns: {{n: INT64}}}}}}
        """,
    )
    content = f"n,{MARKUP}\n{MARKUP},{MARKUP}\n"
    run = site.upload(f"landing/{text}/{text}.csv", content)
    paths = ["/", "/pipelines/p", "/runs", f"/runs/{run.id}", f"/runs/{run.id}/rejects"]
    typed = {"name": "a", "description": text, "query": text, "url": text, "table": text}
    for page in (
        *map(console.get, paths),
        console.get("/files", name=text),
        console.get(f"/runs/{text}", status=404),
        console.post("/pipelines/p/run", {"date": text, "param:a": text}, status=400),
        console.post("/build/file", file=(f"{MARKUP}.csv", content)),
        console.post("/build/query", typed),
        console.post("/build/service", typed),
    ):
        assert MARKUP in page.words
        assert "<img src=x" not in page.text
        assert not re.search(r'(src|href)="(https?:)?//', page.text)
