"""Keystone's v3 API: effective roles and token validation. Results are cached by the callers."""

import asyncio
import contextlib
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable
from http import HTTPStatus
from typing import Annotated, Any, TypeVar
from urllib.parse import quote, urlencode

from cachetools import LRUCache
from pydantic import AliasChoices, AliasPath, AwareDatetime, BaseModel, Field, ValidationError

from extauthz.clients.http import HttpClient, Reply
from extauthz.clients.keystone.link import TOKEN, Endpoint, Session, parse, unavailable
from extauthz.common import limits
from extauthz.common.clock import Clock
from extauthz.keystone.contract import Assignments, KeystoneAccount, KeystoneToken

OPERATION_SECONDS = 15.0
_PROJECTS_PER_LIST = 500
_LONGEST_NAME = {"domain": 64, "user": 255}
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")

# Never empty: an empty filter would select everyone.
_Id = Annotated[str, Field(min_length=1)]
_Result = TypeVar("_Result")


class _Entity(BaseModel):
    id: _Id
    name: str
    domain_id: str | None = None
    enabled: bool | None = True  # absent from roles, and from users of some LDAP directories


class _Entities(BaseModel):
    items: list[_Entity] = Field(validation_alias=AliasChoices("domains", "users", "projects", "roles"))
    truncated: bool = False


class _OneEntity(BaseModel):
    item: _Entity = Field(validation_alias=AliasChoices("project", "role"))


class _Grant(BaseModel):
    user: _Id = Field(validation_alias=AliasPath("user", "id"))
    role: _Id = Field(validation_alias=AliasPath("role", "id"))
    project: str | None = Field(None, validation_alias=AliasPath("scope", "project", "id"))
    domain: str | None = Field(None, validation_alias=AliasPath("scope", "domain", "id"))


class _Grants(BaseModel):
    role_assignments: list[_Grant]
    truncated: bool = False


class _Named(BaseModel):
    name: str


class _InDomain(_Named):
    id: _Id
    domain: _Named


class _Token(BaseModel):
    user: _InDomain
    expires_at: AwareDatetime
    project: _InDomain | None = None
    domain: _Named | None = None
    is_domain: bool = False
    roles: list[_Named] = []
    certificate: str | None = Field(None, validation_alias=AliasPath("oauth2_credential", "x5t#S256"))


class _Validated(BaseModel):
    token: _Token


class _Error(BaseModel):
    code: int = Field(strict=True, validation_alias=AliasPath("error", "code"))
    title: str = Field(validation_alias=AliasPath("error", "title"))
    message: Any = Field(None, validation_alias=AliasPath("error", "message"))


class KeystoneApi:
    def __init__(self, clock: Clock = time.time) -> None:
        self._clock = clock
        self._http = HttpClient()
        # By CA too, so that one tenant's wrong CA file is no outage for the others.
        self._endpoints: LRUCache[tuple[str, str | None], Endpoint] = LRUCache(limits.TENANTS)
        self._sessions: LRUCache[KeystoneAccount, Session] = LRUCache(limits.TENANTS)

    async def assignments(
        self, account: KeystoneAccount, *, user: str, user_domain: str, domain: str
    ) -> Assignments:
        async with self._session(account) as session:
            target = await _find_enabled(session, "domain", domain)
            if target is None:
                return Assignments()
            home = target if user_domain == domain else await _find_enabled(session, "domain", user_domain)
            person = home and await _find_enabled(session, "user", user, domain_id=home.id)
            return await _roles_in(session, target.id, person.id) if person else Assignments()

    async def validate(self, account: KeystoneAccount, token: str) -> KeystoneToken | None:
        if not TOKEN.fullmatch(token):
            return None
        async with self._session(account) as session:
            found = await _validate(session, token)
        # A token bound to a client certificate is no evidence without that certificate.
        if found is None or found.certificate:
            return None
        project = None if found.is_domain else found.project
        scope = project.domain if project else found.domain
        return KeystoneToken(
            user=found.user.name,
            user_domain=found.user.domain.name,
            scope_domain=scope.name if scope else None,
            project=project.name if project else None,
            roles=frozenset(role.name for role in found.roles if scope),
            expires_at=found.expires_at.timestamp(),
        )

    async def probe(self, account: KeystoneAccount, domain: str) -> None:
        async with self._session(account) as session:
            target = await _find_enabled(session, "domain", domain)
            if target is None:
                raise unavailable(f"Keystone has no enabled domain named {domain!r} (case matters)")
            itself = await _validate(session, await session.token())
            if itself is None:
                raise unavailable("Keystone does not recognise the service token that it issued")
            await _together(
                _list(session, "user", domain_id=target.id, name=account.username),
                _list(session, "project", domain_id=target.id, limit="1"),
                _list(session, "role"),
            )
            await _grants(session, itself.user.id)

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()
        await self._http.close()

    @contextlib.asynccontextmanager
    async def _session(self, account: KeystoneAccount) -> AsyncIterator[Session]:
        if account not in self._sessions:
            place = account.url, account.ca_pem
            if place not in self._endpoints:
                self._endpoints[place] = Endpoint(self._http, *place, self._clock)
            self._sessions[account] = Session(self._endpoints[place], account, self._clock)
        try:
            async with asyncio.timeout(OPERATION_SECONDS):
                yield self._sessions[account]
        except TimeoutError:
            raise unavailable(f"{account.url} took more than {OPERATION_SECONDS:g} s in all") from None


