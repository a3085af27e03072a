"""What is measured, each behind an Envoy of its own. Use them in `with`."""

import base64
import signal
import time
from contextlib import ExitStack, contextmanager
from functools import partial

import yaml

from bench import gateway, world
from bench.machine import SERVICE_CORE, children, memory_mib, on_core
from extauthz.config.compiling.inheritance import merge
from tests.support.browser import Browser
from tests.support.processes import Process, free_port
from tests.support.real.envoy import start_envoy
from tests.support.real.oidc_provider import Visitor
from tests.support.real.redis import Redis
from tests.support.real.redis_cluster import RedisCluster
from tests.support.stack import DOMAIN, KEY, Replica
from tests.support.tools import program

HOME = world.tenant_name(0)


class Contender:
    def __init__(self, name, folder):
        self.name, self.port = name, free_port()
        self.folder = folder / str(self.port)
        self.folder.mkdir()
        self.processes = []  # whose CPU time counts; the first is the contender itself
        self.exits = ExitStack()
        self.settings = {
            "version": 1,
            "domain": DOMAIN,
            "authUrl": f"http://auth.{DOMAIN}:{self.port}",
            "appPort": self.port,
            "keys": [KEY],
        }

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.exits.close()
            raise
        return self

    def __exit__(self, *_):
        self.exits.close()

    def _start_envoy(self, adapt=lambda rendered: rendered):
        self.envoy = start_envoy(adapt(gateway.bootstrap(self.settings, self.folder)), self.folder)
        self.exits.callback(self.envoy.kill)

    def _start_redis(self, cluster=False):
        with on_core(SERVICE_CORE):
            self.redis = self.exits.enter_context((RedisCluster if cluster else Redis)(self.folder))
        self.processes += [node.process for node in (self.redis.nodes if cluster else [self.redis])]

    def memory_mib(self):
        """With its workers, and without Redis."""
        return sum(memory_mib(each) for own in self.processes[:1] for each in (own, *children(own)))

    def scrape(self):
        """Only extauthz has its metrics on."""

    def url(self, tenant=HOME):
        return f"http://{world.host_of(tenant)}:{self.port}/"

    def sign_in(self, provider, user):
        """Through Envoy and the provider's login form. Returns a caller for `Load`."""
        browser = Browser()
        to_provider = browser.open(self.url(), until=provider.issuer)
        callback, _ = Visitor(provider).sign_in(to_provider.location, user)
        page = browser.open(callback)
        if page.text != gateway.APPLICATION_SAYS:
            raise RuntimeError(f"{self.name}: the login ended in {page.status} {page.reason or page.text}")
        pairs = browser.cookie_header(self.url()).split("; ")
        # A binding serves only the login, and expires soon after it.
        return world.host_of(HOME), {"cookie": "; ".join(each for each in pairs if "-bind-" not in each)}


class EnvoyAlone(Contender):
    def _start(self):
        self._start_envoy(gateway.without_check)


class Extauthz(Contender):
    """`overrides` are merged into the configuration."""

    def __init__(
        self, name, folder, issuer, *, tenant_count=3, engine="fast", workers=1, cluster=False, **overrides
    ):
        super().__init__(name, folder)
        self._workers, self._cluster = workers, cluster
        self.replica = Replica(self.folder / "extauthz.yaml", ["--engine", engine, "--workers", workers], {})
        self.settings["listen"] = self.replica.listen
        self.callback = f"{self.settings['authUrl']}/oauth/callback"
        usual = {
            "modules": {world.MODULE: {"publicPaths": ["/healthz", "/static/*"]}},
            "defaults": {
                "oidc": {"issuer": issuer},
                "session": {"refreshInterval": "1h"},
                "quota": {"requestsPerSecond": 1_000_000},  # counted as ever, but never reached
            },
            "tenants": world.tenants(tenant_count),
        }
        self.config = merge(self.settings | usual, overrides)

    def _start(self):
        self._start_redis(self._cluster)
        self.draft(store={"url": self.redis.url}).replace(self.replica.path)
        self.exits.callback(self.replica.close)
        started = time.monotonic()
        with on_core(SERVICE_CORE):
            self.replica.start(wait=False)
        self.replica.process.wait_until(self.replica.is_ready, "readiness", 180)
        self.ready_seconds = time.monotonic() - started
        self.replica.process.wait_until(
            lambda: len(self.replica.logs(event="serving")) == self._workers, "every worker", 180
        )
        self.processes[:0] = [self.replica.process, *children(self.replica.process)]
        self._start_envoy()

    def scrape(self):
        if self.replica.admin("/metrics").status != 200:
            raise RuntimeError(f"{self.name}: /metrics failed")

    def draft(self, **overrides):
        """A changed configuration, in a file that is ready to replace the service's."""
        self.config = merge(self.config, overrides)
        path = self.replica.path.with_suffix(".draft")
        path.write_text(yaml.dump(self.config, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper)))
        return path

    @contextmanager
    def paused(self):
        self.replica.process.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.replica.process.signal(signal.SIGCONT)


class Oauth2Proxy(Contender):
    """It answers Envoy's check with 200 or a redirect, as its documentation suggests for Istio."""

    def __init__(self, name, folder, issuer, *, sessions, shown=".*"):
        super().__init__(name, folder)
        self._shown = shown
        self._issuer, self._sessions, self._own_port = issuer, sessions, free_port()
        self.settings["listen"] = {"web": f"127.0.0.1:{self._own_port}"}
        self.callback = f"{self.url()}oauth2/callback"

    def _start(self):
        options = {
            "http-address": f"127.0.0.1:{self._own_port}",
            "upstream": "static://200",
            "reverse-proxy": "true",
            "provider": "oidc",
            "oidc-issuer-url": self._issuer,
            "client-id": HOME,
            "client-secret": world.CLIENT_SECRET,
            "redirect-url": self.callback,
            "scope": "openid profile email",
            "code-challenge-method": "S256",
            "skip-provider-button": "true",
            "email-domain": "*",
            "set-xauthrequest": "true",
            "cookie-secret": base64.urlsafe_b64encode(base64.b64decode(KEY)).decode(),
            "cookie-secure": "false",
            "request-logging": "false",
            "session-store-type": self._sessions,
        }
        if self._sessions == "redis":
            self._start_redis()
            options["redis-connection-url"] = self.redis.url
        command = [program("oauth2-proxy"), *(f"--{name}={value}" for name, value in options.items())]
        with on_core(SERVICE_CORE):
            proxy = Process(command, self.folder / "oauth2-proxy.log")
        self.exits.callback(proxy.kill)
        self.processes.insert(0, proxy.wait_for_port(self._own_port))
        self._start_envoy(partial(gateway.with_http_check, shown=self._shown))


def client_for(contenders):
    """The one registration at the provider that they all use, so that their tokens are alike."""
    callbacks = [each.callback for each in contenders]
    return {"client_id": HOME, "client_secret": world.CLIENT_SECRET, "redirect_uris": callbacks}
