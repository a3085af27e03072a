"""A real Keystone on loopback, with SQLite, and a small world of tenants to put in it."""

import base64
import contextlib
import os
from pathlib import Path

import httpx

from extauthz.keystone.contract import KeystoneAccount
from tests.support.processes import Process, free_port
from tests.support.tools import venv

PASSWORD = "keystone-test-password"  # of every user
SERVICE_USER = "extauthz"  # in the domain Default, with the system-scoped role reader

_CONFIG = """
[DEFAULT]
use_stderr = true
max_db_limit = {list_limit}
[database]
connection = sqlite:///{folder}/keystone.db
sqlite_synchronous = false
[cache]
enabled = true
backend = dogpile.cache.memory
[identity]
password_hash_rounds = 4
[token]
expiration = {token_seconds}
[fernet_tokens]
key_repository = {folder}/keys
[fernet_receipts]
key_repository = {folder}/keys
[credential]
key_repository = {folder}/credential-keys
"""

# Importing Keystone is most of its start-up, so the set-up commands run in forks of the server's process.
_APPLICATION = f"""
import os, sys, warnings
warnings.simplefilter("ignore")
del sys.argv[1:]
from keystone.cmd import cli
from keystone.server import wsgi

def manage(*arguments):
    if not (child := os.fork()):
        cli.main(["keystone-manage", *arguments], "keystone.conf")
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, arguments

if not os.path.exists("keystone.db"):
    manage("db_sync")
    manage("bootstrap", "--bootstrap-password", "{PASSWORD}")
application = wsgi.initialize_public_application()
"""


class Keystone:
    """Use it in `with`. The methods that create something return its id.

    Keystone dates revocations to the second: a token issued in the second in which its user was disabled,
    or changed password, is born revoked.
    """

    def __init__(self, folder):
        self._gunicorn = venv("keystone") / "bin" / "gunicorn"
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/v3"
        self.account = KeystoneAccount(self.url, SERVICE_USER, "Default", PASSWORD)
        self.process = None
        self._admin_token = None
        self._roles = {}

    def __enter__(self):
        for name in ("keys", "credential-keys"):
            (self.folder / name).mkdir(mode=0o700, parents=True)
            (self.folder / name / "0").write_bytes(base64.urlsafe_b64encode(os.urandom(32)))
        (self.folder / "served.py").write_text(_APPLICATION)
        self._http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        try:
            self.start()
            self._admin_token = self.token("admin", "Default", system=True)
            self._roles = {role["name"]: role["id"] for role in self.admin("GET", "/roles")["roles"]}
            self.grant("reader", user=self.user(SERVICE_USER, "default"), system=True)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self._http.close()

    def start(self, token_seconds=3600, list_limit=1000):
        """On the same port and with the same data and keys as before."""
        config = _CONFIG.format(folder=self.folder, token_seconds=token_seconds, list_limit=list_limit)
        (self.folder / "keystone.conf").write_text(config)
        command = [
            self._gunicorn,
            f"--bind=127.0.0.1:{self.port}",
            "--preload",
            # The default worker waits 2 s for each client to hang up, which one on a blocked loop cannot.
            "--worker-class=gthread",
            "--keep-alive=60",
            "--no-control-socket",
            "--timeout=0",
            "--access-logfile=access.log",
            "--access-logformat=%(m)s %(U)s %(s)s",
            "served:application",
        ]
        env = {"OS_KEYSTONE_CONFIG_DIR": str(self.folder)}
        self.process = Process(command, self.folder / "keystone.log", env, cwd=self.folder)
        self.process.wait_until(self._answers, "Keystone to answer", 150)

    def _answers(self):
        with contextlib.suppress(httpx.TransportError):
            return self._http.get("").is_success
        return False

    def stop(self):
        if self.process:
            self.process.kill()
            self.process = None

    def calls(self):
        """Every call so far, oldest first, as in "GET /v3/auth/tokens 404"."""
        # The one thread logs a call before it takes the next.
        self._http.get("/marker")
        lines = (self.folder / "access.log").read_text().splitlines()
        return [line for line in lines if "/marker" not in line]

    def admin(self, method, path, body=None, headers=None):
        headers = {"X-Auth-Token": self._admin_token, **(headers or {})}
        reply = self._http.request(method, path, json=body, headers=headers)
        if not reply.is_success:
            raise RuntimeError(f"{method} {path}: {reply.status_code} {reply.text}")
        return reply.json() if reply.content else None

    def _create(self, kind, **fields):
        return self.admin("POST", f"/{kind}s", {kind: fields})[kind]["id"]

    def domain(self, name):
        return self._create("domain", name=name)

    def project(self, name, domain, parent=None):
        return self._create("project", name=name, domain_id=domain, parent_id=parent or domain)

    def user(self, name, domain):
        return self._create("user", name=name, domain_id=domain, password=PASSWORD)

    def group(self, name, domain, members=()):
        group = self._create("group", name=name, domain_id=domain)
        for user in members:
            self.admin("PUT", f"/groups/{group}/users/{user}")
        return group

    def role(self, name, implies=()):
        """Makes the role if it is new. Keystone brings admin > manager > member > reader."""
        if name not in self._roles:
            self._roles[name] = self._create("role", name=name)
        for implied in implies:
            self.admin("PUT", f"/roles/{self._roles[name]}/implies/{self.role(implied)}")
        return self._roles[name]

    def grant(self, role, *, user=None, group=None, project=None, domain=None, system=False, inherited=False):
        """Give a role, by name, to a user or a group. Returns a path that `admin("DELETE", ...)` takes."""
        target = "system" if system else f"projects/{project}" if project else f"domains/{domain}"
        actor = f"users/{user}" if user else f"groups/{group}"
        path = f"/{target}/{actor}/roles/{self.role(role)}"
        path = f"/OS-INHERIT{path}/inherited_to_projects" if inherited else path
        self.admin("PUT", path)
        return path

    def disable(self, kind, id):
        self.admin("PATCH", f"/{kind}s/{id}", {kind: {"enabled": False}})

    def token(self, user, user_domain, *, project=None, domain=None, system=False, trust=None):
        """By names. A project is in `domain`, or else in the user's. With no scope, an unscoped token."""
        credential = {"name": user, "domain": {"name": user_domain}, "password": PASSWORD}
        auth = {"identity": {"methods": ["password"], "password": {"user": credential}}}
        if project:
            auth["scope"] = {"project": {"name": project, "domain": {"name": domain or user_domain}}}
        elif trust:
            auth["scope"] = {"OS-TRUST:trust": {"id": trust}}
        elif domain or system:
            auth["scope"] = {"domain": {"name": domain}} if domain else {"system": {"all": True}}
        reply = self._http.post("/auth/tokens?nocatalog", json={"auth": auth})
        if not reply.is_success:
            raise RuntimeError(f"no token for {user}: {reply.status_code} {reply.text}")
        return reply.headers["X-Subject-Token"]

    def revoke(self, token):
        self.admin("DELETE", "/auth/tokens", headers={"X-Subject-Token": token})


