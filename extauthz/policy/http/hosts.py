"""Host names and origins."""

import ipaddress
import re
from urllib.parse import urlsplit

LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOST = re.compile(r"([A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*|\[[0-9A-Fa-f:.]+\])\.?(?::[0-9]{0,5})?")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def normalize(raw: str) -> str | None:
    """Lower case, with no port or trailing dot. None for anything that is not exactly one host."""
    match = _HOST.fullmatch(raw) if len(raw) <= 260 else None
    return match[1].lower() if match else None


def origin(scheme: str, host: str, port: int | None) -> str:
    """Spelt as a browser spells it in `Origin`."""
    host = f"[{host}]" if ":" in host else host
    return f"{scheme}://{host}" if port in (None, _DEFAULT_PORTS[scheme]) else f"{scheme}://{host}:{port}"


def matches_any(host: str, patterns: tuple[str, ...]) -> bool:
    return any(host.endswith(each[1:]) if each.startswith("*.") else host == each for each in patterns)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def is_secure_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
