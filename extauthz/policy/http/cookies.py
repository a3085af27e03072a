"""The service's own cookies. All are host-only and HttpOnly, and their names start with `extauthz`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from extauthz.common.limits import REMEMBERED_COOKIE_BYTES, REMEMBERED_COOKIE_HEADERS

_OWN = re.compile(r"[ \t]*((?:__Host-)?extauthz(?:-[a-z0-9-]+)?)=([^,]*)")
_OWN_AFTER_COMMA = re.compile("," + _OWN.pattern)

Cookies = Sequence[tuple[str, str]]


def split_cookies(header: str, *, from_browser: bool = False) -> tuple[Cookies, str | None]:
    """Our cookies, and the header without them (None if it had none).

    Envoy joins repeated Cookie headers with a comma. A browser sends only one, so there a comma is part
    of some cookie's value, where a sibling host can write anything: such a find is removed, not believed.
    """
    if "extauthz" not in header:
        return (), None
    return (_split_recent if len(header) <= REMEMBERED_COOKIE_BYTES else _split)(header, from_browser)


def _split(header: str, from_browser: bool) -> tuple[Cookies, str | None]:
    own: list[tuple[str, str]] = []
    joined: list[tuple[str, str]] = []
    others = []
    for pair in header.split(";"):
        if "extauthz" in pair:
            if "," in pair:
                joined += _OWN_AFTER_COMMA.findall(pair)
                pair = _OWN_AFTER_COMMA.sub("", pair)
            while match := _OWN.match(pair):
                own.append((match[1], match[2].strip(" \t")))
                pair = pair[match.end() + 1 :]
        if pair := pair.strip(" \t"):
            others.append(pair)
    if not own and not joined:
        return (), None
    return tuple(own if from_browser else own + joined), "; ".join(others)


_split_recent = lru_cache(REMEMBERED_COOKIE_HEADERS)(_split)


@dataclass(frozen=True, slots=True)
class CookieJar:
    """Names and attributes, which depend on whether the platform uses HTTPS."""

    session: str
    _attributes: str

    @classmethod
    def for_scheme(cls, scheme: str) -> "CookieJar":
        if scheme == "https":
            return cls("__Host-extauthz", "Path=/; HttpOnly; SameSite=Lax; Secure")
        return cls("extauthz", "Path=/; HttpOnly; SameSite=Lax")

    def sign_on(self, tenant: str) -> str:
        return f"{self.session}-sso-{tenant}"

    @property
    def last_login(self) -> str:
        return f"{self.session}-last"

    @property
    def binding_prefix(self) -> str:
        return f"{self.session}-bind-"

    def set(self, name: str, value: str, seconds: float) -> tuple[str, str]:
        return "set-cookie", f"{name}={value}; Max-Age={int(seconds)}; {self._attributes}"

    def clear(self, name: str) -> tuple[str, str]:
        return self.set(name, "", 0)
