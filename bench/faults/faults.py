"""The faults. Each returns once its servers are back, while its effects may still linger."""

import signal
import time

from bench.faults.system import REFRESH_DELAY, TENANTS
from tests.support.processes import wait_until

_SLOW_PROVIDER_SECONDS = 3


class Faults:
    def __init__(self, system, crowd, random, plan):
        self._system, self._crowd, self._random = system, crowd, random
        self._seconds, self._blocked_seconds = plan.fault_seconds, plan.blocked_seconds
        self._cluster, self._provider = system.cluster, system.provider

    def one_round(self):
        """A killed replica leaves its locks for 20 s, so the other faults come after that one."""
        others = [
            self.freeze_replica,
            self.restart_replica,
            self.kill_primary,
            self.freeze_primary,
            self.move_slot,
            self.block_saves,
            self.provider_outage,
            self.reload,
        ]
        self._random.shuffle(others)
        return [self.refresh_burst, self.kill_replica, *others]

    def refresh_burst(self):
        """A shorter interval makes every session due at once."""
        self._provider.delay["refresh"] = min(self._seconds, _SLOW_PROVIDER_SECONDS)
        self._system.reload(refresh_seconds=1)
        due = time.monotonic() + 1
        self._crowd.wait_until_all_have_asked(since=due)
        self._system.reload()  # or each would be due again as soon as it was renewed
        self._crowd.wait_until_all_are_served(since=due)
        self._provider.delay["refresh"] = REFRESH_DELAY

    def reload(self):
        self._system.reload()

    def kill_replica(self):
        """Nothing can save a rotated token that dies with its replica, so the provider stops rotating."""
        self._provider.rotate_refresh_tokens = False
        earlier = self._lock_holders()
        wait_until(
            lambda: earlier.isdisjoint(self._lock_holders()), "the refreshes that may have rotated", 60
        )
        replica = self._random.choice(self._system.replicas)
        replica.process.kill()
        replica.start()
        self._provider.rotate_refresh_tokens = True  # by now it has carried out the dead replica's last calls

    def _lock_holders(self):
        clients = [node.client for node in self._cluster.primaries()]
        return {client.get(key) for client in clients for key in client.keys("*:lock:*")} - {None}

    def restart_replica(self):
        replica = self._random.choice(self._system.replicas)
        if status := replica.process.stop(60):
            raise RuntimeError(f"a replica stopped with status {status}")
        replica.start()

    def freeze_replica(self):
        process = self._random.choice(self._system.replicas).process
        process.signal(signal.SIGSTOP)
        time.sleep(self._seconds)
        process.signal(signal.SIGCONT)

    def kill_primary(self):
        tenant, primary, witness = self._choose_primary()
        primary.kill()
        self._wait_for_failover(tenant, primary, witness)
        primary.start()
        wait_until(self._cluster.is_whole, "the cluster to mend")

    def freeze_primary(self):
        """It wakes in the belief that it is still the primary."""
        tenant, primary, witness = self._choose_primary()
        with primary.frozen():
            self._wait_for_failover(tenant, primary, witness)
        wait_until(lambda: primary not in self._cluster.primaries(), "the old primary to step down")
        wait_until(self._cluster.is_whole, "the cluster to mend")

    def _choose_primary(self):
        tenant = self._random.choice(TENANTS)
        return tenant, self._cluster.owner(tenant), self._cluster.other(tenant)

    def _wait_for_failover(self, tenant, primary, witness):
        wait_until(lambda: self._cluster.owner(tenant, witness) is not primary, "a failover")

    def move_slot(self):
        tenant = self._random.choice(TENANTS)
        with self._cluster.moving(tenant, self._cluster.other(tenant)):
            time.sleep(self._seconds)

    def block_saves(self):
        """A slot's move outlasts the locks of the refreshes in flight, and ends while a replica is frozen."""
        tenant, process = self._random.choice(TENANTS), self._random.choice(self._system.replicas).process
        self._provider.delay["refresh"] = self._seconds / 2
        time.sleep(self._seconds / 2)
        with self._cluster.moving(tenant, self._cluster.other(tenant)):
            self._provider.delay["refresh"] = REFRESH_DELAY
            time.sleep(self._blocked_seconds)
            process.signal(signal.SIGSTOP)
        time.sleep(self._seconds)
        process.signal(signal.SIGCONT)

    def provider_outage(self):
        reply = self._random.choice([(503, {}), (429, {}, {"Retry-After": "1"})])
        self._provider.replies = dict.fromkeys(("refresh", "token", "userinfo", "jwks", "revoke"), reply)
        time.sleep(self._seconds)
        self._provider.replies = {}
