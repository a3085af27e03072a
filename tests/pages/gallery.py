"""Every page that a person can land on. `python -m tests.pages.gallery FOLDER` saves pictures of them."""

import html
import itertools
import math
import sys
import tempfile
from pathlib import Path

from extauthz.pages import notices
from extauthz.policy.http.messages import Request
from extauthz.policy.reasons import Reason, Refusal
from extauthz.traffic.refusals import refuse
from extauthz.traffic.visit import Visit
from tests.support.browser import NAVIGATION
from tests.support.fake_provider import FakeProvider
from tests.support.in_process import InProcess
from tests.support.real.chromium import chromium
from tests.support.stack import CLIENTS, USERS, two_tenants


def refused(app, reason, *, method="GET", site="datalab.tenanta", host=None, user=None):
    """The page for a reason, whether or not a request can bring it about there."""
    name = f"{site}.example.localhost"
    visit = Visit(
        Request("5f0c2d7e-91b4", method, host or name, "/report", NAVIGATION), app.snapshot, user=user
    )
    if name in app.snapshot.sites:
        visit.enter(app.snapshot.sites[name])
    return refuse(visit, Refusal(reason)).body


def journeys(app, provider):
    """The pages that real requests lead to, by name."""
    broken = {"url": f"http://127.0.0.1:{provider.port}/no-such-hook", "secret": "s" * 32}
    modules = {
        "hub": {"permission": None, "ownerPaths": ["/user/{user}/*"]},
        "lab": {"permission": None, "perUser": {"routing": "header", "provision": broken}},
    }
    rules = {
        "allow": [{"fromTenants": ["tenantB"], "modules": ["dataflow"], "methods": ["GET"]}],
        "deny": [{"paths": ["/admin"]}],
    }
    wrong = {"oidc": {"clientId": "tenantA", "clientSecret": "wrong"}, "modules": {"datalab": {}}}
    app.reconfigure(tenants={"tenantA": {"modules": modules} | rules, "wrong": wrong})
    alice, bob, flow = app.browser("alice"), app.browser("bob"), app.url("dataflow.tenanta")
    signed_out = app.url("auth", "/oauth/signed-out")
    bob.open(flow + ".extauthz/login?tenant=tenantb")
    replies = {
        "no permission": app.browser("carol").open(app.url("datalab.tenanta")),
        "not the owner": alice.open(app.url("hub.tenanta", "/user/carol/x")),
        "denied": alice.open(flow + "admin"),
        "failed start": alice.open(app.url("lab.tenanta")),
        "another tenant": alice.open(app.url("datalab.tenantb")),
        "another site": alice.fetch(flow, "POST", NAVIGATION | {"origin": "https://other.test"}),
        "guest's write": bob.fetch(flow, "POST", NAVIGATION),
        "late form": app.browser().fetch(flow, "POST", NAVIGATION),
        "wrong secret": app.browser("alice").open(app.url("datalab.wrong")),
        "provider says no": app.browser("nobody").open(flow),
        "old link": alice.open(app.url("auth", "/oauth/callback?state=old")),
        "unknown host": alice.open(app.url("datalab.nobody")),
        "no such module": alice.open(app.url("other.tenanta")),
        "not found": alice.open(app.url("auth", "/other")),
        "start": app.browser().open(app.url("auth", "/?organisation=acme")),
        "confirm": alice.open(flow + ".extauthz/logout", {"sec-fetch-site": "same-site"}),
        "still signed in": alice.open(signed_out),
        "signed out": app.browser().open(signed_out),
    }
    for state in ("cordoned", "suspended"):
        app.reconfigure(tenants={"tenantA": {"state": state}})
        replies[state] = alice.fetch(flow, "POST", NAVIGATION)
    pages = {name: reply.text for name, reply in replies.items()}
    return pages | {"kept account": notices.kept_account("alice", "/", "/switch").body}


def photograph(pages, folder, sizes=((700, 660, 5), (360, 860, 8))):
    """One sheet for each scheme and size. A size is a page's width and height, and the number of columns."""
    with chromium() as browser:
        for scheme, (width, height, columns) in itertools.product(("light", "dark"), sizes):
            # Chromium paints only the frames that are inside the viewport.
            viewport = {"width": width * columns, "height": height * math.ceil(len(pages) / columns)}
            page = browser.new_page(viewport=viewport, color_scheme=scheme)
            size = f"width={width} height={height} frameborder=0 sandbox"
            frames = "".join(f'<iframe {size} srcdoc="{html.escape(each)}"></iframe>' for each in pages)
            page.set_content(f'<body style="margin:0;font-size:0">{frames}')
            page.screenshot(path=folder / f"{scheme}-{width}.png", full_page=True)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        FakeProvider(CLIENTS, users=USERS) as issuer,
        InProcess(Path(scratch), two_tenants(issuer.issuer)) as running,
    ):
        found = list(journeys(running, issuer).values())
        found += [refused(running, each) for each in Reason if f"<code>{each}<" not in "".join(found)]
        found += [refused(running, each) for each in (Reason.INSTANCE_STARTING, Reason.PROVIDER_UNAVAILABLE)]
    photograph(found, Path(sys.argv[1]))
