"""Outgoing HTTP to servers that may be slow, broken or hostile.

Tenants choose these servers, and aiohttp alone would let one of them stall the process or point it at a
private address. So every call is bounded in time and size, and can be limited to public addresses.
"""

import asyncio
import errno
import ipaddress
import json
import math
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from extauthz.clients.shares import NoConnection, Shares
from extauthz.clients.tls import with_our_checks
from extauthz.common import limits
from extauthz.common.timeouts import timeout_while_awake
from extauthz.telemetry.metrics import call_seconds
from extauthz.telemetry.tracing import trace_call

# Parsing holds up every check, and a megabyte of tiny values takes a quarter of a second.
JSON_CONTAINERS = 30_000
JSON_VALUES = 120_000
JSON_NESTING = 64
# Under the idle time-out of common servers: a POST that meets a closing connection cannot be repeated.
_KEEP_ALIVE_SECONDS = 1.5
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class HttpFailure(Exception):
    """No usable reply. The message holds no credential, query or body."""


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str] = field(repr=False)  # names match in any case
    body: bytes = field(repr=False)

    def json(self) -> Any:
        """The body, whatever its content type says. Raises `HttpFailure`."""
        try:
            return parse_json(self.body)
        except ValueError as error:
            raise HttpFailure(f"the reply (status {self.status}) is {error}") from None


def parse_json(data: bytes) -> Any:
    """A value that is safe to walk and to encode again: NaN, infinities and broken text become null."""
    if data.count(b"{") + data.count(b"[") > JSON_CONTAINERS or data.count(b",") > JSON_VALUES:
        raise ValueError(f"past the limit of {JSON_CONTAINERS:,} lists and maps, or {JSON_VALUES:,} values")
    try:
        return _cleaned(json.loads(data), JSON_NESTING)
    except RecursionError:
        raise ValueError(f"nested more than {JSON_NESTING} deep") from None
    except ValueError:
        raise ValueError("not JSON") from None


