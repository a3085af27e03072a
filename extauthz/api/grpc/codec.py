"""Envoy's check messages to and from the service's own values."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from google.protobuf.message import DecodeError

from extauthz.api.grpc.wire import authorization_pb2 as wire
from extauthz.api.headers import check_name, check_value, join_repeated
from extauthz.common.limits import REMEMBERED_COOKIE_BYTES, REMEMBERED_COOKIE_HEADERS
from extauthz.policy.http.messages import Allow, Forwarding, Headers, Request, Respond
from extauthz.policy.reasons import Reason, Refusal

_PERMISSION_DENIED = 7  # any code but 0 denies
_TOO_MANY_REQUESTS = Reason.RATE_LIMITED.status
_parse = wire.CheckRequest.FromString


def decode_request(message: bytes) -> Request:
    try:
        attributes = _parse(message).attributes
    except DecodeError:
        raise Refusal(Reason.BAD_REQUEST, "The check message cannot be decoded.") from None
    http = attributes.request.http
    if not (method := http.method):
        raise Refusal(Reason.BAD_REQUEST, "The check message describes no HTTP request.")
    # protobuf's own map, since a copy would cost more than the rest of the decoding.
    headers: Mapping[str, str] = http.headers or join_repeated(
        (header.key, header.value or header.raw_value.decode(errors="replace"))
        for header in http.header_map.headers
    )
    request_id = headers.get("x-request-id") or http.id
    return Request(request_id, method, http.host, http.path, headers, attributes.source.certificate)


def encode_allow(allow: Allow) -> bytes:
    """Protobuf merges messages that are joined end to end, so the forwarding's part is encoded only once."""
    forwarding = allow.forwarding
    reply = forwarding.encoded
    if reply is None:
        reply = forwarding.encoded = _encode_forwarding(forwarding)
    if cookie := allow.cookie:
        reply += (_encode_recent_cookie if len(cookie) <= REMEMBERED_COOKIE_BYTES else _encode_cookie)(cookie)
    elif cookie is not None:
        reply += _REMOVE_COOKIE
    if allow.remove_headers:
        reply += _encode_removals(allow.remove_headers)
    return reply


def encode_respond(respond: Respond) -> bytes:
    status, headers, metadata = respond.status, respond.headers, respond.metadata.items()
    if status == _TOO_MANY_REQUESTS:  # the refusals of a flood differ in their bodies alone
        reply = wire.CheckResponse.FromString(_recent_denial(status, headers, *metadata))
    else:
        reply = _denial(status, headers, *metadata)
    reply.denied_response.body = respond.body
    return reply.SerializeToString()


def _denial(status: int, headers: Headers, *metadata: tuple[str, str]) -> wire.CheckResponse:
    reply = wire.CheckResponse()
    reply.status.code = _PERMISSION_DENIED
    denied = reply.denied_response
    denied.status.code = status
    _add_headers(denied, headers)
    _add_metadata(reply, metadata)
    return reply


@lru_cache(maxsize=256)
def _recent_denial(status: int, headers: Headers, *metadata: tuple[str, str]) -> bytes:
    return _denial(status, headers, *metadata).SerializeToString()


def _encode_forwarding(forwarding: Forwarding) -> bytes:
    reply = wire.CheckResponse()
    reply.status.SetInParent()
    allowed = reply.ok_response
    allowed.SetInParent()
    _add_headers(allowed, forwarding.set_headers)
    allowed.headers_to_remove.extend(map(check_name, forwarding.remove_headers))
    _add_metadata(reply, forwarding.metadata.items())
    return reply.SerializeToString()


def _add_headers(response: wire.OkHttpResponse | wire.DeniedHttpResponse, headers: Headers) -> None:
    add = response.headers.add  # in place: building each and copying it in costs more
    for name, value in headers:
        header = add().header
        header.key = check_name(name)
        header.value = check_value(name, value)


def _add_metadata(reply: wire.CheckResponse, metadata: Iterable[tuple[str, str]]) -> None:
    fields = reply.dynamic_metadata.fields
    for key, value in metadata:
        fields[key].string_value = value


def _encode_removals(names: Iterable[str]) -> bytes:
    reply = wire.CheckResponse()
    reply.ok_response.headers_to_remove.extend(map(check_name, names))
    return reply.SerializeToString()


def _encode_cookie(cookie: str) -> bytes:
    reply = wire.CheckResponse()
    header = reply.ok_response.headers.add().header
    header.key = "cookie"
    header.value = check_value("cookie", cookie)
    return reply.SerializeToString()


_encode_recent_cookie = lru_cache(REMEMBERED_COOKIE_HEADERS)(_encode_cookie)
_REMOVE_COOKIE = _encode_removals(["cookie"])
