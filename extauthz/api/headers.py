"""Header rules that all transports share."""

import re
from collections.abc import Iterable
from functools import lru_cache

from extauthz.policy.reasons import Reason, Refusal

_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


@lru_cache(maxsize=256)
def check_name(name: str) -> str:
    if not _TOKEN.fullmatch(name):
        raise Refusal(Reason.INTERNAL_ERROR, cause=f"{name!r} is not a header name")
    return name


def check_value(name: str, value: str) -> str:
    """Envoy passes a line break on unless `validate_mutations` is set, and Istio does not set it."""
    if "\r" in value or "\n" in value or "\0" in value:
        raise Refusal(Reason.INTERNAL_ERROR, cause=f"the value for header {name} holds CR, LF or NUL")
    return value


def check_headers(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(check_name(name), check_value(name, value)) for name, value in headers]


def join_repeated(fields: Iterable[tuple[str, str]]) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    for name, value in fields:
        values.setdefault(name.lower(), []).append(value)
    return {name: ("; " if name == "cookie" else ",").join(parts) for name, parts in values.items()}