def _cleaned(value: Any, depth: int) -> Any:
    if depth < 0:
        raise RecursionError
    if isinstance(value, str):
        return value if _is_text(value) else None
    if isinstance(value, dict):
        return {key: _cleaned(item, depth - 1) for key, item in value.items() if _is_text(key)}
    if isinstance(value, list):
        return [_cleaned(item, depth - 1) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _is_text(value: str) -> bool:
    try:
        value.encode()
    except UnicodeEncodeError:  # half of a surrogate pair
        return False
    return True


def is_public(address: str) -> bool:
    """Whether an IP address is on the public internet, however an IPv4 one is wrapped in IPv6."""
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        return False
    if isinstance(ip, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if inner is None:
            return ip in _GLOBAL_UNICAST and ip.is_global
        ip = inner
    return ip.is_global and not ip.is_multicast


def _public_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    # The address is checked as the socket is made, so no literal address or second DNS answer avoids it.
    family, kind, protocol, _, (host, *_) = address
    if not is_public(str(host)):
        raise OSError(errno.EACCES, f"{host} is not a public address")
    return socket.socket(family, kind, protocol)


class Resolver(AbstractResolver):
    """A thread for each look-up, since a few names that hang would fill the loop's shared pool.

    The connector runs one look-up at a time for a name, which bounds the threads.
    """

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        answer: Future[list[tuple[int, str]]] = Future()
        answer.set_running_or_notify_cancel()

        def look_up() -> None:
            try:
                found = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)
                answer.set_result([(each[0], str(each[4][0])) for each in found])
            except Exception as error:
                answer.set_exception(error)

        if host.rstrip(".").rpartition(".")[2] == "localhost":  # RFC 6761, 6.3
            answer.set_result([(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")])
        else:
            threading.Thread(target=look_up, name="dns", daemon=True).start()
        return [
            ResolveResult(
                hostname=host, host=ip, port=port, family=kind, proto=0, flags=socket.AI_NUMERICHOST
            )
            for kind, ip in await asyncio.wrap_future(answer)
        ]

    async def close(self) -> None:
        pass


@lru_cache(maxsize=1024)
def _tls_context(ca_pem: str | None) -> ssl.SSLContext:
    # Bundles carry comments in any language, and `cadata` takes only ASCII.
    context = ssl.create_default_context(cadata=ca_pem.encode("ascii", "ignore").decode() if ca_pem else None)
    return with_our_checks(context)


def _explain(error: Exception) -> str:
    """Describes the error without aiohttp's message, which can quote a URL or a reply."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"certificate not trusted: {getattr(error.certificate_error, 'verify_message', 'invalid')}"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"cannot connect to the proxy: {error.os_error.strerror or error.os_error}"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot connect: {error.os_error.strerror or error.os_error}"
    if isinstance(error, ssl.SSLError):
        return f"TLS or the CA file is unusable: {error.strerror}"
    return f"the exchange failed ({type(error).__name__})"


class HttpClient:
    """Follows no redirect and keeps no cookie. It may be made before a loop runs."""

    def __init__(self, resolver: AbstractResolver | None = None) -> None:
        self._resolver = resolver or Resolver()
        self._shares = Shares()
        # Two pools, so that a guarded call never reuses a connection that an unguarded one opened.
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    async def request(
        self,
        method: str,
        url: str,
        *,
        dependency: str,
        operation: str,
        headers: Mapping[str, str] | None = None,
        json: Any = None,
        body: bytes | None = None,
        ca_pem: str | None = None,
        public_only: bool = False,
        proxy: str | None = None,
        timeout: float = 8.0,
        owner: str = "",
    ) -> Reply:
        """A reply of any status, or `HttpFailure`. `ca_pem` replaces the system's authorities.

        The call waits up to `timeout` for one of `owner`'s connections, and then has that long again.
        `proxy` is used for HTTPS only. It resolves the name, so `public_only` is then up to the proxy.
        """
        place, started, result = "an invalid URL", time.perf_counter(), "error"
        try:
            target = URL(url)
            place = f"{target.origin()}{target.raw_path}"
            proxy = proxy if target.scheme == "https" else None
            async with (
                self._shares.turn((target.origin(), operation), owner, wait=timeout),
                timeout_while_awake(timeout),
                self._session(public_only and not proxy).request(
                    method,
                    target,
                    headers=headers,
                    data=body,
                    json=json,
                    ssl=_tls_context(ca_pem) if target.scheme == "https" else True,
                    proxy=proxy,
                    allow_redirects=False,
                ) as response,
            ):
                reply = Reply(response.status, response.headers, await _read_bounded(response))
            # The metric counts a server's own trouble and its throttling as errors too.
            result = "ok" if reply.status < 500 and reply.status != 429 else "error"
            return reply
        except (HttpFailure, NoConnection) as failure:
            problem = str(failure)
        except TimeoutError:
            problem = f"no complete reply within {timeout:g} s"
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            problem = _explain(error)
        finally:
            seconds = time.perf_counter() - started
            call_seconds(dependency, operation, result).observe(seconds)
            trace_call(dependency, operation, result, seconds)
        raise HttpFailure(f"{method} {place}: {problem}")

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    def _session(self, public_only: bool) -> aiohttp.ClientSession:
        if public_only not in self._sessions:
            self._sessions[public_only] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    limit=0,  # `Shares` sets the limits
                    keepalive_timeout=_KEEP_ALIVE_SECONDS,
                    resolver=self._resolver,
                    socket_factory=_public_socket if public_only else None,
                ),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "extauthz"},
                timeout=aiohttp.ClientTimeout(),
            )
        return self._sessions[public_only]


async def _read_bounded(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_chunked(64 * limits.KIB):
        body += chunk
        if len(body) > limits.MESSAGE_BYTES:
            response.close()
            raise HttpFailure(f"the reply is over the limit of {limits.MESSAGE_BYTES // limits.MIB} MiB")
    return bytes(body)
