"""Real Keycloak on loopback. It is slow to start and takes 500 MB, so a test run starts one.

    with Keycloak(folder) as keycloak:
        acme = keycloak.realm("acme")          # one of REALMS, empty and with Keycloak's defaults
        acme.add_user("alice", roles=["datalab"])

`install` builds the server and makes its database, so that a test only copies that and starts.
"""

import hashlib
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support import tools
from tests.support.processes import Process, free_port

VERSION = "26.7.3"
SHA256 = "77657f30b7e90d70f727712ce1c967f430fd6a5e9f458d32d8c6df0635345f47"
REALMS = ("acme", "globex", "customers")
PASSWORD = "correct horse"  # everybody's

# What the admin console sends for "Create client" when nothing is changed.
CONSOLE_CLIENT = {
    "protocol": "openid-connect",
    "publicClient": True,
    "standardFlowEnabled": True,
    "implicitFlowEnabled": False,
    "directAccessGrantsEnabled": False,
    "serviceAccountsEnabled": False,
    "authorizationServicesEnabled": False,
    "frontchannelLogout": True,
}


def install(folder):
    if not (maven := tools.find("mvn")):
        raise FileNotFoundError("Maven is missing")
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        fetch = [
            *(
                maven,
                "--quiet",
                "--batch-mode",
                "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy",
            ),
            f"-Dartifact=org.keycloak:keycloak-quarkus-dist:{VERSION}:tar.gz",
            f"-DoutputDirectory={scratch}",
        ]
        subprocess.run(fetch, check=True, cwd=scratch, env=os.environ | _environment())
        [archive] = Path(scratch).glob("*.tar.gz")
        if (found := hashlib.sha256(archive.read_bytes()).hexdigest()) != SHA256:
            raise ValueError(f"{archive.name} has the SHA-256 {found}, not {SHA256}")
        shutil.unpack_archive(archive, scratch)
        Path(scratch, f"keycloak-{VERSION}").rename(folder)
        build = [folder / "bin/kc.sh", "build", "--db=dev-file"]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL, env=os.environ | _environment())
        with Keycloak(Path(scratch), home=folder) as keycloak:
            for name in REALMS:
                keycloak.call("POST", "", {"realm": name, "enabled": True})


def _environment():
    return {
        "JAVA_HOME": str(Path(tools.program("java")).resolve().parents[1]),
        # A server that lives for a minute does not repay the optimising compiler.
        "JAVA_OPTS_APPEND": "-XX:TieredStopAtLevel=1",
        "KC_BOOTSTRAP_ADMIN_USERNAME": "admin",
        "KC_BOOTSTRAP_ADMIN_PASSWORD": PASSWORD,
    }


class Keycloak:
    """Use it in `with`. Unless `home` is given, it works on a copy of the installed database.

    It can resolve only `hosts`, which lead to loopback. Java does not know that of `*.localhost`.
    """

    def __init__(self, folder, home=None, hosts=()):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._home = home or self._copy_installation()
        self._hosts = folder / "hosts"
        self._hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()} {' '.join(hosts)}\n")
        self._admin = {}

    def _copy_installation(self):
        installed, home = tools.keycloak(), self.folder / "keycloak"
        shutil.copytree(installed, home, ignore=lambda at, _: ["lib"] if Path(at) == installed else [])
        (home / "lib").symlink_to(installed / "lib")
        return home

    def __enter__(self):
        command = [
            *(self._home / "bin/kc.sh", "start", "--optimized", "--cache=local", "--http-enabled=true"),
            *("--http-host=127.0.0.1", f"--http-port={self.port}", f"--hostname={self.url}"),
        ]
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=120)
        env = _environment()
        env["JAVA_OPTS_APPEND"] += f" -Djdk.net.hosts.file={self._hosts}"
        self.process = Process(command, self.folder / "keycloak.log", env)
        self.process.wait_for_port(self.port, 600).wait_until(self._sign_in, "the admin's token", 600)
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.stop(60)

    def _sign_in(self):
        form = {"grant_type": "password", "client_id": "admin-cli", "username": "admin", "password": PASSWORD}
        with suppress(httpx.HTTPError):
            reply = self.http.post("/realms/master/protocol/openid-connect/token", data=form)
            self._admin = {"authorization": f"Bearer {reply.raise_for_status().json()['access_token']}"}
            return True

    def call(self, method, path, body=None):
        """The admin API under /admin/realms. Gives the reply's JSON, or the id of what was created."""
        reply = self.http.request(method, f"/admin/realms{path}", json=body, headers=self._admin)
        if reply.status_code == 401 and self._sign_in():  # the admin's token lasts a minute
            reply = self.http.request(method, f"/admin/realms{path}", json=body, headers=self._admin)
        assert reply.is_success, (method, path, reply.status_code, reply.text)
        if "location" in reply.headers:
            return reply.headers["location"].rpartition("/")[2]
        return reply.json() if reply.content else None

    def realm(self, name):
        return Realm(self, name)


