"""The answer when a transport itself has to say no."""

import logging
from collections.abc import Callable
from typing import TypeVar

from extauthz.policy.http.messages import Request, Respond
from extauthz.policy.reasons import Reason, Refusal
from extauthz.telemetry.logs import describe_exception, log

Refuse = Callable[[Request, Refusal], Respond]
Encoded = TypeVar("Encoded")

_LAST_RESORT = Respond(
    Reason.INTERNAL_ERROR.status,
    (("x-extauthz-reason", Reason.INTERNAL_ERROR.value), ("cache-control", "no-store"), ("retry-after", "1")),
)


def answer_failure(
    refuse: Refuse, request: Request, error: Exception, encode: Callable[[Respond], Encoded]
) -> Encoded:
    if not isinstance(error, Refusal):
        error = Refusal(Reason.INTERNAL_ERROR, cause=describe_exception(error))
    try:
        return encode(refuse(request, error))
    except Exception as second:
        log("refusal_failed", logging.ERROR, requestId=request.id, cause=describe_exception(second))
        return encode(_LAST_RESORT)
