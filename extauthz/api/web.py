"""The auth host's listener: ASGI to Request, and Respond to ASGI."""

import asyncio
import logging
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from extauthz.api.asgi import App, Message, Receive, Send, read_body, send_response
from extauthz.api.failures import Refuse, answer_failure
from extauthz.api.headers import check_headers, join_repeated
from extauthz.common.limits import DOWNLOAD_SECONDS, MESSAGE_BYTES
from extauthz.policy.http.messages import Request, Respond
from extauthz.policy.reasons import Reason, Refusal
from extauthz.telemetry.logs import describe_exception, log


def web_app(web: Callable[[Request, bytes], Awaitable[Respond]], refuse: Refuse) -> App:
    async def app(scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        request = _request(scope)
        body = await read_body(await receive(), receive, MESSAGE_BYTES)
        if body is None:
            return
        try:
            if len(body) > MESSAGE_BYTES:
                raise Refusal(Reason.BAD_REQUEST, "The request's body is over the limit of 1 MiB.")
            answer = await web(request, body)
            response, rest = _encode(answer), answer.rest
        except Exception as error:
            response, rest = answer_failure(refuse, request, error, _encode), None
        if rest is None:
            await send_response(send, *response)
            return
        try:
            await _stream(send, *response, rest)
        except Exception as error:
            # The answer is left unfinished, so the client sees a failure and not a shorter file.
            log("download_failed", logging.WARNING, requestId=request.id, cause=describe_exception(error))

    return app


async def _stream(
    send: Send, status: int, headers: list[tuple[bytes, bytes]], first: bytes, rest: AsyncGenerator[str, None]
) -> None:
    async with aclosing(rest), asyncio.timeout(DOWNLOAD_SECONDS):
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": first, "more_body": True})
        async for text in rest:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})
        await send({"type": "http.response.body", "body": b""})


def _request(scope: Message) -> Request:
    headers = join_repeated((_text(name), _text(value)) for name, value in scope["headers"])
    target = scope["raw_path"] + b"?" + query if (query := scope["query_string"]) else scope["raw_path"]
    request_id = headers.get("x-request-id") or str(uuid.uuid4())
    return Request(request_id, scope["method"], headers.get("host", ""), _text(target), headers)


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _encode(respond: Respond) -> tuple[int, list[tuple[bytes, bytes]], bytes]:
    headers = [(name.lower().encode(), value.encode()) for name, value in check_headers(respond.headers)]
    return respond.status, headers, respond.body.encode()
