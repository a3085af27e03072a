"""Two replicas, a Redis Cluster of three shards with a replica each, and a provider that rotates tokens."""

import json
import signal
from contextlib import ExitStack
from typing import NamedTuple

from tests.support.fake_provider import FakeProvider
from tests.support.real.redis_cluster import RedisCluster
from tests.support.stack import DOMAIN, KEY, Replica

TENANTS = [f"tenant{number}" for number in range(6)]
AUTH_HOST = f"auth.{DOMAIN}"
REFRESH_DELAY = 0.2  # so that every fault meets refreshes in flight
_SECRET = "the-soak-client-secret"


class Toggle(NamedTuple):
    denied: bool  # whether a rule denies /toggled/*
    settled: bool  # whether both replicas have that by now


class System:
    def __init__(self, folder, refresh_seconds):
        self.refresh_seconds = refresh_seconds
        self.cluster = RedisCluster(folder, replicas=1)
        self.provider = FakeProvider(dict.fromkeys(TENANTS, _SECRET), rotate_refresh_tokens=True)
        self.provider.delay["refresh"] = REFRESH_DELAY
        env = {"EXTAUTHZ_DRAIN_SECONDS": "0"}
        self.replicas = [Replica(folder / f"replica-{number}.yaml", [], env) for number in range(2)]
        self.toggle = Toggle(denied=False, settled=True)

    def __enter__(self):
        with ExitStack() as exits:
            exits.enter_context(self.provider)
            self._write(self.refresh_seconds)
            for replica in self.replicas:
                exits.callback(replica.close)
                replica.start(wait=False)
            exits.enter_context(self.cluster)
            for replica in self.replicas:
                replica.wait_until_ready()
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def reload(self, refresh_seconds=None):
        """Turns the rule on or off too, and waits for both replicas."""
        before = [self._reloads(replica) for replica in self.replicas]
        self.toggle = Toggle(not self.toggle.denied, settled=False)
        self._write(refresh_seconds or self.refresh_seconds)
        for replica in self.replicas:
            replica.process.signal(signal.SIGHUP)
        for replica, count in zip(self.replicas, before, strict=True):
            replica.process.wait_until(lambda r=replica, n=count: self._reloads(r) > n, "a reload")
        self.toggle = Toggle(self.toggle.denied, settled=True)

    @staticmethod
    def _reloads(replica):
        return replica.metric("extauthz_config_reloads_total", result="ok")

    def _write(self, refresh_seconds):
        tenant = {"modules": {"datalab": {}}, "deny": [{"paths": ["/toggled/*"]}] * self.toggle.denied}
        config = {
            "version": 1,
            "domain": DOMAIN,
            "authUrl": f"http://{AUTH_HOST}",
            "keys": [KEY],
            "store": {"url": self.cluster.url},
            "defaults": {
                "oidc": {"issuer": self.provider.issuer},
                "session": {"refreshInterval": f"{refresh_seconds}s"},
            },
            "tenants": {
                name: tenant | {"oidc": {"clientId": name, "clientSecret": _SECRET}} for name in TENANTS
            },
        }
        for replica in self.replicas:
            draft = replica.path.with_suffix(".draft")
            draft.write_text(json.dumps(config | {"listen": replica.listen}))
            draft.replace(replica.path)
