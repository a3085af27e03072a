"""A real Redis Cluster on loopback, made and resharded with redis-cli as an operator would.

with RedisCluster(tmp_path, replicas=1) as cluster:
    cluster.url, cluster.owner("acme").kill(), cluster.move("acme", cluster.other("acme"))
"""

import contextlib
import itertools
import subprocess

from extauthz.clients.store.redis.cluster import slot_of
from tests.support.processes import free_port, wait_until
from tests.support.real.redis import HOST, Redis
from tests.support.tools import program


class RedisCluster:
    def __init__(self, directory, *settings, shards=3, replicas=0, password=None, tls=None):
        self._replicas = replicas
        lines = [
            "cluster-enabled yes",
            "cluster-require-full-coverage no",
            "cluster-node-timeout 2000",
            *settings,
        ]
        lines += ["tls-cluster yes"] if tls else []
        self.nodes = [
            Redis(directory, f"cluster-port {free_port()}", *lines, password=password, tls=tls)
            for _ in range(shards * (1 + replicas))
        ]
        self.addresses = tuple(node.address for node in self.nodes[:shards])
        self.url = f"redis{'s' if tls else ''}+cluster://" + ",".join(
            f"{host}:{port}" for host, port in self.addresses
        )
        self._options = [
            *(["-a", password] if password else []),
            *(["--tls", "--cacert", tls.cert_file] if tls else []),
        ]

    def cli(self, *words):
        command = [program("redis-cli"), *self._options, "--cluster", *map(str, words), "--cluster-yes"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr

    def _slots(self, node):
        return node.command("CLUSTER", "SLOTS")

    def owner(self, realm, asking=None):
        """The primary of that realm, as a node sees it: by default the first that runs."""
        node, slot = asking or next(node for node in self.nodes if node.process), slot_of(realm)
        port = next(primary[1] for first, last, primary, *_ in self._slots(node) if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    def primaries(self):
        return [
            node
            for node in self.nodes
            if node.process and node.client.info("replication")["role"] == "master"
        ]

    def other(self, realm):
        return next(node for node in self.primaries() if node is not self.owner(realm))

    def realm_apart_from(self, realm):
        names = (f"tenant{number}" for number in itertools.count())
        return next(name for name in names if self.owner(name) is not self.owner(realm))

    @contextlib.contextmanager
    def moving(self, realm, target):
        """The steps of `redis-cli --cluster reshard`, paused after the first key has gone over."""
        source, slot = self.owner(realm), slot_of(realm)
        source_id, target_id = (node.command("CLUSTER", "MYID") for node in (source, target))

        def migrate(count):
            if keys := source.command("CLUSTER", "GETKEYSINSLOT", slot, count):
                source.command("MIGRATE", HOST, target.port, "", 0, 10_000, "KEYS", *keys)
            return keys

        target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        migrate(1)
        yield
        while migrate(100):
            pass
        for node in (target, source):
            node.command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
        running = [node for node in self.nodes if node.process]
        wait_until(lambda: all(self.owner(realm, node) is target for node in running), "every node to agree")

    def is_whole(self):
        """Every node sees the cluster as sound, and every replica is in step and known to all."""
        return all(
            b"cluster_state:ok" in node.command("CLUSTER", "INFO")
            and node.client.info("replication").get("master_link_status", "up") == "up"
            and all(len(span) == 3 + self._replicas for span in self._slots(node))
            for node in self.nodes
        )

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for node in self.nodes:
                stack.enter_context(node)
            addresses = (f"{HOST}:{node.port}" for node in self.nodes)
            self.cli("create", *addresses, "--cluster-replicas", self._replicas)
            # A replica is listed, and can be promoted, only once something has been replicated to it.
            for node in self.primaries() if self._replicas else ():
                wait_until(lambda node=node: node.client.info()["connected_slaves"], "a replica")
                node.command("FLUSHALL")
            wait_until(self.is_whole, "the cluster to form")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()
