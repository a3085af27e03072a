"""Checks sent straight to a replica. grpcio's client costs several times the CPU of the check itself."""

import asyncio
import struct
from functools import lru_cache
from itertools import count

from extauthz.api.grpc.framing import frame, unframe
from extauthz.api.grpc.wire import authorization_pb2 as wire

NO_ANSWER = "no answer"

_DATA, _HEADERS, _RESET, _SETTINGS, _WINDOW_UPDATE = 0, 1, 3, 4, 8
_END_STREAM, _ACK, _END_HEADERS = 1, 1, 4
_WINDOW_STEP = 2**24
_FIELDS = {
    b":method": b"POST",
    b":scheme": b"http",
    b":authority": b"extauthz",
    b":path": b"/envoy.service.auth.v3.Authorization/Check",
    b"content-type": b"application/grpc",
    b"te": b"trailers",
}
_HEADER_BLOCK = b"".join(b"\0%c%s%c%s" % (len(key), key, len(text), text) for key, text in _FIELDS.items())


def check_message(method, host, path, headers):
    message = wire.CheckRequest()
    request = wire.HttpRequest(id="soak", method=method, host=host, path=path, headers=headers)
    message.attributes.request.http.MergeFrom(request)
    return frame(message.SerializeToString())


def decoded(reply):
    """Returns the status, which is None for an allow, and the headers."""
    response = wire.CheckResponse.FromString(unframe(reply))
    allowed = response.status.code == 0  # Envoy looks at nothing else
    part = response.ok_response if allowed else response.denied_response
    return None if allowed else part.status.code, [
        (each.header.key, each.header.value) for each in part.headers
    ]


@lru_cache(maxsize=8192)
def answer_of(reply):
    """An allow as who the application is told it is and where; anything else as its status and reason."""
    if not reply:
        return NO_ANSWER
    status, headers = decoded(reply)
    told = dict(headers).get
    if status:
        return f"{status} {told('x-extauthz-reason')}"
    return f"{told('x-user-id')} at {told('x-module-id')}.{told('x-tenant-id')}"


def _frame(kind, flags, stream, payload=b""):
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


class Link(asyncio.Protocol):
    """Just enough HTTP/2 for small calls, of which few are outstanding."""

    def __init__(self):
        self.is_open = False
        self._streams, self._pending = count(1, 2), {}
        self._unread, self._unacknowledged = b"", 0
        self._unsent = []

    def connection_made(self, transport):
        self.transport, self.is_open = transport, True
        transport.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _frame(_SETTINGS, 0, 0))
        self._widen_window(2 * _WINDOW_STEP)

    def send(self, message, on_reply):
        """`on_reply` is called once, with no bytes if the connection is lost first."""
        if not self.is_open:
            on_reply(b"")
            return
        stream = next(self._streams)
        self._pending[stream] = on_reply, bytearray()
        head = _frame(_HEADERS, _END_HEADERS, stream, _HEADER_BLOCK)
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent += head, _frame(_DATA, _END_STREAM, stream, message)

    def _flush(self):
        frames, self._unsent = self._unsent, []
        if not self.transport.is_closing():
            self.transport.write(b"".join(frames))

    def data_received(self, data):
        data, start = self._unread + data, 0
        while len(data) - start >= 9:
            length_and_kind, flags, stream = struct.unpack_from(">IBI", data, start)
            if (end := start + 9 + (length_and_kind >> 8)) > len(data):
                break
            self._receive(length_and_kind & 0xFF, flags, stream, data[start + 9 : end])
            start = end
        self._unread = data[start:]

    def _receive(self, kind, flags, stream, payload):
        if kind == _SETTINGS and not flags & _ACK:
            self.transport.write(_frame(_SETTINGS, _ACK, 0))
        if stream not in self._pending:
            return
        if kind == _DATA:
            self._pending[stream][1].extend(payload)
            self._unacknowledged += len(payload)
            if self._unacknowledged > _WINDOW_STEP:
                self._widen_window(self._unacknowledged)
        if kind == _RESET or (kind in (_DATA, _HEADERS) and flags & _END_STREAM):
            on_reply, reply = self._pending.pop(stream)
            on_reply(bytes(reply))

    def _widen_window(self, size):
        self._unacknowledged = 0
        self.transport.write(_frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", size)))

    def connection_lost(self, _error):
        self.is_open = False
        while self._pending:
            self._pending.popitem()[1][0](b"")
