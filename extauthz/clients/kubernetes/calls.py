"""Single calls about any object, over connections that stay open."""

import asyncio
import time
from typing import TYPE_CHECKING, Any

from extauthz.clients.kubernetes.api import Object, explained, message_of, new_client, retry_after
from extauthz.clients.kubernetes.errors import KubernetesError, asked_wait

if TYPE_CHECKING:
    import httpx2

APPLY = "application/apply-patch+yaml"
JSON_PATCH = "application/json-patch+json"
_CALLS_AT_ONCE = 16


class Caller:
    """Its methods raise `KubernetesError`. After a 429 it sends nothing until `Retry-After` is over."""

    def __init__(self, kubeconfig: str | None, field_manager: str) -> None:
        self.field_manager = field_manager
        self._kubeconfig = kubeconfig
        self._client: httpx2.AsyncClient | None = None
        self._places = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._silent_until = 0.0

    async def get(self, path: str, **query: str) -> Object | None:
        return await self._unless_missing("GET", path, params=query)

    async def create(self, path: str, body: Object) -> Object:
        return await self._call("POST", path, json=body, params={"fieldManager": self.field_manager})

    async def replace(self, path: str, body: Object) -> Object:
        return await self._call("PUT", path, json=body, params={"fieldManager": self.field_manager})

    async def apply(self, path: str, body: Object) -> Object:
        """Server-side apply, which takes each field that `body` names from whoever had it."""
        return await self._patch(path, body, APPLY, force="true", fieldValidation="Strict")

    async def edit(self, path: str, operations: list[Object]) -> Object:
        return await self._patch(path, operations, JSON_PATCH)

    async def delete(self, path: str, uid: str) -> Object | None:
        """Returns the object if something, such as a finalizer, still holds it."""
        reply = await self._unless_missing("DELETE", path, json={"preconditions": {"uid": uid}})
        return reply if reply and reply.get("metadata", {}).get("deletionTimestamp") else None

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aclose()

    def before_sending(self, method: str) -> None:
        """Called at the last moment, after every wait. A subclass can raise here to hold a call back."""

    async def _patch(self, path: str, body: object, content_type: str, **query: str) -> Object:
        query["fieldManager"] = self.field_manager
        headers = {"Content-Type": content_type}
        return await self._call("PATCH", path, json=body, params=query, headers=headers)

    async def _unless_missing(self, method: str, path: str, **request: Any) -> Object | None:
        try:
            return await self._call(method, path, **request)
        except KubernetesError as error:
            if error.status == 404:
                return None
            raise

    async def _call(self, method: str, path: str, **request: Any) -> Object:
        while True:
            try:
                async with self._places:
                    if (rest := self._silent_until - time.monotonic()) > 0:
                        await asyncio.sleep(rest)
                        continue
                    self.before_sending(method)
                    return await self._send(method, path, **request)
            except KubernetesError as error:
                if error.status != 429:
                    raise
                self._silent_until = max(self._silent_until, time.monotonic() + (asked_wait(error) or 1))

    async def _send(self, method: str, path: str, **request: Any) -> Object:
        client = self._client = self._client or new_client(self._kubeconfig)
        try:
            with explained(client):
                response = await client.request(method, path, **request)
                if response.is_success:
                    return dict(response.json())
                status = response.status_code
                message = f"{await message_of(response)} ({status})".strip()
                raise KubernetesError(message, status, retry_after(response))
        except KubernetesError as error:
            # The next call reads the credentials anew, in case the token or the CA has been rotated.
            if error.status in (None, 401) and client is self._client:
                await self.close()
            raise
