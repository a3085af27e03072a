"""The terminal's side of `extauthz login`. `home.terminals` has the service's side, and the steps."""

import asyncio
import time
from contextlib import suppress
from typing import Any, TypeVar

import aiohttp
from pydantic import BaseModel, Field, ValidationError
from yarl import URL

from extauthz.policy.http import hosts

_POLL_SECONDS = 1
M = TypeVar("M", bound=BaseModel)


class LoginFailed(Exception):
    pass


class _TryAgain(LoginFailed):
    pass


class Started(BaseModel):
    token: str
    code: str
    page: str
    expires_in: int = Field(alias="expiresIn")


class Ready(BaseModel):
    user: str
    modules: list[str]
    origins: list[str]
    expires: int


class TerminalLogin:
    def __init__(self, address: str) -> None:
        self._address = address
        self._http = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30), trust_env=True)

    async def aclose(self) -> None:
        await self._http.close()

    async def start(self, asked: dict[str, object]) -> Started:
        self._auth_host = await self._find_auth_host(self._address)
        started = _parse(Started, await self._post("login", json=asked | {"url": self._address}))
        if not started.page.startswith(f"{self._auth_host}/"):
            raise LoginFailed(f"{self._auth_host} named a page elsewhere")
        return started

    async def wait(self, started: Started) -> Ready:
        deadline = time.monotonic() + started.expires_in
        while time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(_TryAgain):
                answer = await self._post("status", headers={"authorization": f"Bearer {started.token}"})
                if answer.get("state") == "ready":
                    return await self._with_own_origins(_parse(Ready, answer))
                if answer.get("state") != "waiting":
                    break
        raise LoginFailed("the sign-in was refused, or was not confirmed in time")

    async def _with_own_origins(self, ready: Ready) -> Ready:
        """Each application must name this service, or any server could replace another platform's token."""
        asking = (self._find_auth_host(origin) for origin in ready.origins)
        named = await asyncio.gather(*asking, return_exceptions=True)
        ready.origins = [
            each for each, host in zip(ready.origins, named, strict=True) if host == self._auth_host
        ]
        return ready

    async def _find_auth_host(self, address: str) -> str:
        """An application sends a login to the auth host. The auth host itself has no such route."""
        own = URL(address).origin()
        reply = await self._call("GET", own / ".extauthz/login")
        if reply.status != 302 and reply.headers.get("x-extauthz-reason"):
            await _json(reply)
        found = str(own.join(URL(reply.headers.get("location", ""))).origin())
        if not hosts.is_secure_url(found):
            raise LoginFailed(f"{found} is not https://, and a token must not travel in the clear")
        return found

    async def _post(self, route: str, **options: Any) -> dict[str, Any]:
        return await _json(await self._call("POST", URL(self._auth_host) / "cli/v1" / route, **options))

    async def _call(self, method: str, url: URL, **options: Any) -> aiohttp.ClientResponse:
        target = url
        # Browsers and curl resolve these names, and many systems do not.
        if (url.host or "").endswith(".localhost"):
            options["headers"] = options.get("headers", {}) | {"host": url.raw_authority}
            options["server_hostname"] = url.host if url.scheme == "https" else None
            target = url.with_host("127.0.0.1")
        try:
            reply = await self._http.request(method, target, allow_redirects=False, **options)
            await reply.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            why = str(error) or "it did not answer in time"
            raise _TryAgain(f"cannot reach {url.origin()}: {why}") from None
        return reply


async def _json(reply: aiohttp.ClientResponse) -> dict[str, Any]:
    answer = None
    with suppress(ValueError):
        answer = await reply.json(content_type=None)
    if reply.status == 200 and isinstance(answer, dict):
        return answer
    said = answer.get("detail") if isinstance(answer, dict) else None
    message = said or f"this address offers no personal tokens (it answered {reply.status})"
    # During an upgrade, a replica of release 0.1.0 answers 404.
    raise (_TryAgain if reply.status >= 429 or reply.status == 404 else LoginFailed)(message)


def _parse(model: type[M], answer: dict[str, Any]) -> M:
    try:
        return model.model_validate(answer)
    except ValidationError:
        raise LoginFailed("the answer was not one of extauthz") from None
