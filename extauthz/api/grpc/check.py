"""The `bytes -> bytes` check that both gRPC engines wrap. Only an Allow that encodes cleanly allows."""

import uuid
from collections.abc import Awaitable, Callable

from extauthz.api.failures import Refuse, answer_failure
from extauthz.api.grpc.codec import decode_request, encode_allow, encode_respond
from extauthz.common.limits import MESSAGE_BYTES
from extauthz.policy.http.messages import Allow, Outcome, Request
from extauthz.policy.reasons import Reason, Refusal

AUTHORIZATION_SERVICE = "envoy.service.auth.v3.Authorization"


class WireCheck:
    def __init__(
        self, check: Callable[[Request], Awaitable[Outcome]], refuse: Refuse, *, traced: bool = False
    ) -> None:
        self._check = check
        self._refuse = refuse
        self.traced = traced  # the engine must then set `call_metadata`
        self.calls = 0

    async def answer(self, message: bytes) -> bytes:
        self.calls += 1
        if len(message) > MESSAGE_BYTES:
            return self.answer_oversized()
        request = None
        try:
            request = decode_request(message)
            outcome = await self._check(request)
            return encode_allow(outcome) if isinstance(outcome, Allow) else encode_respond(outcome)
        except Exception as error:
            return self._fail(request, error)

    def answer_oversized(self) -> bytes:
        return self._fail(None, Refusal(Reason.BAD_REQUEST, "The check message is over the limit of 1 MiB."))

    def _fail(self, request: Request | None, error: Exception) -> bytes:
        request = request or Request(str(uuid.uuid4()), "", "", "", {})
        return answer_failure(self._refuse, request, error, encode_respond)
