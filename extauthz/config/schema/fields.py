"""The building blocks of the schema: its base model and its checked scalar types."""

import ipaddress
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Annotated, Any, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from extauthz.policy.http import hosts, paths

T = TypeVar("T")

NO_ENTRIES: dict[Any, Any] = {}  # it stands for every empty map, so nothing may write to it


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _no_value_means_empty(cls, value: Any) -> Any:
        return {} if value is None else value

    # Nothing changes a model, so 10,000 tenants can share what pydantic would make anew for each.
    def model_post_init(self, context: Any, /) -> None:
        object.__setattr__(self, "__pydantic_fields_set__", _shared_set(frozenset(self.model_fields_set)))
        object.__setattr__(self, "__dict__", _compact(type(self), vars(self)))

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self


@lru_cache(maxsize=1024)
def _shared_set(names: frozenset[str]) -> set[str]:
    return set(names)


def _compact(model: type, values: dict[str, Any]) -> dict[str, Any]:
    """The dicts of a plain class's instances share one table of keys, and so take less than half the room."""
    compact: dict[str, Any] = vars(_plain_class(model)())
    for name, value in values.items():
        compact[name] = NO_ENTRIES if type(value) is dict and not value else value
    return compact


@cache
def _plain_class(model: type) -> type:
    return type(model.__name__, (), {})


def satisfying(test: Callable[[str], object], complaint: str) -> AfterValidator:
    def check(value: str) -> str:
        if not test(value):
            raise ValueError(f"{value!r} {complaint}")
        return value

    return AfterValidator(check)


def matching(pattern: str, advice: str) -> AfterValidator:
    return satisfying(re.compile(pattern).fullmatch, f"is not {advice}")


def accepted_by(parse: Callable[[str], object]) -> AfterValidator:
    """Keeps the text as it is written, unless `parse` raises."""

    def check(value: str) -> str:
        parse(value)
        return value

    return AfterValidator(check)


_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION = r"^([0-9]{1,9}[dhms])+$"


def _parse_duration(value: Any) -> int:
    if not isinstance(value, str) or not re.fullmatch(_DURATION, value):
        raise ValueError(f"{value!r} is not a duration; write a number and a unit, as in 90s, 5m, 8h or 7d")
    seconds = sum(int(number) * _UNITS[unit] for number, unit in re.findall(r"(\d+)(\w)", value))
    if seconds > 3650 * _UNITS["d"]:
        raise ValueError(f"{value} is longer than ten years")
    return seconds


def format_duration(seconds: int) -> str:
    if seconds <= 60:
        return f"{seconds}s"
    return next(f"{seconds // size}{unit}" for unit, size in _UNITS.items() if seconds % size == 0)


def _not_zero(seconds: int) -> int:
    if not seconds:
        raise ValueError("must be at least 1s")
    return seconds


def _check_url(value: str) -> str:
    try:
        url = urlsplit(value)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"[!-~]+", value):
        raise ValueError("is not a URL; write it as https://host[:port][/path]")
    if url.username is not None or url.query or url.fragment:
        raise ValueError("must have no user, query or fragment")
    return value


def _check_origin(value: str) -> str:
    url = urlsplit(_check_url(value))
    if url.path.strip("/") or "*" in value:
        raise ValueError(f"{value!r} is not an origin; write scheme://host[:port], with no path or wildcard")
    return hosts.origin(url.scheme, url.hostname or "", url.port)


def _check_host(value: str) -> str:
    if "*" in value:
        raise ValueError(f"{value!r} is a wildcard; name each host")
    host = hosts.normalize(value)
    if host is None or ":" in value:
        raise ValueError(f"{value!r} is not a host name; write it in ASCII, with no scheme, port or path")
    return host


def _check_host_pattern(value: str) -> str:
    return "*." + _check_host(value[2:]) if value.startswith("*.") else _check_host(value)


def split_address(value: str) -> tuple[str, int]:
    host, _, port = value.rpartition(":")
    host = host.removeprefix("[").removesuffix("]") or "0.0.0.0"
    with suppress(ValueError):
        if host != "localhost":
            ipaddress.ip_address(host)
        if ":" in value and 0 < int(port) < 65536:
            return host, int(port)
    raise ValueError(f"{value!r} is not an address; write IP:port, as in 127.0.0.1:9000")


def _one_or_many(value: Any) -> Any:
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else (value,)


def scalar_as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _quoted_number(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch(r"[0-9]{1,18}", value) else value


Many = Annotated[tuple[T, ...], BeforeValidator(_one_or_many)]
Map = Annotated[T, BeforeValidator(lambda value: {} if value is None else value)]
Text = Annotated[str, Field(min_length=1), BeforeValidator(scalar_as_text)]
Count = Annotated[int, Field(ge=1, le=10**9, strict=True), BeforeValidator(_quoted_number)]
Port = Annotated[int, Field(ge=1, le=65535, strict=True), BeforeValidator(_quoted_number)]
Caption = Annotated[str, Field(min_length=1, max_length=200), BeforeValidator(scalar_as_text)]
Label = Annotated[
    Text, matching(hosts.LABEL, "a DNS label: letters, digits and inner hyphens, 63 characters at most")
]
HeaderName = Annotated[str, matching(r"[A-Za-z0-9][A-Za-z0-9_.-]*", "a header name")]
HeaderPattern = Annotated[str, matching(r"[A-Za-z0-9][A-Za-z0-9_.-]*\*?", "a header name, or a prefix and *")]
Method = Annotated[str, matching(r"[A-Za-z-]+", "an HTTP method"), AfterValidator(str.upper)]
Duration = Annotated[
    int,
    BeforeValidator(_parse_duration),
    PlainSerializer(format_duration),
    WithJsonSchema({"type": "string", "pattern": _DURATION}),
]
PositiveDuration = Annotated[Duration, AfterValidator(_not_zero)]
Url = Annotated[str, AfterValidator(_check_url)]
UrlWithQuery = Annotated[str, accepted_by(lambda value: _check_url(value.partition("?")[0]))]
_Secure = satisfying(hosts.is_secure_url, "must be https://, or http:// on loopback; see also internalUrl")
IssuerUrl = Annotated[Url, _Secure]
KeysUrl = Annotated[UrlWithQuery, _Secure]
Origin = Annotated[str, AfterValidator(_check_origin)]
ProxyUrl = Annotated[Origin, matching("http://.*", "a proxy's address; write http://host:port")]
Host = Annotated[str, AfterValidator(_check_host)]
HostPattern = Annotated[str, AfterValidator(_check_host_pattern)]
HostBound = Annotated[str, AfterValidator(lambda host: host if host == "*" else _check_host_pattern(host))]
Address = Annotated[str, accepted_by(split_address)]
PathPattern = Annotated[str, AfterValidator(paths.check_pattern)]
OwnerPattern = Annotated[str, AfterValidator(paths.check_owner_pattern)]
