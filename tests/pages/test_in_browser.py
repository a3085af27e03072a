"""What only a browser can show: the policies, the script, the reload and the layout."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from extauthz.pages import notices, responses
from extauthz.pages.layout import Action
from extauthz.policy.http.messages import Request, Respond, redirect
from extauthz.policy.reasons import Reason, Refusal
from tests.support.real.chromium import chromium

NAVIGATION = Request("r" * 200, "GET", "app.localhost", "/", {"sec-fetch-mode": "navigate"})
HTML = (("content-type", "text/html"),)
ARRIVED = Respond(200, HTML, "<h1>Arrived</h1>")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen[self.command] = self.headers
        queue = self.server.answers.get(urlsplit(self.path).path, [ARRIVED])
        answer = queue.pop(0) if len(queue) > 1 else queue[0]
        self.send_response(answer.status)
        for header in answer.headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer.body.encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.seen = {}, {}
        server.url, server.other = (
            f"http://{name}.localhost:{server.server_port}" for name in ("app", "other")
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def page(browser):
    return browser.new_page(viewport={"width": 320, "height": 640})


def luminance(colour):
    scale = 1 if colour.startswith("color(srgb") else 255
    channels = [float(each) / scale for each in re.findall(r"[\d.]+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_refusal_is_readable_on_a_phone(page, site, scheme):
    detail = "<img src=x onerror=alert(1)> " + "w" * 300
    links = {
        "actions": [
            Action("Try again", "/retry"),
            Action("Use another account", "/switch"),
            Action("Sign out", "/out"),
        ]
    }
    site.answers["/"] = [
        responses.refusal(Refusal(Reason.WRONG_TENANT, detail), NAVIGATION, user="Žiga 李", **links)
    ]
    page.emulate_media(color_scheme=scheme)
    page.goto(site.url)

    assert detail in page.inner_text("main") and "Žiga 李" in page.inner_text("dl")
    found = page.eval_on_selector_all("a", "all => all.map(a => [a.text, a.pathname])")
    assert found == [["Try again", "/retry"], ["Use another account", "/switch"], ["Sign out", "/out"]]
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    def shade(selector, name):
        return luminance(page.eval_on_selector(selector, f"e => getComputedStyle(e).{name}"))

    assert (shade("main", "backgroundColor") < 0.1) == (scheme == "dark")
    for text, behind in [("p", "main"), ("dt", "main"), ("a:last-child", "main"), (".primary", ".primary")]:
        darker, lighter = sorted([shade(text, "color"), shade(behind, "backgroundColor")])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, text  # WCAG AA


def test_the_starting_page_reloads_until_the_instance_is_there(page, site):
    site.answers["/lab"] = [responses.refusal(Refusal(Reason.INSTANCE_STARTING), NAVIGATION), ARRIVED]
    assert page.goto(f"{site.url}/lab#cell").status == 503
    page.get_by_text("Arrived").wait_for()
    assert page.url == f"{site.url}/lab#cell"


def test_the_logout_form_sends_its_origin_and_goes_on_to_the_provider(page, site):
    site.answers["/"] = [notices.confirm_logout("app.localhost")]
    site.answers["/.extauthz/logout"] = [redirect(f"{site.other}/end", status=303)]
    page.goto(site.url)
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url(f"{site.other}/end")
    assert site.seen["POST"]["origin"] == site.url


def test_another_origin_cannot_frame_a_way_to_sign_out(page, site):
    refused = Refusal(Reason.NOT_OWNER)
    site.answers["/confirm"] = [notices.confirm_logout("app.localhost")]
    site.answers["/link"] = [
        responses.refusal(refused, NAVIGATION, actions=[Action("Sign out", "/out", ends_session=True)])
    ]
    site.answers["/plain"] = [responses.refusal(refused, NAVIGATION)]
    frames = "".join(f'<iframe src="{site.url}{path}"></iframe>' for path in site.answers)
    site.answers["/"] = [Respond(200, HTML, frames)]
    page.goto(site.other)
    assert [frame.url for frame in page.frames if frame.url.startswith(site.url)] == [f"{site.url}/plain"]


@pytest.mark.parametrize("fragment", ["", "cell", "a=1&b=%26#/x+y"])
def test_the_fragment_is_passed_on(page, site, fragment):
    site.answers["/start"] = [notices.keep_fragment("/next?a=1&copy=%22")]
    page.goto(f"{site.url}/start#{fragment}", wait_until="commit")
    page.get_by_text("Arrived").wait_for()
    query = parse_qs(urlsplit(page.url).query, keep_blank_values=True)
    assert query == {"a": ["1"], "copy": ['"'], "fragment": [fragment]}


def test_a_browser_with_no_scripts_goes_on_too(browser, site):
    site.answers["/start"] = [notices.keep_fragment("/next?a=1&b=2")]
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(f"{site.url}/start", wait_until="commit")
        page.wait_for_url(f"{site.url}/next?a=1&b=2&fragment=")
        assert page.inner_text("h1") == "Arrived"