async def _validate(session: Session, token: str) -> _Token | None:
    headers = {"X-Subject-Token": token}
    reply = await session.get("validate_token", "/auth/tokens?nocatalog", lane="validation", headers=headers)
    if _own_error(reply, HTTPStatus.NOT_FOUND) or _is_dead_trust(reply):
        return None
    return parse(_Validated, reply, "validate_token").token


def _is_dead_trust(reply: Reply) -> bool:
    """Keystone answers 403 for a trust whose trustor is disabled or has lost a role.

    When it refuses our own account instead, its message names the policy's rule.
    """
    error = _own_error(reply, HTTPStatus.FORBIDDEN)
    return error is not None and isinstance(error.message, str) and "identity:" not in error.message


def _own_error(reply: Reply, status: HTTPStatus) -> _Error | None:
    """Only Keystone's own error counts: a proxy that has lost its route sends a 404 too."""
    with contextlib.suppress(ValidationError):
        if reply.status == status and (error := _Error.model_validate_json(reply.body)).code == status:
            return error
    return None


async def _list(session: Session, kind: str, **filters: str) -> _Entities:
    reply = await session.get(f"list_{kind}s", f"/{kind}s?{urlencode(filters)}")
    return parse(_Entities, reply, f"list_{kind}s")


async def _find_enabled(session: Session, kind: str, name: str, **filters: str) -> _Entity | None:
    # Keystone holds no such name, and would answer 400 or ignore the filter.
    if not name.strip() or len(name) > _LONGEST_NAME[kind] or _UNSTORABLE.search(name):
        return None
    listed = await _list(session, kind, name=name, **filters)
    # MySQL and LDAP match without regard to case, accents or trailing spaces.
    exact = [
        each for each in listed.items if each.name == name and each.domain_id == filters.get("domain_id")
    ]
    # A local user and a federated one can share a name.
    if len(exact) > 1:
        raise unavailable(f"Keystone has {len(exact)} {kind}s named {name!r} in one domain")
    if listed.truncated and not exact:
        raise unavailable(f"Keystone truncated the list of {kind}s named {name!r}; raise its list_limit")
    return exact[0] if exact and exact[0].enabled else None


async def _grants(session: Session, user_id: str) -> list[_Grant]:
    # Not with include_names, which fails for a user with a role on a project that acts as a domain.
    path = f"/role_assignments?effective&{urlencode({'user.id': user_id})}"
    listed = parse(_Grants, await session.get("list_role_assignments", path), "list_role_assignments")
    if listed.truncated:
        raise unavailable("Keystone truncated the list of role assignments; raise its list_limit")
    return [grant for grant in listed.role_assignments if grant.user == user_id]


async def _roles_in(session: Session, domain_id: str, user_id: str) -> Assignments:
    grants = await _grants(session, user_id)
    if not grants:
        return Assignments()
    projects, roles = await _together(
        _projects(session, {grant.project for grant in grants if grant.project}, domain_id),
        _roles(session, {grant.role for grant in grants}),
    )
    on_domain: set[str] = set()
    on_projects: defaultdict[str, set[str]] = defaultdict(set)
    for grant in grants:
        role, project = roles.get(grant.role), projects.get(grant.project or "")
        if role and grant.domain == domain_id:
            on_domain.add(role.name)
        elif role and project and project.enabled and project.domain_id == domain_id:
            on_projects[project.name].add(role.name)
    return Assignments(frozenset(on_domain), {name: frozenset(held) for name, held in on_projects.items()})


async def _projects(session: Session, ids: set[str], domain_id: str) -> dict[str, _Entity]:
    """At least those of `ids` that are in the domain."""
    # Unless it is given a limit, Keystone cuts the list at its max_db_limit without saying so.
    listed = await _list(session, "project", domain_id=domain_id, limit=str(_PROJECTS_PER_LIST))
    return await _completed(session, "project", listed, ids if listed.truncated else set())


async def _roles(session: Session, ids: set[str]) -> dict[str, _Entity]:
    return await _completed(session, "role", await _list(session, "role"), ids)


async def _completed(session: Session, kind: str, listed: _Entities, ids: set[str]) -> dict[str, _Entity]:
    """The list by id, with those of `ids` that it left out fetched singly."""
    found, operation = {each.id: each for each in listed.items}, f"get_{kind}"
    paths = [f"/{kind}s/{quote(id, safe='')}" for id in ids - found.keys()]
    replies = await _together(*(session.get(operation, path) for path in paths))
    present = (reply for reply in replies if not _own_error(reply, HTTPStatus.NOT_FOUND))
    fetched = [parse(_OneEntity, reply, operation).item for reply in present]
    return found | {each.id: each for each in fetched}


async def _together(*calls: Awaitable[_Result]) -> list[_Result]:
    """Like `gather`, but a failure cancels the rest."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
