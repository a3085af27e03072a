"""One pipelined connection, shared by any number of callers.

redis-py connects, authenticates and parses. Its client and pool are left out: they give each call a
connection of its own, so a burst queues for sockets and a read costs about ten times the CPU.
"""

import asyncio
import copy
import re
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any

import hiredis
from redis import exceptions
from redis.asyncio.connection import Connection, SSLConnection

from extauthz.clients.tls import UNUSED_CHECKS
from extauthz.common.single_flight import SingleFlight
from extauthz.config.schema.store_location import StoreLocation

Address = tuple[str, int]
Word = str | bytes | int | float


class RedisFailure(Exception):
    """The message is safe to log."""


class ConnectionLost(RedisFailure):
    """The command may or may not have run."""


class NotPrimary(RedisFailure):
    """The command did not run."""


class Moving(RedisFailure):
    """The command did not run, because its slot is on its way to another node of the cluster."""


class Moved(RedisFailure):
    """The command did not run, because its slot is on `target` now."""

    target: Address


class ClusterBehindPlainUrl(RedisFailure):
    """No command can be trusted to run."""


class Unsupported(RedisFailure):
    """The server does not have the command, as managed services often do not."""


class OutOfMemory(RedisFailure):
    """The command did not run."""


class ScriptMissing(RedisFailure):
    """The command did not run."""


_FAILURES: dict[type[Exception], type[RedisFailure]] = {
    exceptions.ConnectionError: ConnectionLost,
    exceptions.ReadOnlyError: NotPrimary,
    exceptions.ClusterDownError: NotPrimary,
    exceptions.AskError: Moving,
    exceptions.TryAgainError: Moving,
    exceptions.MovedError: Moved,
    exceptions.OutOfMemoryError: OutOfMemory,
    exceptions.NoScriptError: ScriptMissing,
}
_UNSUPPORTED = re.compile(r"unknown command|not (allowed|supported)|disabled", re.IGNORECASE)
# Redis quotes key names and arguments in some errors.
_QUOTED = re.compile(r"extauthz:\d+:\{\S*|,? with args beginning.*| script: .*", re.DOTALL)


def _failure(error: Exception, address: Address, password: str | None) -> RedisFailure:
    text = _QUOTED.sub("…", str(error))
    if password:
        text = text.replace(password, "…")
    kind = _FAILURES.get(type(error), RedisFailure)
    if type(error) is exceptions.ResponseError and _UNSUPPORTED.search(text):
        kind = Unsupported
    failure = kind(f"{address[0]}:{address[1]}: {type(error).__name__}: {text}")
    if isinstance(failure, Moved) and isinstance(error, exceptions.MovedError):
        failure.target = error.host or address[0], error.port
    return failure


def checked(reply: Any) -> Any:
    if isinstance(reply, RedisFailure):
        raise copy.copy(reply)  # many callers may hold the same failure
    return reply


