"""`python -m tests.console.gallery FOLDER` saves pictures of the console, empty and full."""

import base64
import sys
import tempfile
from pathlib import Path

from extauthz.console.screens import SCREENS
from extauthz.demo.views import TEMPLATES
from extauthz.pages.brand import Brand
from extauthz.pages.layout import use_brand
from tests.console.world import USERS, Person, configuration
from tests.pages.gallery import photograph
from tests.support.fake_provider import FakeProvider
from tests.support.in_process import InProcess
from tests.support.real.chromium import chromium
from tests.support.stack import CLIENTS, account

CONSOLE = "/console/tenanta"
STAFF = {
    "bruno": (["datalab", "dataflow", "studio"], []),
    "farah": (["datalab"], ["finance"]),
    "george": (["dataflow", "reports"], ["contractors"]),
    "hana": (["datalab", "studio"], []),
}
TENANT = {
    "title": "Acme",
    "contact": "it@acme.example",
    "modules": {
        name.replace(" ", "").lower(): {"title": name}
        for name in ("Data Lab", "Dataflow", "Studio", "Reports")
    }
    | {"wiki": {"title": "Wiki", "permission": None}},
    "allow": [{"name": "finance-reads-reports", "groups": ["finance"], "modules": ["reports"]}],
    "deny": [{"name": "no-contractors", "groups": ["contractors"], "modules": ["reports"]}],
}


def fill(app, alice):
    people = {name: Person(app, name) for name in (*STAFF, "carol", "dave", "erin")}
    for name, module, home, lasts, reason in [
        ("carol", "studio", "", "30d", "Covers for Hana during her leave"),
        ("hana", "reports", "", "", "Owns the quarterly figures"),
        ("erin", "datalab", "tenantb", "90d", "Joint churn model"),
    ]:
        alice.post(
            f"{CONSOLE}/grants", user=name, module=module, fromTenant=home, reason=reason, **{"for": lasts}
        )
    for name in ("bruno", "carol", "hana"):
        people[name].status_at("studio.tenanta")
    people["erin"].browser.open(app.url("datalab.tenanta", "/.extauthz/login?tenant=tenantb"))
    alice.post(f"{CONSOLE}/block", user="dave", reason="Left the company")
    people["farah"].post("/access/tenanta/studio", reason="I am building the forecast for the next quarter.")
    carol = people["carol"]
    pages = [carol.browser.open(app.url("datalab.tenanta")), carol.open("/access/tenanta/datalab")]
    carol.post("/access/tenanta/datalab", reason="To review Bruno's notebooks.")
    return [*pages, carol.open("/access/tenanta/datalab?sent"), carol.open(CONSOLE)]


def main(folder):
    for name, (permissions, groups) in STAFF.items():
        USERS[name] = account(name, permissions=permissions, groups=groups)
    for name, claims in USERS.items():
        claims["email"] = f"{name}@acme.example"
    logo = base64.b64encode(TEMPLATES.get_template("logo.svg").render().encode()).decode()
    use_brand(Brand("Example Cloud", f"data:image/svg+xml;base64,{logo}", color="#4f46e5"))
    with (
        tempfile.TemporaryDirectory() as scratch,
        FakeProvider(CLIENTS, users=USERS) as provider,
        InProcess(Path(scratch), configuration(provider.issuer)) as app,
    ):
        app.reconfigure(tenants={"tenantA": TENANT})
        alice = Person(app, "alice")
        rest = [alice.open(f"{CONSOLE}/{name}") for name in SCREENS]
        rest += fill(app, alice)
        asked = {"user": "?user=carol", "why": "?user=george&module=reports", "grants": "?done=add_grant"}
        full = [alice.open(f"{CONSOLE}/{name}{asked.get(name, '')}") for name in SCREENS]
        rest.append(alice.open(f"{CONSOLE}?search=zed"))
    for name, pages in {"full": full, "rest": rest}.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        sizes = ((1000, 800, 3), (360, 1300, 9)) if name == "full" else ((1100, 640, 3), (360, 800, 6))
        photograph([each.text for each in pages], folder / name, sizes)
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 600})
        page.set_content(full[0].text)
        page.screenshot(path=folder / "matrix.png", full_page=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
