"""Ways for the store to misbehave."""

import asyncio
import contextlib
import inspect
import select
import socket
import socketserver
import threading
from collections import Counter

from extauthz.clients.store.memory.store import MemoryStore
from extauthz.policy.reasons import Reason, Refusal
from tests.support.processes import free_port, wait_until

EVERYTHING = "*"


class FaultyStore:
    """A MemoryStore. Each set holds names of its methods."""

    def __init__(self, clock, monotonic):
        self.real = MemoryStore(clock, monotonic)
        self.failing = set()  # fail, and do nothing
        self.unanswered = set()  # take effect, then fail
        self.calls = Counter()
        self._hold = None
        self._held = False

    def __getattr__(self, name):
        method = getattr(self.real, name)
        if not inspect.iscoroutinefunction(method) or name in ("follow", "close"):
            return method

        async def call(*arguments, **options):
            self.calls[name] += 1
            if self.failing & {name, EVERYTHING}:
                raise Refusal(Reason.STORE_UNAVAILABLE, cause="down")
            result = await method(*arguments, **options)
            if name in self.unanswered:
                raise Refusal(Reason.STORE_UNAVAILABLE, cause="no reply")
            if name == self._hold:
                self._hold, self._held = None, True
                while self._held:  # noqa: ASYNC110 (another thread changes it)
                    await asyncio.sleep(0.005)
            return result

        return call

    @contextlib.contextmanager
    def reply_held(self, name, start):
        """The first call of this method takes effect, but returns only after the block."""
        self._hold = name
        started = start()
        try:
            wait_until(lambda: self._held, f"a call of {name}")
            yield started
        finally:
            self._hold, self._held = None, False


class _Forward(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError), socket.create_connection(self.server.target) as upstream:
            other_end = {self.request: upstream, upstream: self.request}
            for end in other_end:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for source in select.select(list(other_end), [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    self.server.passing.wait()
                    other_end[source].sendall(data)


class Relay(socketserver.ThreadingTCPServer):
    """A network path to a loopback port. While it is cut, connections stay open and nothing arrives."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target_port):
        self.port, self.target = free_port(), ("127.0.0.1", target_port)
        super().__init__(("127.0.0.1", self.port), _Forward)
        self.passing = threading.Event()
        self.passing.set()

    @contextlib.contextmanager
    def cut(self):
        self.passing.clear()
        try:
            yield
        finally:
            self.passing.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
