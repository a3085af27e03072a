"""Follows docs/start/getting-started.md command by command. Only the ports and the provider differ."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.support.browser import Browser
from tests.support.fake_provider import FakeProvider
from tests.support.processes import Process, free_port, wait_until
from tests.support.tools import ROOT, program

ANN = {"sub": "1", "preferred_username": "ann", "current_tenant": "acme", "permissions": ["datalab"]}


class Shell:
    """Runs a block line by line. It remembers exports, and waits for each server's port."""

    def __init__(self, folder, exits, server_ports):
        self._folder, self._exits, self._server_ports = folder, exits, server_ports
        programs = [
            str(Path(each).parent) for each in (sys.executable, *map(program, ("envoy", "redis-server")))
        ]
        self._env = {"PATH": os.pathsep.join([*programs, os.environ["PATH"]])}
        self._exports = []

    def run(self, block):
        return "".join(map(self._line, block.replace("\\\n", " ").splitlines()))

    def _line(self, line):
        command = ["bash", "-ec", "\n".join([f"cd '{self._folder}'", *self._exports, line.removesuffix("&")])]
        if line.startswith("export "):
            self._exports.append(line)
        if line.endswith("&"):
            name = line.split()[0]
            server = self._exits.enter_context(Process(command, self._folder / f"{name}.log", self._env))
            server.wait_for_port(self._server_ports[name])
            return ""
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | self._env, timeout=120
        )
        assert done.returncode == 0, (line, done.stdout, done.stderr)
        return done.stdout


def test_a_reader_gets_a_first_tenant_running(tmp_path):
    ports = {documented: free_port() for documented in ("8080", "8000", "6379")}
    listen = {name: free_port() for name in ("web", "grpc", "admin")}
    with FakeProvider({"acme": "your-client-secret"}, users={"ann": ANN}) as provider, ExitStack() as exits:
        page = (ROOT / "docs/start/getting-started.md").read_text()
        page = re.sub("|".join(ports), lambda found: str(ports[found[0]]), page)
        page = page.replace("https://sso.example.com", provider.issuer)
        (config,) = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
        addresses = {name: f"127.0.0.1:{port}" for name, port in listen.items()}
        (tmp_path / "extauthz.yaml").write_text(f"{config}listen: {addresses}\n")
        check, start, end = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
        servers = {"redis-server": ports["6379"], "python3": ports["8000"], "envoy": ports["8080"]}
        shell = Shell(tmp_path, exits, servers | {"extauthz": listen["grpc"]})

        assert re.search(r"\| Redirect URI \| `(.*)`", page)[1] in shell.run(check)
        shell.run(start)
        url, ann = re.search(r"Open `(http.*?)`", page)[1], Browser("ann")
        wait_until(lambda: ann.step(url).status == 302, "Envoy to find the service healthy")
        assert ann.open(url).text == "Hello from datalab\n"
        assert ann.fetch(f"{url}.extauthz/userinfo").json()["user"] == "ann"

        assert "ann" in shell.run(end)
        wait_until(lambda: ann.fetch(url).reason == "login_required", "the revocation")
