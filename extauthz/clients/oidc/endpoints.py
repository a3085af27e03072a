"""Where a provider's discovery document may send us, and may send a browser."""

import re
from contextlib import suppress
from dataclasses import dataclass

from yarl import URL

from extauthz.clients.http import is_public
from extauthz.clients.oidc.errors import shown, unavailable
from extauthz.common import limits
from extauthz.policy.http import hosts
from extauthz.providers.contract import Issuer


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str
    public_only: bool = False
    internal: bool = False  # it is at `internalUrl`, so no proxy is used


def for_service(issuer: Issuer, name: str, published: object) -> Endpoint:
    url, home = _parse(name, published), _parse("issuer", issuer.url)
    if issuer.internal_url:
        # Asked at its internal address, a provider may answer with that address. The operator vouches
        # for that one origin, not for the other ports of its host.
        internal = _parse("internalUrl", issuer.internal_url)
        if _origin(url) in (_origin(home), _origin(internal)):
            return Endpoint(_moved(url, internal), internal=True)
    return Endpoint(str(url), public_only=_leaves_home(name, url, home))


def for_browser(issuer: Issuer, name: str, published: object) -> str:
    url, home = _parse(name, published), _parse("issuer", issuer.url)
    if issuer.internal_url and _origin(url) == _origin(_parse("internalUrl", issuer.internal_url)):
        return _moved(url, home)
    _leaves_home(name, url, home)
    return str(url)


def _leaves_home(name: str, url: URL, home: URL) -> bool:
    """Whether `url` is off the issuer's host. Refuses what is plainly unsafe; names are judged on connect."""
    host = url.raw_host or ""
    away = host != home.raw_host
    if url.scheme != "https" and (away or home.scheme == "https"):
        raise unavailable(f"{name} at {url.origin()} must be HTTPS")
    is_address = ":" in host or re.fullmatch(r"[0-9.]+", host)
    if away and (hosts.is_loopback(host.rstrip(".")) or (is_address and not is_public(host))):
        raise unavailable(f"{name} at {url.origin()} is off the issuer's host and not a public address")
    return away


def _parse(name: str, value: object) -> URL:
    if not value:
        raise unavailable(f"discovery names no {name}")
    # Browsers read a backslash as a slash, and would see another host than we do.
    if isinstance(value, str) and len(value) <= limits.URL_BYTES and not re.search(r"[\x00-\x1f\\]", value):
        with suppress(ValueError):
            url = URL(value)
            if url.scheme in ("http", "https") and url.host and url.port and "@" not in url.raw_authority:
                return url
    raise unavailable(f"{name} is not an HTTP URL: {shown(value)}")


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.raw_host, url.port


def _moved(url: URL, to: URL) -> str:
    return f"{to.origin()}{url.raw_path_qs}"