class Realm:
    """The steps that an administrator takes in the console."""

    def __init__(self, keycloak, name):
        self.keycloak, self.name = keycloak, name
        self.issuer = f"{keycloak.url}/realms/{name}"
        self.users, self.clients = {}, {}  # name: Keycloak's id

    def call(self, method, path, body=None):
        return self.keycloak.call(method, f"/{self.name}{path}", body)

    def change(self, path, **fields):
        self.call("PUT", path, self.call("GET", path) | fields)

    def add_client(self, client_id, **changes):
        self.clients[client_id] = self.call(
            "POST", "/clients", CONSOLE_CLIENT | {"clientId": client_id} | changes
        )

    def secret_of(self, client_id):
        return self.call("GET", f"/clients/{self.clients[client_id]}/client-secret")["value"]

    def add_mapper(self, client_id, kind, settings):
        """In the client's dedicated scope."""
        mapper = {"name": kind, "protocol": "openid-connect", "protocolMapper": kind, "config": settings}
        self.call("POST", f"/clients/{self.clients[client_id]}/protocol-mappers/models", mapper)

    def change_mapper(self, scope_name, mapper_name, settings):
        [scope] = (each for each in self.call("GET", "/client-scopes") if each["name"] == scope_name)
        [mapper] = (each for each in scope["protocolMappers"] if each["name"] == mapper_name)
        path = f"/client-scopes/{scope['id']}/protocol-mappers/models/{mapper['id']}"
        self.change(path, config=mapper["config"] | settings)

    def add_user(self, name, roles=(), groups=(), **changes):
        user = {
            "username": name,
            "enabled": True,
            "email": f"{name}@{self.name}.test",
            "emailVerified": True,
            "firstName": name.title(),
            "lastName": "Example",
            "groups": list(groups),
            "credentials": [{"type": "password", "value": PASSWORD}],
        }
        self.users[name] = self.call("POST", "/users", user | changes)
        self.give_roles(self.users[name], roles)

    def give_roles(self, user_id, roles, method="POST"):
        found = [self.call("GET", f"/roles/{role}") for role in roles]
        self.call(method, f"/users/{user_id}/role-mappings/realm", found)

    def sessions_of(self, name):
        return self.call("GET", f"/users/{self.users[name]}/sessions")

    def offline_sessions_of(self, name, client_id):
        return self.call("GET", f"/users/{self.users[name]}/offline-sessions/{self.clients[client_id]}")

    def tokens(self, client_id, grant_type="client_credentials", **form):
        reply = self.keycloak.http.post(
            f"/realms/{self.name}/protocol/openid-connect/token",
            data={"grant_type": grant_type, **form},
            auth=(client_id, self.secret_of(client_id)),
        )
        assert reply.is_success, reply.text
        return reply.json()
