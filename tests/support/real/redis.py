"""Real Redis on loopback: one server, replicas, and Sentinel sets. Use each in `with`.

with Redis(tmp_path) as redis:
    redis.url, redis.command("DBSIZE")
    redis.kill(); redis.start()        # same port, same data
    redis.freeze(); redis.thaw()
with Redis(tmp_path, replica_of=redis) as replica: ...
with SentinelSet(tmp_path) as group:
    group.addresses, group.service_name, group.primary(), group.fail_over()
"""

import contextlib
import ipaddress
import signal
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import redis
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.processes import Process, free_port, wait_until
from tests.support.tools import program

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Certificate:
    """Self-signed for 127.0.0.1: it serves as CA, server certificate and client certificate."""

    cert_file: str
    key_file: str

    @classmethod
    def create(cls, directory):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        name = x509.Name.from_rfc4514_string("CN=test redis")
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))]), False)
            .sign(key, hashes.SHA256())
        )
        stem, pem = Path(directory) / f"redis-{certificate.serial_number:x}", serialization.Encoding.PEM
        cert_file, key_file = stem.with_suffix(".crt"), stem.with_suffix(".key")
        cert_file.write_bytes(certificate.public_bytes(pem))
        key_file.write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return cls(str(cert_file), str(key_file))


class _Server:
    flags = ()
    server = "redis-server"

    def __init__(self, directory, settings, password, tls):
        self.port, self.password, self.tls = free_port(), password, tls
        self.address = (HOST, self.port)
        self.directory = Path(directory) / f"redis-{self.port}"
        self.directory.mkdir(parents=True)
        self.process = None
        lines = [f"bind {HOST}", f'dir "{self.directory}"', f"port {0 if tls else self.port}"]
        options = {}
        if password:
            lines.append(f'requirepass "{password}"')
        if tls:
            lines += [
                f"tls-port {self.port}",
                f'tls-cert-file "{tls.cert_file}"',
                f'tls-key-file "{tls.key_file}"',
                f'tls-ca-cert-file "{tls.cert_file}"',
                "tls-auth-clients optional",
                "tls-replication yes",
            ]
            options = {
                "ssl": True,
                "ssl_ca_certs": tls.cert_file,
                "ssl_certfile": tls.cert_file,
                "ssl_keyfile": tls.key_file,
            }
        (self.directory / "redis.conf").write_text("\n".join([*lines, *settings, ""]))
        # Synchronous, with every right. Its one retry replaces a connection that a restart left stale.
        self.client = redis.Redis(
            *self.address,
            password=password,
            protocol=2,
            socket_timeout=30,
            retry=Retry(NoBackoff(), 1),
            **options,
        )

    def command(self, *words):
        return self.client.execute_command(*words)

    def add_user(self, name, password, rules):
        """An ACL user, until the next restart. For one that lasts, pass a `user ...` setting."""
        self.command("ACL", "SETUSER", name, "reset", "on", f">{password}", *rules.split())

    def _answers(self):
        with contextlib.suppress(redis.ConnectionError):
            return self.client.ping()

    def start(self):
        command = [program(self.server), self.directory / "redis.conf", *self.flags]
        self.process = Process(command, self.directory / "log")
        self.process.wait_until(self._answers, f"Redis on port {self.port}")
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process = None
        self.client.connection_pool.disconnect()

    def restart(self):
        self.kill()
        self.start()

    def freeze(self):
        self.process.signal(signal.SIGSTOP)

    def thaw(self):
        self.process.signal(signal.SIGCONT)

    @contextlib.contextmanager
    def frozen(self):
        self.freeze()
        try:
            yield
        finally:
            self.thaw()

    def __enter__(self):
        return self if self.process else self.start()

    def __exit__(self, *_):
        self.kill()


class Redis(_Server):
    """`settings` are lines of redis.conf. `tls` is a `Certificate`."""

    def __init__(self, directory, *settings, password=None, tls=None, replica_of=None, persistent=True):
        # The log is written before each reply, so it survives a kill without the cost of fsync.
        lines = ['save ""', f"appendonly {'yes' if persistent else 'no'}", "appendfsync no"]
        lines.append("repl-diskless-sync-delay 0")
        if password:
            lines.append(f'masterauth "{password}"')
        if replica_of:
            lines.append(f"replicaof {HOST} {replica_of.port}")
        super().__init__(directory, [*lines, *settings], password, tls)
        self._replica_of = replica_of

    @property
    def url(self):
        """Without the password."""
        return f"{'rediss' if self.tls else 'redis'}://{HOST}:{self.port}/0"

    def wait_for_replicas(self, count):
        def confirmed():
            pipeline = self.client.pipeline(transaction=False)
            return pipeline.publish("test-support", "").wait(count, 100).execute()[1] >= count

        wait_until(confirmed, f"{count} replicas to confirm a write")

    def __enter__(self):
        super().__enter__()
        if self._replica_of:
            self.process.wait_until(
                lambda: self.client.info("replication").get("master_link_status") == "up", "replication"
            )
            self._replica_of.wait_for_replicas(self._replica_of.client.info()["connected_slaves"])
        return self


class Valkey(Redis):
    server = "valkey-server"


class Sentinel(_Server):
    flags = ("--sentinel",)


class SentinelSet:
    """A primary, its replicas and their sentinels, ready to fail over once entered."""

    service_name = "extauthz"

    def __init__(
        self, directory, *, replicas=1, sentinels=3, password=None, sentinel_password=None, tls=None
    ):
        first = Redis(directory, password=password, tls=tls)
        self.servers = [first]
        self.servers += [
            Redis(directory, password=password, tls=tls, replica_of=first) for _ in range(replicas)
        ]
        settings = [
            f"sentinel monitor {self.service_name} {HOST} {first.port} {sentinels // 2 + 1}",
            f"sentinel down-after-milliseconds {self.service_name} 2000",
            f"sentinel failover-timeout {self.service_name} 4000",
        ]
        if password:
            settings.append(f'sentinel auth-pass {self.service_name} "{password}"')
        self.sentinels = [Sentinel(directory, settings, sentinel_password, tls) for _ in range(sentinels)]
        self.addresses = tuple(sentinel.address for sentinel in self.sentinels)

    def _running_sentinels(self):
        return [sentinel for sentinel in self.sentinels if sentinel.process]

    def primary(self):
        """The server that the first running sentinel names. That sentinel must not be frozen."""
        sentinel = self._running_sentinels()[0]
        _, port = sentinel.command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.service_name)
        return next(server for server in self.servers if server.port == int(port))

    def wait_for_new_primary(self, old):
        wait_until(lambda: self.primary() is not old, "a failover")
        return self.primary()

    def fail_over(self):
        """Promote a replica and return it. The old primary stays up, and takes writes for some seconds."""
        old = self.primary()

        def accepted():
            with contextlib.suppress(redis.ResponseError):  # no replica is fit yet
                return self._running_sentinels()[0].command("SENTINEL", "FAILOVER", self.service_name)

        wait_until(accepted, "a sentinel to start the failover")
        return self.wait_for_new_primary(old)

    def _acquainted(self):
        views = [sentinel.client.sentinel_master(self.service_name) for sentinel in self.sentinels]
        expected = (len(self.servers) - 1, len(self.sentinels) - 1)
        return all((view["num-slaves"], view["num-other-sentinels"]) == expected for view in views)

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for server in (*self.servers, *self.sentinels):
                stack.enter_context(server)
            wait_until(self._acquainted, "the sentinels to find each other")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()
