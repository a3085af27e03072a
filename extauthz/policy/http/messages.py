"""What comes in and what goes out, free of any wire format."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field

Headers = tuple[tuple[str, str], ...]


@dataclass(slots=True)
class Request:
    id: str
    method: str
    host: str  # as the client sent it
    target: str  # path and query, as the client sent them
    headers: Mapping[str, str]  # lower-case names; read with `get`, `in` and iteration only
    certificate: str = ""  # URL-encoded PEM from the gateway's own TLS handshake

    @property
    def is_navigation(self) -> bool:
        if self.method not in ("GET", "HEAD"):
            return False
        return self.wants_page and not self.is_speculative

    @property
    def wants_page(self) -> bool:
        mode = self.headers.get("sec-fetch-mode")
        if mode == "same-origin":
            # A service worker that passes a navigation on with options changes its mode, but not its Accept.
            return self.headers.get("accept", "").startswith("text/html,application/xhtml+xml")
        if mode:
            return mode == "navigate"
        return "text/html" in self.headers.get("accept", "").lower() and not self.is_websocket

    @property
    def is_surely_websocket(self) -> bool:
        return self.method == "GET" and self.headers.get("upgrade", "").lower() == "websocket"

    @property
    def is_speculative(self) -> bool:
        """Whether a browser asks in advance for a page that the user may never open."""
        purposes = (self.headers.get(name, "") for name in ("sec-purpose", "purpose", "x-moz"))
        return any(purpose.startswith("prefetch") for purpose in purposes)

    @property
    def is_from_browser(self) -> bool:
        """Chromium's WebSocket handshakes, and pages on plain HTTP, have no Sec-Fetch headers."""
        return "sec-fetch-dest" in self.headers or self.headers.get("user-agent", "").startswith("Mozilla/")

    @property
    def is_websocket(self) -> bool:
        """Some application could take it for a WebSocket handshake."""
        headers = self.headers
        return "upgrade" in headers or "sec-websocket-version" in headers or self.method == "CONNECT"


@dataclass(slots=True, eq=False)
class Forwarding:
    """The part of an allow that is the same for every request of one caller to one module."""

    set_headers: Headers = ()
    remove_headers: tuple[str, ...] = ()  # never a name that is also set
    metadata: Mapping[str, str] = field(default_factory=dict)  # for Envoy's access log
    encoded: bytes | None = None  # the transport's memo of the fields above


@dataclass(slots=True)
class Allow:
    forwarding: Forwarding
    cookie: str | None = None  # the new Cookie header: None leaves it alone, "" removes it
    remove_headers: tuple[str, ...] = ()  # further names found in this request


@dataclass(slots=True)
class Respond:
    """An answer of our own, which never reaches the application: a redirect, a refusal or a page."""

    status: int
    headers: Headers = ()
    body: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)
    rest: AsyncGenerator[str, None] | None = None  # on the auth host: more of the body, made as it is sent


Outcome = Allow | Respond


def redirect(location: str, *headers: tuple[str, str], status: int = 302) -> Respond:
    fixed = (("location", location), ("cache-control", "no-store"), ("referrer-policy", "no-referrer"))
    return Respond(status, fixed + headers)
