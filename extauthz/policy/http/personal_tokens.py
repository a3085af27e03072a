"""How a personal token is spelt, and where a request can carry one.

A token is `exz_TENANT_SECRET`. It names its tenant, so it can be checked where no host does.
"""

import base64
import re
from collections.abc import Mapping
from typing import NamedTuple

PREFIX = "exz_"
HEADER = "x-extauthz-token"
# A token can be limited to this beside modules. It then opens the console's API, if its owner is an admin.
CONSOLE_API = ":admin"

_TOKEN = re.compile(rf"{PREFIX}([a-z0-9-]{{1,63}})_[0-9a-f]{{64}}")
_LONGEST_BASIC = 2048


class Presented(NamedTuple):
    token: str
    sent_by_browser: bool  # a browser remembers a Basic password, and sends it on any site's behalf


def tenant_of(token: str) -> str | None:
    """None if this is not a whole token."""
    match = _TOKEN.fullmatch(token)
    return match[1] if match else None


def presented(headers: Mapping[str, str]) -> Presented | None:
    if token := headers.get(HEADER):
        return Presented(token.strip(), False)
    if header := headers.get("authorization"):
        scheme, _, value = header.strip().partition(" ")
        scheme, value = scheme.lower(), value.strip()
        if scheme == "bearer" and value.startswith(PREFIX):
            return Presented(value, False)
        if scheme == "basic" and (password := _basic_pair(value)[1]).startswith(PREFIX):
            return Presented(password, True)
    return None


def in_authorization(header: str) -> bool:
    """Whether it holds a token anywhere, also under another scheme or as a user name, where none is taken."""
    for credential in header.split(","):  # Envoy joins repeated headers
        words = credential.split()
        if len(words) == 2 and words[0].lower() == "basic":
            words += _basic_pair(words[1])
        for word in words:
            if word.startswith(PREFIX):
                return True
    return False


def _basic_pair(value: str) -> tuple[str, str]:
    try:
        user, _, password = base64.b64decode(value[:_LONGEST_BASIC] + "==").decode("latin-1").partition(":")
    except ValueError:
        return "", ""
    return user, password.strip()
