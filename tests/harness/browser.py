"""The machine's Chromium, driven by Playwright, and kept on loopback."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.harness.programs import install, node_modules

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def chromium():
    if not shutil.which("chromium"):
        install("apt-get", "update")
        install("apt-get", "install", "--yes", "--no-install-recommends", "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*_OFFLINE, "--disable-gpu"]
        )
        yield browser
        browser.close()


def axe():
    """The script of axe-core, which checks a page's accessibility."""
    return (node_modules("axe", "axe-core@4") / "axe-core" / "axe.min.js").read_text()
