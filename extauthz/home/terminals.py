"""The service's side of `extauthz login`, which may run on a machine with no browser.

1. The terminal asks, and gets a token that is worth nothing yet, and a short code.
2. The person types the code into a page. No link carries it, so nobody can confirm one by a click.
3. Once they confirm, the token's hash gets a session. The terminal polls until then.

The token itself is never stored.
"""

import json
import re
import secrets
from dataclasses import asdict, dataclass
from functools import partial
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, ValidationError

from extauthz.common.sealing import digest, seal, unseal
from extauthz.config.snapshot import Tenant
from extauthz.home.orders import mistake_in, new_token, token_settings
from extauthz.policy.http import hosts
from extauthz.policy.http.messages import Request, Respond
from extauthz.policy.http.personal_tokens import presented, tenant_of
from extauthz.policy.reasons import Reason, Refusal
from extauthz.sessions.record import limits_of, token_id
from extauthz.sessions.repository import Sessions
from extauthz.traffic.quotas import Quotas, Traffic
from extauthz.traffic.visit import Visit, require_method

CODE_SECONDS = 600
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"  # they spell no words, and none looks like a digit (RFC 8628, 6.1)
_WAITING_TERMINALS = 1000
_BY_CODE, _BY_TOKEN = "terminal-code-1", "terminal-token-1"


class _Asked(BaseModel):
    url: str = Field(max_length=2048)
    name: str
    modules: list[str] = Field(default=[], max_length=1000)
    seconds: int | None = None


@dataclass(frozen=True, slots=True)
class Terminal:
    """One `extauthz login` that waits. It is stored."""

    token_id: str
    name: str
    modules: list[str]
    seconds: int
    address: str
    asked: float


def address_of(request: Request) -> str:
    """The client's address as the gateway saw it. A client can write only the entries before the last."""
    return request.headers.get("x-forwarded-for", "").rpartition(",")[2].strip()[:45]


class Terminals:
    def __init__(self, sessions: Sessions, quotas: Quotas) -> None:
        self._sessions = sessions
        self._store = sessions.store
        self._quotas = quotas

    async def handle(self, visit: Visit, body: bytes) -> Respond:
        require_method(visit.request, "POST")
        if visit.request.target == "/cli/v1/login":
            answer = await self._begin(visit, body)
        elif visit.request.target == "/cli/v1/status":
            answer = await self._status(visit)
        else:
            raise Refusal(Reason.BAD_REQUEST, "There is no such route under /cli/.")
        return Respond(200, (("content-type", "application/json"),), json.dumps(answer))

    async def _begin(self, visit: Visit, body: bytes) -> dict[str, object]:
        try:
            asked = _Asked.model_validate_json(body)
        except ValidationError:
            raise Refusal(Reason.BAD_REQUEST, "The body must be JSON with a url and a name.") from None
        name, named_modules = _named_by(visit, asked.url)
        tenant = visit.enter_auth_host(name)
        self._quotas.spend(tenant, Traffic.TERMINALS)
        longest = token_settings(tenant).max_age
        modules = sorted({each.lower() for each in asked.modules}) or named_modules
        seconds = longest if asked.seconds is None else asked.seconds
        # If the terminal names no application, the person chooses them on the page.
        offered = modules or [site.module.id for site in tenant.sites]
        if mistake := mistake_in(tenant, asked.name, offered, seconds):
            raise Refusal(Reason.BAD_REQUEST, mistake)

        token, code = new_token(tenant), "".join(secrets.choice(_LETTERS) for _ in range(8))
        now, key = self._sessions.clock(), digest(code)
        terminal = Terminal(token_id(token), asked.name, modules, seconds, address_of(visit.request), now)
        sealed = seal(visit.snapshot.secrets.keys, _place(tenant, key), asdict(terminal))
        for kind, under, value in ((_BY_TOKEN, terminal.token_id, b"1"), (_BY_CODE, key, sealed)):
            await self._store.put(tenant.realm, kind, under, value, ttl=CODE_SECONDS, cap=_WAITING_TERMINALS)
        page = f"{visit.home_url(tenant.id)}/terminal"
        return {"token": token, "code": f"{code[:4]}-{code[4:]}", "page": page, "expiresIn": CODE_SECONDS}

    async def _status(self, visit: Visit) -> dict[str, object]:
        sent = presented(visit.request.headers)
        if not sent or not (name := tenant_of(sent.token)):
            raise Refusal(Reason.INVALID_CREDENTIALS, "Send the token that /cli/v1/login gave.")
        tenant = visit.enter_auth_host(name)
        self._quotas.spend(tenant, Traffic.ANONYMOUS)
        # The mark goes only after the session is stored, so this order of reading cannot miss both.
        is_waiting = await self.is_waiting(tenant, token_id(sent.token))
        found = await self._sessions.by_token(visit.snapshot.secrets.keys, tenant, sent.token)
        if not found or not (terms := found[0].personal):
            return {"state": "waiting" if is_waiting else "ended"}
        return {
            "state": "ready",
            "user": found[0].user,
            "modules": terms["modules"],
            "origins": [site.origin for site in tenant.sites if site.module.id in terms["modules"]],
            "expires": int(found[0].ends_at(limits_of(tenant, found[0]))),
        }

    async def find(self, visit: Visit, tenant: Tenant, code: str, *, use_up: bool = False) -> Terminal | None:
        """Wrong codes have a small budget, so that a member cannot guess a colleague's."""
        key = digest(re.sub(r"[\s-]", "", code).upper())
        read = partial(self._store.take if use_up else self._store.get, tenant.realm, _BY_CODE, key)
        sealed = await self._quotas.try_unknown_token(tenant, Traffic.TERMINAL_CODES, read)
        record = unseal(visit.snapshot.secrets.keys, _place(tenant, key), sealed)
        return Terminal(**record) if record else None

    async def is_waiting(self, tenant: Tenant, id_of_token: str) -> bool:
        return bool(await self._store.get(tenant.realm, _BY_TOKEN, id_of_token))

    async def stop_waiting(self, tenant: Tenant, id_of_token: str) -> None:
        await self._store.take(tenant.realm, _BY_TOKEN, id_of_token)


def _named_by(visit: Visit, url: str) -> tuple[str, list[str]]:
    """The tenant of an application's or a home page's URL, and the application's module."""
    snapshot = visit.snapshot
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    host = hosts.normalize(parts.netloc) or ""
    if site := snapshot.sites.get(host):
        return site.tenant, [site.module.id]
    if tenant := snapshot.tenant_at(host):
        return tenant.id, []
    if host == snapshot.auth_host and (match := re.match(r"/(?:home|console)/([^/]+)", parts.path)):
        return match[1], []
    detail = f"Give the address of an application, or that of your home page: {visit.home_url('NAME')}."
    raise Refusal(Reason.UNKNOWN_HOST, detail, got=host)


def _place(tenant: Tenant, key: str) -> str:
    return f"terminal {tenant.realm} {key}"
