"""The provisioning webhook, signed as the Standard Webhooks specification describes."""

import base64
import hashlib
import hmac
import json
import time
from collections.abc import Mapping
from contextlib import suppress

from extauthz.clients.http import HttpClient, HttpFailure
from extauthz.policy.reasons import Reason, Refusal

_SECONDS = 5
_BASE64_SECRET = "whsec_"


class Webhook:
    def __init__(self, http: HttpClient) -> None:
        self._http = http

    async def provision(self, url: str, secret: str, instance: Mapping[str, str]) -> bool:
        body = json.dumps({"version": 1, **instance}, sort_keys=True).encode()
        # The same for every request for one instance, which makes it an idempotency key.
        message_id, timestamp = hashlib.sha256(body).hexdigest()[:32], str(int(time.time()))
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": sign(secret, message_id, timestamp, body),
        }
        try:
            reply = await self._http.request(
                "POST",
                url,
                dependency="provisioner",
                operation="provision",
                headers=headers,
                body=body,
                timeout=_SECONDS,
                owner=instance.get("tenant", ""),
            )
        except HttpFailure as failure:
            raise _failed(str(failure)) from None
        if not 200 <= reply.status < 300:
            raise _failed(f"the provisioning webhook answered {reply.status}")
        return reply.status != 202


def sign(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    signature = hmac.digest(_key(secret), f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(signature).decode()}"


def _key(secret: str) -> bytes:
    """The specification's libraries decode a secret, so one in their format has to be decoded here too."""
    if not secret.startswith(_BASE64_SECRET):
        return secret.encode()
    encoded = secret.removeprefix(_BASE64_SECRET)
    with suppress(ValueError):
        if key := base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True):
            return key
    raise _failed(f"provision.secret starts with {_BASE64_SECRET}, but the rest is not base64")


def _failed(cause: str) -> Refusal:
    detail = "Your own instance of this application could not be started yet."
    return Refusal(Reason.INSTANCE_STARTING, detail, cause=cause)
