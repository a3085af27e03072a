"""Reaching Keystone without letting it stall us, and without overloading it or locking our account out."""

import asyncio
import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, Literal, TypeVar

from pydantic import AliasPath, AwareDatetime, BaseModel, Field, ValidationError

from extauthz.clients.http import HttpClient, HttpFailure, Reply
from extauthz.common.clock import Clock
from extauthz.common.single_flight import SingleFlight
from extauthz.keystone.contract import KeystoneAccount
from extauthz.policy.reasons import Reason, Refusal

CALL_SECONDS = 5.0
QUEUE_SECONDS = 5.0
PAUSE_SECONDS = 2.0
CALLS_PER_LANE = 8
FIRST_REJECTION_SECONDS = 30.0
LONGEST_REJECTION_SECONDS = 600.0
RENEW_AT = 0.8  # of the service token's life

# What fits in a header, for the web servers that Keystone runs behind.
TOKEN = re.compile(r"[!-~]{1,8000}")

# Anyone can cause a validation, so those queue apart from the calls made for signed-in users.
Lane = Literal["validation", "lookup"]
Shape = TypeVar("Shape", bound=BaseModel)


def unavailable(cause: str) -> Refusal:
    return Refusal(Reason.KEYSTONE_UNAVAILABLE, cause=cause)


def parse(shape: type[Shape], reply: Reply, operation: str) -> Shape:
    if reply.status not in (HTTPStatus.OK, HTTPStatus.CREATED):
        hint = "; the account needs the role reader with system scope" if reply.status == 403 else ""
        raise unavailable(f"Keystone answered {reply.status} to {operation}{hint}")
    try:
        return shape.model_validate_json(reply.body)
    except ValidationError:
        raise unavailable(f"the reply to {operation} is not one of Keystone's v3 API") from None


class Endpoint:
    """One Keystone. While it is down, one call at a time tries it and the others fail at once."""

    def __init__(self, http: HttpClient, url: str, ca_pem: str | None, clock: Clock) -> None:
        self._http = http
        self._url = url
        self._ca_pem = ca_pem
        self._clock = clock
        self._lanes = {lane: asyncio.Semaphore(CALLS_PER_LANE) for lane in ("validation", "lookup")}
        self.outage: str | None = None
        self._failed_at = 0.0
        self._probing = False

    async def call(self, lane: Lane, operation: str, method: str, path: str, **options: Any) -> Reply:
        self._refuse_while_down()
        try:
            async with asyncio.timeout(QUEUE_SECONDS):
                await self._lanes[lane].acquire()
        except TimeoutError:
            raise unavailable(self.outage or f"too many calls are waiting for {self._url}") from None
        try:
            self._refuse_while_down()
            if self.outage is None:
                return await self._attempt(operation, method, path, options)
            self._probing = True
            try:
                return await self._attempt(operation, method, path, options)
            finally:
                self._probing = False
        finally:
            self._lanes[lane].release()

    def _refuse_while_down(self) -> None:
        if self.outage and (self._probing or 0 <= self._clock() - self._failed_at < PAUSE_SECONDS):
            raise unavailable(self.outage)

    async def _attempt(self, operation: str, method: str, path: str, options: Mapping[str, Any]) -> Reply:
        try:
            async with asyncio.timeout(CALL_SECONDS):
                try:
                    reply = await self._send(operation, method, path, options)
                except HttpFailure as failure:
                    # One odd token or one huge reply must not shut everyone out: see whether Keystone
                    # is really gone.
                    await self._send("version", "GET", "", {})
                    self.outage = None
                    raise unavailable(str(failure)) from None
        except TimeoutError:
            self.outage = f"{self._url} did not answer {operation} within {CALL_SECONDS:g} s"
        except HttpFailure as failure:
            self.outage = str(failure)
        else:
            self.outage = None
            return reply
        self._failed_at = self._clock()
        raise unavailable(self.outage)

    async def _send(self, operation: str, method: str, path: str, options: Mapping[str, Any]) -> Reply:
        return await self._http.request(
            method,
            self._url + path,
            dependency="keystone",
            operation=operation,
            ca_pem=self._ca_pem,
            timeout=2 * CALL_SECONDS,
            **options,
        )


