"""Real Chromium, for a module-scoped fixture."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.tools import program


@contextmanager
def chromium(**options):
    path = program("chromium")
    # Nothing but loopback resolves, so the browser's own background calls go nowhere.
    rules = "MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path, args=[f"--host-resolver-rules={rules}"], **options
        )
        yield browser
        browser.close()
