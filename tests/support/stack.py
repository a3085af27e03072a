"""The whole product on loopback: `extauthz serve` behind real Envoy, which runs what `render envoy` prints.

with FakeProvider(CLIENTS, users=USERS) as provider, Stack(folder, two_tenants(provider.issuer)) as stack:
    assert Browser("alice").open(stack.url("datalab.tenanta")).seen["x-user-id"] == "alice"
"""

import base64
import copy
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml
from prometheus_client.parser import text_string_to_metric_families

from extauthz.config.compiling.inheritance import merge
from extauthz.config.sources.loading import load
from extauthz.deploy.envoy import render_envoy
from tests.support.browser import Browser
from tests.support.processes import Process, free_port
from tests.support.real.envoy import start_envoy

DOMAIN = "example.localhost"
KEY = base64.b64encode(bytes(range(32))).decode()
CLIENTS = {"tenantA": "secret-of-a", "tenantB": "secret-of-b"}


def account(name, tenant="tenantA", permissions=("datalab", "dataflow"), **claims):
    return {
        "sub": f"{name}-id",
        "name": name,
        "current_tenant": tenant,
        "permissions": list(permissions),
    } | claims


USERS = {
    "alice": account("alice", email="alice@a.test"),
    "carol": account("carol", permissions=["dataflow"]),
    "bob": account("bob", "tenantB"),
}


def two_tenants(issuer, **overrides):
    """A configuration to start from. Maps in `overrides` are merged into it."""
    modules = {"tenantA": ["datalab", "dataflow"], "tenantB": ["datalab"]}
    tenants = {
        name: {
            "oidc": {"clientId": name, "clientSecret": secret},
            "modules": {each: {} for each in modules[name]},
        }
        for name, secret in CLIENTS.items()
    }
    base = {"version": 1, "domain": DOMAIN, "authUrl": f"http://auth.{DOMAIN}", "keys": [KEY]}
    return merge(base | {"defaults": {"oidc": {"issuer": issuer}}, "tenants": tenants}, overrides)


class _Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def echo(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): ",".join(self.headers.get_all(name)) for name in self.headers}
        seen = {"app": self.server.name, "method": self.command, "path": self.requestline.split()[1]}
        body = json.dumps(seen | {"headers": headers}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_OPTIONS = echo

    def log_message(self, *_):
        pass


class EchoApp(ThreadingHTTPServer):
    """Answers with its name and the request that it received."""

    request_queue_size = 256

    def __init__(self, name="echo"):
        super().__init__(("127.0.0.1", free_port()), _Echo)
        self.name, self.port = name, self.server_address[1]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Replica:
    """One `extauthz serve`. It keeps its ports when it is started again."""

    def __init__(self, path, arguments, env):
        self.path, self._arguments, self.env = path, arguments, env
        self.ports = {name: free_port() for name in ("web", "grpc", "admin")}
        self.listen = {name: f"127.0.0.1:{port}" for name, port in self.ports.items()}
        self.process = None

    def start(self, wait=True):
        command = [sys.executable, "-m", "extauthz", "serve", "--config", self.path, *self._arguments]
        self.process = Process(command, self.path.with_suffix(".log"), self.env)
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self):
        self.process.wait_until(self.is_ready, "readiness")
        return self

    def admin(self, path):
        return Browser().fetch(f"http://127.0.0.1:{self.ports['admin']}{path}")

    def is_ready(self):
        with suppress(OSError):
            return self.admin("/readyz").status == 200

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.admin("/metrics").text)
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def logs(self, **fields):
        lines = (json.loads(line) for line in self.process.output().split("\n")[:-1] if line.startswith("{"))
        return [line for line in lines if fields.items() <= line.items()]

    def close(self):
        if self.process:
            self.process.kill()


class Stack:
    """Fills in the ports. A module with no upstream goes to an echo application."""

    def __init__(self, folder, config, *, replicas=1, engine="fast", workers=1, env=None, port=None):
        self.folder, self.config, self.port = folder, copy.deepcopy(config), port or free_port()
        self.auth_url = f"http://auth.{DOMAIN}:{self.port}"
        self.env = env or {}
        arguments = ["--engine", engine, "--workers", workers]
        self.replicas = [Replica(folder / f"replica-{n}.yaml", arguments, self.env) for n in range(replicas)]
        self.service = self.replicas[0]
        self.app = EchoApp()
        self._exits = ExitStack()

    def __enter__(self):
        with self._exits as exits:
            exits.enter_context(self.app)
            self.write_config()
            for replica in self.replicas:
                exits.callback(replica.close)
                replica.start(wait=False)
            bootstrap = yaml.safe_load(render_envoy(load(self.service.path)))
            for replica in self.replicas:
                replica.wait_until_ready()
            self.envoy = start_envoy(bootstrap, self.folder)
            exits.callback(self.envoy.kill)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def url(self, site, path="/"):
        """`site` is module.tenant, or a whole host that ends in .test or .localhost."""
        host = site if site.endswith((".test", ".localhost")) else f"{site}.{DOMAIN}"
        return f"{self.config['authUrl'].partition(':')[0]}://{host}:{self.port}{path}"

    def write_config(self):
        """Writes `self.config`. The replicas notice by themselves."""
        upstream = {"upstream": {"service": "127.0.0.1", "port": self.app.port}}
        names = {
            name for tenant in self.config.get("tenants", {}).values() for name in tenant.get("modules", ())
        }
        filled = {"appPort": self.port, "modules": dict.fromkeys(names, upstream)}
        if len(self.replicas) > 1:
            filled["envoy"] = {
                "replicas": [{key: r.listen[key] for key in ("grpc", "web")} for r in self.replicas]
            }
        config = merge(filled, self.config)
        if config["authUrl"] == f"http://auth.{DOMAIN}":
            config["authUrl"] = self.auth_url
        for replica in self.replicas:
            draft = replica.path.with_suffix(".draft")
            draft.write_text(json.dumps(config | {"listen": replica.listen}, indent=1))
            draft.replace(replica.path)

    def reconfigure(self, **overrides):
        """Merges `overrides` into the configuration, and waits until every replica has it. Envoy's stays."""
        self.config = merge(self.config, overrides)
        before = [len(replica.logs(event="reload")) for replica in self.replicas]
        self.write_config()
        for replica in self.replicas:
            replica.process.signal(signal.SIGHUP)
        for replica, count in zip(self.replicas, before, strict=True):
            replica.process.wait_until(lambda r=replica, n=count: len(r.logs(event="reload")) > n, "a reload")

    def logs(self, **fields):
        return [line for replica in self.replicas for line in replica.logs(**fields)]

    def cli(self, *words):
        command = [sys.executable, "-m", "extauthz", *words, "--config", str(self.service.path)]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | self.env, timeout=120)
