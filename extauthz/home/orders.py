"""Making a personal token: a signed-in member orders it, and a login of its own gives it a session."""

import secrets
from dataclasses import asdict, dataclass, replace

from extauthz.common.sealing import random_name, seal, unseal
from extauthz.config.schema.fields import format_duration
from extauthz.config.schema.settings import PersonalTokens
from extauthz.config.snapshot import Tenant
from extauthz.login.bindings import LOGIN_SECONDS
from extauthz.people.people import People
from extauthz.policy.http.personal_tokens import CONSOLE_API, PREFIX
from extauthz.policy.reasons import Reason, Refusal
from extauthz.sessions.record import Session, TokenTerms
from extauthz.traffic.visit import Visit

NAME_CHARACTERS = 80
_PENDING_ORDERS = 1000


@dataclass(frozen=True, slots=True)
class Order:
    """It is stored while its login is under way."""

    session_id: str  # of the browser session that placed it
    name: str
    modules: list[str]
    seconds: int
    token_id: str | None = None  # set if `extauthz login` already holds the token


def new_token(tenant: Tenant) -> str:
    return f"{PREFIX}{tenant.id}_{secrets.token_hex(32)}"


def token_settings(tenant: Tenant) -> PersonalTokens:
    if tenant.spec.personal_tokens is None:
        detail = "Personal tokens are not turned on for this organisation."
        raise Refusal(Reason.MISSING_PERMISSION, detail, expected="personalTokens")
    return tenant.spec.personal_tokens


def mistake_in(tenant: Tenant, name: str, modules: list[str], seconds: int) -> str | None:
    """A token has no more than its owner has, so it may name a module that its owner cannot open yet."""
    longest = token_settings(tenant).max_age
    if not name or len(name) > NAME_CHARACTERS or not name.isprintable():
        return f"Give the token a name of one line, with {NAME_CHARACTERS} characters at most."
    if not modules:
        return "Choose at least one application."
    if unknown := set(modules) - {site.module.id for site in tenant.sites} - {CONSOLE_API}:
        return f"This organisation has no application called “{min(unknown)[:63]}”."
    if not 0 < seconds <= longest:
        return f"A token of this organisation can last {format_duration(longest)} at most."
    return None


class Orders:
    def __init__(self, people: People) -> None:
        self._people = people
        self._sessions = people.sessions

    async def place(self, visit: Visit, tenant: Tenant, order: Order) -> str:
        key = random_name()
        sealed = seal(visit.snapshot.secrets.keys, _place(tenant, key), asdict(order))
        await self._sessions.store.put(
            tenant.realm, "token-order-1", key, sealed, ttl=LOGIN_SECONDS, cap=_PENDING_ORDERS
        )
        return key

    async def take(self, visit: Visit, tenant: Tenant, key: str) -> Order:
        sealed = await self._sessions.store.take(tenant.realm, "token-order-1", key)
        if not (record := unseal(visit.snapshot.secrets.keys, _place(tenant, key), sealed)):
            raise _not_made("This request for a token has expired, or was used before.")
        return Order(**record)

    async def check_room(self, visit: Visit, tenant: Tenant, owner: Session) -> None:
        """The store would end the oldest token to make room, and some script may depend on that one."""
        held = await self._sessions.of_account(visit.snapshot.secrets.keys, tenant, owner, tokens=True)
        if len(held) >= tenant.spec.quota.sessions_per_user:
            detail = f"You have {len(held)} tokens, which is the limit. End one that you no longer use."
            raise Refusal(Reason.QUOTA_EXCEEDED, detail, expected="quota.sessionsPerUser")

    async def fill(
        self, visit: Visit, tenant: Tenant, order: Order, login: Session, token_id: str
    ) -> Session:
        """Stores the new login as the token's session."""
        keys, sessions = visit.snapshot.secrets.keys, self._sessions
        signed_out = _not_made("You were signed out before the token was made.")
        if not (browser := await sessions.by_id(keys, tenant, order.session_id)):
            raise signed_out
        if (login.subject, login.claims["sub"]) != (browser.subject, browser.claims["sub"]):
            raise _not_made(f"The identity provider signed in {login.user}, and {browser.user} asked for it.")
        await self.check_room(visit, tenant, browser)
        token = replace(
            login,
            id=token_id,
            browsers=[],
            deadline=login.created + min(order.seconds, token_settings(tenant).max_age),
            personal=TokenTerms(version=1, name=order.name, modules=order.modules),
        )
        await sessions.create(keys, tenant, token)
        # A revocation may have listed the owner's sessions just before this one was stored.
        if not await sessions.by_id(keys, tenant, browser.id):
            await sessions.end(tenant, [token.id], "revoked", token.user, visit.request.id)
            raise signed_out
        detail = f"{order.name}: {', '.join(order.modules)}, for {format_duration(order.seconds)}"
        self._people.audit.record(
            keys, tenant, "token_created", actor=token.user, subject=token.user, detail=detail
        )
        return token


def _place(tenant: Tenant, key: str) -> str:
    return f"token order {tenant.realm} {key}"


def _not_made(why: str) -> Refusal:
    return Refusal(Reason.BAD_REQUEST, f"No token was made. {why}")