def seed(keystone):
    """Two tenants. Returns ids by name: "tenantA", "tenantA/datalab", "alice@tenantA".

    User           Effective roles
    alice@tenantA  member and reader (implied) on tenantA/datalab
    bob@tenantA    operator on tenantA/dataflow through the group ops; auditor on the domain tenantA
    carol@tenantA  viewer on every project of tenantA, inherited from the domain
    dave@tenantA   member on tenantA/datalab, but he is disabled
    erin@tenantA   none
    alice@tenantB  owner on tenantB/datalab; guest on tenantA/datalab
    """
    ids = {}
    for domain, projects, users in (
        ("tenantA", ["datalab", "dataflow"], ["alice", "bob", "carol", "dave", "erin"]),
        ("tenantB", ["datalab"], ["alice"]),
    ):
        ids[domain] = keystone.domain(domain)
        ids |= {f"{domain}/{name}": keystone.project(name, ids[domain]) for name in projects}
        ids |= {f"{name}@{domain}": keystone.user(name, ids[domain]) for name in users}
    ops = keystone.group("ops", ids["tenantA"], [ids["bob@tenantA"]])
    keystone.grant("member", user=ids["alice@tenantA"], project=ids["tenantA/datalab"])
    keystone.grant("operator", group=ops, project=ids["tenantA/dataflow"])
    keystone.grant("auditor", user=ids["bob@tenantA"], domain=ids["tenantA"])
    keystone.grant("viewer", user=ids["carol@tenantA"], domain=ids["tenantA"], inherited=True)
    keystone.grant("member", user=ids["dave@tenantA"], project=ids["tenantA/datalab"])
    keystone.grant("owner", user=ids["alice@tenantB"], project=ids["tenantB/datalab"])
    keystone.grant("guest", user=ids["alice@tenantB"], project=ids["tenantA/datalab"])
    keystone.disable("user", ids["dave@tenantA"])
    return ids