class _Lifetime(BaseModel):
    issued_at: AwareDatetime = Field(validation_alias=AliasPath("token", "issued_at"))
    expires_at: AwareDatetime = Field(validation_alias=AliasPath("token", "expires_at"))


class Session:
    """One account at one Keystone, and its system-scoped token."""

    def __init__(self, endpoint: Endpoint, account: KeystoneAccount, clock: Clock) -> None:
        self._endpoint = endpoint
        self._account = account
        self._clock = clock
        self._token: str | None = None
        self._renew_at = self._expires_at = self._retry_at = 0.0
        self._rejection_seconds = FIRST_REJECTION_SECONDS
        self._problem = ""
        self._flight: SingleFlight[None] = SingleFlight()

    async def get(
        self, operation: str, path: str, *, lane: Lane = "lookup", headers: Mapping[str, str] | None = None
    ) -> Reply:
        for _ in range(2):
            token = await self.token()
            sent = {**(headers or {}), "X-Auth-Token": token}
            reply = await self._endpoint.call(lane, operation, "GET", path, headers=sent)
            if reply.status != HTTPStatus.UNAUTHORIZED:
                return reply
            if self._token == token:
                self._token = None
        raise unavailable(f"Keystone answered 401 to {operation}, even with a new service token")

    async def token(self) -> str:
        now = self._clock()
        if now >= self._expires_at:
            self._token = None
        signing_in = self._flight.running("sign-in")
        if self._token is None and signing_in and self._endpoint.outage:
            raise unavailable(self._endpoint.outage)  # that sign-in is testing Keystone, and may hang
        if signing_in or ((self._token is None or now >= self._renew_at) and now >= self._retry_at):
            renewal = self._flight.start("sign-in", self._renew)
            if self._token is None:
                await asyncio.shield(renewal)
        if self._token is None:
            raise unavailable(self._problem)
        return self._token

    async def _renew(self) -> None:
        try:
            await self._sign_in()
        except Refusal as refusal:
            self._problem = str(refusal)

    async def _sign_in(self) -> None:
        account, started = self._account, self._clock()
        user = {"name": account.username, "domain": {"name": account.user_domain}}
        identity = {"methods": ["password"], "password": {"user": {**user, "password": account.password}}}
        body = {"auth": {"identity": identity, "scope": {"system": {"all": True}}}}
        reply = await self._endpoint.call("lookup", "sign_in", "POST", "/auth/tokens?nocatalog", json=body)

        if reply.status == HTTPStatus.UNAUTHORIZED:
            wait = self._rejection_seconds
            self._retry_at = self._clock() + wait
            self._rejection_seconds = min(2 * wait, LONGEST_REJECTION_SECONDS)
            raise unavailable(
                f"Keystone rejected {account.username} of domain {account.user_domain}: the password is "
                "wrong, or the account is locked, disabled or lacks the role reader with system scope; "
                f"attempts are {wait:g} s apart"
            )
        self._retry_at = self._clock() + PAUSE_SECONDS
        lifetime = parse(_Lifetime, reply, "sign_in")
        token = reply.headers.get("X-Subject-Token", "")
        if not TOKEN.fullmatch(token):
            raise unavailable("the reply to sign_in has no X-Subject-Token")

        # Keystone's clock may differ from ours, so only the length of the token's life is taken from it.
        seconds = (lifetime.expires_at - lifetime.issued_at).total_seconds()
        self._token = token
        self._renew_at, self._expires_at = started + RENEW_AT * seconds, started + seconds
        self._retry_at, self._rejection_seconds = 0.0, FIRST_REJECTION_SECONDS
        self._problem = "Keystone rejected a new service token"

    async def close(self) -> None:
        await self._flight.cancel()