class Link:
    """Replies come in the order of their commands. One that is overdue closes the link."""

    def __init__(self, connection: Connection, address: Address, timeout: float) -> None:
        self.address = address
        self.on_message: Callable[[bytes, bytes], None] | None = None
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[RedisFailure] = self._loop.create_future()
        self._connection = connection
        self._timeout = timeout
        self._unsent: list[bytes] = []
        self._has_unsent = asyncio.Event()
        self._unanswered: deque[tuple[float, asyncio.Future[Any]]] = deque()
        self._watchdog: asyncio.TimerHandle | None = None
        self._wait: asyncio.Future[Any] | None = None
        self._writer = asyncio.create_task(self._write())
        self._reader = asyncio.create_task(self._read())
        self._closer = asyncio.create_task(self._disconnect_when_ended())

    @classmethod
    async def open(cls, address: Address, location: StoreLocation, *, sentinel: bool = False) -> "Link":
        password = location.sentinel_password if sentinel else location.password
        options: dict[str, Any] = {
            "host": address[0],
            "port": address[1],
            "db": 0 if sentinel else location.database,
            "username": location.sentinel_username if sentinel else location.username,
            "password": password,
            "protocol": 2,
            "driver_info": None,
            "socket_timeout": None,
            "socket_connect_timeout": None,
        }
        try:
            if location.tls:
                connection: Connection = SSLConnection(
                    ssl_ca_certs=location.ca_file,
                    ssl_certfile=location.cert_file,
                    ssl_keyfile=location.key_file,
                    ssl_exclude_verify_flags=[UNUSED_CHECKS],
                    **options,
                )
            else:
                connection = Connection(**options)
            async with asyncio.timeout(location.timeout):
                await connection.connect()  # type: ignore[no-untyped-call]
        except TimeoutError:
            raise RedisFailure(
                f"{address[0]}:{address[1]}: no connection in {location.timeout:g} s"
            ) from None
        except (exceptions.RedisError, OSError, ValueError) as error:
            raise _failure(error, address, password) from None
        return cls(connection, address, location.timeout)

    def send(self, *words: Word) -> asyncio.Future[Any]:
        """The future never raises: a failure is its result, for `checked`."""
        reply = self._loop.create_future()
        if self.ended.done():
            reply.set_result(self.ended.result())
            return reply
        self._unsent.append(hiredis.pack_command(words))  # type: ignore[arg-type]
        self._has_unsent.set()
        self._unanswered.append((self._loop.time() + self._timeout, reply))
        if self._watchdog is None:
            self._watchdog = self._loop.call_later(self._timeout, self._watch)
        return reply

    async def call(self, *words: Word) -> Any:
        return checked(await self.send(*words))

    async def online_replicas(self) -> int:
        """Asked apart from the script that wrote, since Redis Enterprise refuses INFO inside scripts."""
        return int((await self.call("INFO", "replication")).count(b"state=online"))

    async def replicated(self, replicas: int, seconds: float) -> bool:
        """Whether that many replicas have every write that this link has seen answered."""
        if not replicas:
            return True
        # WAIT blocks the link, so callers share one. Replies come in order, so a WAIT that is still
        # unanswered was sent after every write that has been answered, and covers it.
        if self._wait is None or self._wait.done():
            self._wait = self.send("WAIT", replicas, max(1, round(seconds * 1000)))
        reply = await asyncio.shield(self._wait)
        # Where WAIT is turned off there is no way to know, and a logout must still work.
        return isinstance(reply, Unsupported) or bool(checked(reply) >= replicas)

    def close(self, failure: RedisFailure | None = None) -> None:
        if self.ended.done():
            return
        failure = failure or RedisFailure("the connection was closed")
        self.ended.set_result(failure)
        self._reader.cancel()
        self._writer.cancel()
        if self._watchdog:
            self._watchdog.cancel()
        while self._unanswered:
            self._answer(failure)

    async def wait_closed(self) -> None:
        await asyncio.wait([self._closer])

    def _answer(self, result: object) -> None:
        _, reply = self._unanswered.popleft()
        if not reply.done():  # its caller may have been cancelled
            reply.set_result(result)

    def _watch(self) -> None:
        self._watchdog = None
        if not self._unanswered:
            return
        remaining = self._unanswered[0][0] - self._loop.time()
        if remaining > 0:
            self._watchdog = self._loop.call_later(remaining, self._watch)
        else:
            self.close(RedisFailure(f"{self.address[0]}:{self.address[1]}: no reply in {self._timeout:g} s"))

    def _describe(self, error: Exception) -> RedisFailure:
        return _failure(error, self.address, self._connection.password)

    async def _write(self) -> None:
        try:
            while True:
                await self._has_unsent.wait()
                self._has_unsent.clear()
                commands, self._unsent = self._unsent, []
                if not self._connection.is_connected:  # redis-py would quietly make a new connection
                    raise exceptions.ConnectionError("closed by the server")
                await self._connection.send_packed_command(commands, check_health=False)
        except RuntimeError:  # uvloop raises this for a write to a closed socket
            self.close(self._describe(exceptions.ConnectionError("closed by the server")))
        except Exception as error:
            self.close(self._describe(error))

    async def _read(self) -> None:
        try:
            while not self.ended.done():
                try:
                    reply = await self._connection.read_response(disconnect_on_error=False)
                except exceptions.ResponseError as error:
                    reply = self._describe(error)
                if self.on_message and isinstance(reply, list) and reply[0] == b"message":
                    self.on_message(reply[1], reply[2])
                else:
                    self._answer(reply)
        except Exception as error:
            self.close(self._describe(error))

    async def _disconnect_when_ended(self) -> None:
        try:
            await asyncio.wait([self._reader, self._writer])
        finally:
            await self._connection.disconnect(nowait=True)


class Lane:
    """A link that is made when needed, once for all who wait for it."""

    def __init__(self, connect: Callable[[], Coroutine[Any, Any, Link]]) -> None:
        self._connect = connect
        self._link: Link | None = None
        self._flight: SingleFlight[Link] = SingleFlight()

    async def link(self) -> Link:
        if self._link and not self._link.ended.done():
            return self._link
        connecting = self._flight.start("connect", self._reconnect)
        await asyncio.wait([connecting])
        if connecting.cancelled():
            raise RedisFailure("the store was closed")
        checked(connecting.exception())
        return connecting.result()

    async def _reconnect(self) -> Link:
        self._link = await self._connect()
        return self._link

    async def tested_link(self) -> Link:
        """For a command that must not be sent twice: a stale link shows itself on a PING instead."""
        link = await self.link()
        try:
            await link.call("PING")
        except ConnectionLost:
            return await self.link()
        return link

    async def call(self, *words: Word) -> Any:
        """For a command that may be sent twice."""
        link = await self.link()
        try:
            return await link.call(*words)
        except ConnectionLost:
            return await (await self.link()).call(*words)

    async def close(self) -> None:
        await self._flight.cancel()
        if self._link:
            self._link.close()
            await self._link.wait_closed()
