"""Two Hubs behind one gateway, each set up with the very text of docs/applications/jupyterhub.md."""

import json
import re
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import yaml
from playwright.sync_api import TimeoutError as PageTimeout

from tests.support.browser import Browser
from tests.support.processes import free_port, wait_until
from tests.support.real.jupyterhub import JupyterHub
from tests.support.real.oidc_provider import OidcProvider
from tests.support.stack import CLIENTS, DOMAIN, Stack, account, two_tenants
from tests.support.tools import ROOT

KINDS = ("recommended", "stock")
ACCOUNTS = {
    "alice": account("alice"),
    "bob": account("bob"),
    "root": account("root"),
    "helen": account("helen", groups=["hub-admins"]),
    "hugo": account("hugo", groups=["hub-admins"]),
    "ziga": account("Žiga 李"),
    "guest": account("bob", "tenantB"),
    "lookalike": account("tenantb:bob"),
    "mallory": account("Mallory"),
}
_PEOPLE = 'c.Authenticator.blocked_users = {"mallory"}\nc.Authenticator.admin_users = {"root", "helen"}\n'
_SECTIONS = (ROOT / "docs/applications/jupyterhub.md").read_text().split("\n## ")
_FETCH = """async ([path, method, headers]) => {
    const reply = await fetch(path, {method, headers});
    return [reply.status, reply.headers.get("x-extauthz-reason"), await reply.text()];
}"""


def documented(kind, language):
    (section,) = (each for each in _SECTIONS if each.startswith(f"The {kind} authenticator"))
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", section, re.DOTALL | re.MULTILINE))


@dataclass
class Site:
    kind: str
    origin: str
    hub: JupyterHub


@contextmanager
def hubs(folder):
    port = free_port()
    auth = f"http://auth.{DOMAIN}:{port}/oauth"
    uris = {"redirect_uris": [f"{auth}/callback"], "post_logout_redirect_uris": [f"{auth}/signed-out"]}
    clients = [{"client_id": name, "client_secret": secret, **uris} for name, secret in CLIENTS.items()]
    with ExitStack() as exits:
        started, modules = {}, {}
        for kind in KINDS:
            (folder / kind / "templates").mkdir(parents=True)
            (folder / kind / "templates/logout.html").write_text(documented(kind, "html"))
            hub = JupyterHub(folder / kind, documented(kind, "python") + _PEOPLE)
            started[kind] = exits.enter_context(hub)
            modules[kind] = yaml.safe_load(documented(kind, "yaml"))["modules"]["datalab"]
            modules[kind] |= {"permission": "datalab", "upstream": {"service": "127.0.0.1", "port": hub.port}}
        (for_admins,) = (each for each in _SECTIONS if each.startswith("Administrators"))
        modules["recommended"] |= yaml.safe_load(for_admins.split("```")[1].removeprefix("yaml"))["modules"][
            "datalab"
        ]
        provider = exits.enter_context(OidcProvider(folder, clients, ACCOUNTS))
        tenant = {"modules": modules, "allow": [{"fromTenants": ["tenantB"], "users": ["bob"]}]}
        tenant["personalTokens"] = {}
        config = two_tenants(provider.issuer, tenants={"tenantA": tenant})
        stack = exits.enter_context(Stack(folder, config, port=port))
        yield {
            kind: Site(kind, stack.url(f"{kind}.tenanta", ""), hub.wait_until_ready())
            for kind, hub in started.items()
        }


@dataclass
class Answer:
    status: int
    reason: str | None
    text: str

    def json(self):
        assert self.status < 300, self
        return json.loads(self.text)


class Tab:
    """Chromium's one page, with no cookies. Tests share it, since a new profile costs seconds."""

    def __init__(self, page, site):
        page.goto("about:blank")
        page.context.clear_cookies()
        self.context, self.site, self.page = page.context, site, page

    def open(self, path):
        return self.page.goto(self.site.origin + path)

    def sign_in(self, name, path="/hub/home"):
        """Returns the response at the end of the redirects."""
        self.open(path)
        self.page.fill("input[name=login]", name)
        with self.page.expect_navigation(url=lambda url: url.startswith(self.site.origin)) as arrival:
            self.page.get_by_role("button", name="Sign in").click()
        return arrival.value

    def confirm_sign_out(self):
        self.page.get_by_role("button", name="Sign out").click()
        self.page.get_by_role("heading", name="You are signed out").wait_for()

    def cookies(self):
        return {each["name"]: each for each in self.context.cookies() if each["domain"] in self.site.origin}

    def hub_user(self):
        self.open("/hub/home")
        return self.page.evaluate("window.jhdata.user")

    def api(self, path, method="GET"):
        """As the script of the Hub page that is open would call."""
        headers = {"x-xsrftoken": self.page.evaluate("window.jhdata.xsrf_token")}
        return Answer(*self.page.evaluate(_FETCH, [path, method, headers]))

    def start_server(self):
        """Returns the server's path."""
        script, hub = self.as_script(), f"{self.site.origin}/hub"
        assert script.step(f"{hub}/spawn").status == 302

        def running():
            time.sleep(0.25)
            return script.step(f"{hub}/api/user").json()["server"]

        return wait_until(running, "the user's server", 120)

    def server_user(self):
        """Whom the user's own server takes them for."""
        # A page signs in to the server, which its API does not; and this one is lighter than JupyterLab.
        self.open("/user-redirect/files/missing")
        return self.page.goto(self.page.url.replace("files/missing", "api/me")).json()["identity"]["username"]

    def run_first_cell(self):
        """In the notebook that JupyterLab shows. It drops a request to run while its kernel is starting."""
        output = self.page.locator(".jp-OutputArea-output")

        def ran():
            self.page.locator(".jp-Notebook .cm-content").first.press("Control+Enter")
            with suppress(PageTimeout):
                return output.inner_text(timeout=3000).strip()

        return wait_until(ran, "the cell's output", 120)

    def as_script(self):
        """A client that sends every cookie of this host, whatever its path, and any URL as it is written."""
        script = Browser()
        host = self.site.origin.split("/")[2].partition(":")[0]
        script.cookies[host] = {name: each["value"] for name, each in self.cookies().items()}
        return script
