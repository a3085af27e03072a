"""Envoy's check messages to and from the service's own values."""

from collections.abc import Iterable, Mapping

from google.protobuf.message import DecodeError

from extauthz.api.grpc.wire import authorization_pb2 as wire
from extauthz.api.headers import check_name, check_value, join_repeated
from extauthz.policy.http.messages import Allow, Forwarding, Headers, Request, Respond
from extauthz.policy.reasons import Reason, Refusal

_PERMISSION_DENIED = 7  # any code but 0 denies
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
        reply += _encode_cookie(cookie)
    elif cookie is not None:
        reply += _REMOVE_COOKIE
    if allow.remove_headers:
        reply += _encode_removals(allow.remove_headers)
    return reply


def encode_respond(respond: Respond) -> bytes:
    reply = wire.CheckResponse()
    reply.status.code = _PERMISSION_DENIED
    denied = reply.denied_response
    denied.status.code = respond.status
    _add_headers(denied, respond.headers)
    denied.body = respond.body
    _add_metadata(reply, respond.metadata)
    return reply.SerializeToString()


def _encode_forwarding(forwarding: Forwarding) -> bytes:
    reply = wire.CheckResponse()
    reply.status.SetInParent()
    allowed = reply.ok_response
    allowed.SetInParent()
    _add_headers(allowed, forwarding.set_headers)
    allowed.headers_to_remove.extend(map(check_name, forwarding.remove_headers))
    _add_metadata(reply, forwarding.metadata)
    return reply.SerializeToString()


def _add_headers(response: wire.OkHttpResponse | wire.DeniedHttpResponse, headers: Headers) -> None:
    add = response.headers.add  # in place: building each and copying it in costs more
    for name, value in headers:
        header = add().header
        header.key = check_name(name)
        header.value = check_value(name, value)


def _add_metadata(reply: wire.CheckResponse, metadata: Mapping[str, str]) -> None:
    fields = reply.dynamic_metadata.fields
    for key, value in metadata.items():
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


_REMOVE_COOKIE = _encode_removals(["cookie"])
