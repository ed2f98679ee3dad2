import html
import io
import re
from collections import Counter

import pytest
from werkzeug.datastructures import MultiDict
from werkzeug.test import Client

from headrace.console.site import create_console
from headrace.local.web import local_console
from tests.harness.files import as_bytes


class Visitor:
    """A browser without scripts."""

    def __init__(self, application):
        self.client = Client(application)
        self.token = application.jinja_env.globals["token"]

    def get(self, path, status=200, **query):
        return self._read(self.client.get(path, query_string=query or None), status)

    def post(self, path, fields=(), status=200, file=None):
        data = {"token": self.token, **dict(fields)}
        if file:
            data["file"] = (io.BytesIO(as_bytes(file[1])), file[0])
        return self._read(self.client.post(path, data=data, follow_redirects=True), status)

    def press(self, page, button, status=200, **typed):
        """Send the form of a page's button, as it stands there but for what is typed."""
        [form] = [each for each in re.findall("<form.*?</form>", page.text, re.S) if button in each]
        fields = MultiDict()
        for tag in re.findall(f"<input[^>]*>|<button[^>]*>(?={button})", form):
            given = {k: html.unescape(v) for k, v in re.findall(r'(\w+)="([^"]*)"', tag)}
            if "name" in given and ("checkbox" not in tag or given["name"] == "run"):
                fields.add(given["name"], typed.pop(given["name"], given.get("value", "")))
        fields.update(typed)
        action = re.search(r'^<form[^>]* action="([^"]*)"', form)
        path = html.unescape(action[1]) if action else page.request.full_path
        return self._read(self.client.post(path, data=fields, follow_redirects=True), status)

    def _read(self, response, status):
        """The response, with the `words` that a person would read on it."""
        response.words = " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())
        assert response.status_code == status, response.words
        ids = Counter(re.findall(r'<\w[^<>]* id="([^"]*)"', response.text))
        assert [name for name, count in ids.items() if count > 1] == []
        return response


@pytest.fixture
def console(site):
    return Visitor(local_console(site.workspace, site.app))


@pytest.fixture
def deployed(site):
    """The console as a deployment has it."""
    return Visitor(create_console(site.app, None, site.root / "home"))
