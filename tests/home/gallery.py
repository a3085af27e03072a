"""Photographs the home and token pages, empty and full: python -m tests.home.gallery FOLDER"""

import html
import sys
import tempfile
from pathlib import Path

from tests.home.conftest import TENANTS
from tests.home.helpers import from_terminal, make_token, order_token, post
from tests.support.fake_provider import FakeProvider
from tests.support.in_process import InProcess
from tests.support.real.chromium import chromium
from tests.support.stack import CLIENTS, USERS, account, two_tenants

WIDE = 'class="wide"'
FIREFOX = {"user-agent": "Firefox/140.0 (Windows NT 10.0)"}
TITLES = {"mlflow": "MLflow", "reports": "Quarterly reports and forecasts for the board", "git": "Git"}


def pages(app):
    home, alice = app.url("tenanta"), app.browser("alice")
    found = [
        app.browser("nina").open(home),
        app.browser("nina").open(app.url("auth", "/home/tenanta/tokens/new")),
    ]
    modules = {name: {"title": title, "permission": None} for name, title in TITLES.items()}
    app.reconfigure(tenants={"tenantA": {"modules": modules, "admins": [{"users": ["alice"]}]}})
    app.browser("alice").open(home, FIREFOX)
    make_token(app, alice, ["mlflow", "git", ":admin"], name="Nightly training run")
    found += [order_token(app, alice, ["mlflow"]), alice.open(home), order_token(app, alice, [], name="CI")]
    code = from_terminal(app, "login", {"url": app.url("git.tenanta"), "name": "Terminal on lab-7"}).json()[
        "code"
    ]
    found += [post(app, alice, "/home/tenanta/terminal", {"code": each}) for each in ("wrong", code)]
    found.append(order_token(app, alice, code=code, mine="on"))
    app.browser("bob", cookies=alice.cookies).open(app.url("tenantb"))
    found += [alice.open(app.url("auth")), app.browser("nina").open(app.url("datalab.tenanta"))]
    return [each.text for each in found]


def photograph(texts, folder):
    with chromium() as browser:
        for scheme in ("light", "dark"):
            for wide, narrow, height, across in ((1100, 640, 1130, 3940), (360, 360, 1700, 3600)):
                page = browser.new_page(viewport={"width": across, "height": 2 * height}, color_scheme=scheme)
                frames = (
                    f"<iframe width={wide if WIDE in each else narrow} height={height} frameborder=0 "
                    f'sandbox srcdoc="{html.escape(each)}"></iframe>'
                    for each in texts
                )
                page.set_content(f'<body style="margin:0;font-size:0">{"".join(frames)}')
                page.locator("body").screenshot(path=folder / f"{scheme}-{wide}.png")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        FakeProvider(CLIENTS, users=USERS | {"nina": account("nina", permissions=[])}) as issuer,
        InProcess(Path(scratch), two_tenants(issuer.issuer, tenants=TENANTS), instances=2) as running,
    ):
        photograph(pages(running), Path(sys.argv[1]))
