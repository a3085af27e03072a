"""Who a client certificate says it is, and how a gateway passes the certificate on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from extauthz.policy.http.hosts import LABEL

_TENANT_PREFIX = "tenant:"
_XFCC_PAIRS = 1000  # a few, and one for each of the certificate's names
_XFCC_PAIR = re.compile(r'([A-Za-z]+)=(?:"((?:[^"\\]|\\.)*)"|([^",;]*))(;|$)')


@dataclass(frozen=True, slots=True)
class Subject:
    tenant: str
    user: str
    groups: frozenset[str]


def parse_subject(
    common_names: Sequence[str], organizations: Sequence[str], units: Sequence[str]
) -> Subject | None:
    """`O=tenant:A` with `OU` groups, or `CN=A:user` with `O` groups. None if it is neither, or unclear."""
    named = {name.removeprefix(_TENANT_PREFIX) for name in organizations if name.startswith(_TENANT_PREFIX)}
    if len(common_names) != 1 or len(named) > 1:
        return None
    if named:
        tenant, user, groups = named.pop(), common_names[0], units
    else:
        (tenant, _, user), groups = common_names[0].partition(":"), organizations
    if not user.strip() or not re.fullmatch(LABEL, tenant):
        return None
    return Subject(tenant.lower(), user, frozenset(groups))


def forwarded_certificate(header: str) -> str | None:
    """The URL-encoded PEM in x-forwarded-client-cert, chain included.

    A gateway that replaces the header leaves exactly one element. More mean that it appended to what the
    client sent, or passed it on, so none is believed.
    """
    fields: dict[str, str] = {}
    position = 0
    for _ in range(_XFCC_PAIRS):
        match = _XFCC_PAIR.match(header, position)
        if not match or (match[1].lower() in fields and match[1].lower() in ("cert", "chain")):
            return None
        fields[match[1].lower()] = match[2] or match[3] or ""
        if (position := match.end()) == len(header):
            return fields.get("cert", "") + fields.get("chain", "") or None
    return None
