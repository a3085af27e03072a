"""Sessions in numbers that logins would take too long to make, written by the service's own code."""

import asyncio
import json
import os
import secrets
import time
import uuid
from dataclasses import replace

import uvloop

from bench import world
from extauthz.admin.administration import Administration
from extauthz.admin.values import Actor
from extauthz.clients.store import open_store
from extauthz.common.sealing import as_text, random_name
from extauthz.config.sources.loading import load
from extauthz.policy.http.personal_tokens import PREFIX
from extauthz.runtime.connections import open_ports
from extauthz.runtime.wiring import Engine
from extauthz.sessions.cache import SessionCache
from extauthz.sessions.evidence import Evidence
from extauthz.sessions.record import Session, TokenTerms, fingerprint, token_id
from extauthz.sessions.repository import Sessions

_AT_ONCE = 200
_LIFETIME = 3600


def seed(service, count):
    """Each is a user of its own, with cookies for the auth host and one application. Returns the callers."""
    return uvloop.run(_seed(load(service.replica.path, with_secrets=True), count))


def seed_tokens(service, tenant_id):
    """A personal token for each of the usual users. Returns the callers."""

    async def make(snapshot, engine):
        tenant, callers = snapshot.tenants[tenant_id], []
        for user in world.USERS:
            token, login = f"{PREFIX}{tenant.id}_{secrets.token_hex(32)}", session_of(user, tenant)
            terms = TokenTerms(version=1, name="benchmark", modules=[world.MODULE])
            session = replace(login, id=token_id(token), browsers=[], personal=terms)
            await engine.sessions.subjects.claim(tenant, Evidence.of(tenant, session.claims), user)
            await engine.sessions.create(snapshot.secrets.keys, tenant, session)
            callers.append((world.host_of(tenant.id), {"authorization": f"Bearer {token}"}))
        return callers

    return uvloop.run(_with_engine(service, make))


def seed_grants(service, tenant_id, count):
    """That many users of the service's only tenant, each with a session and a grant. Returns the callers."""
    callers = seed(service, count)

    async def grant(snapshot, engine):
        administration = Administration(
            engine.people, snapshot, snapshot.tenants[tenant_id], Actor("benchmark")
        )
        for number in range(count):
            await administration.add_grant(f"user{number}", world.MODULE, "for the benchmark")

    uvloop.run(_with_engine(service, grant))
    return callers


async def _with_engine(service, work):
    snapshot = load(service.replica.path, with_secrets=True)
    ports = open_ports(snapshot)
    try:
        return await work(snapshot, Engine(ports, cache_size=0))
    finally:
        await ports.close()


async def _seed(snapshot, count):
    store = open_store(replace(snapshot.secrets.store, timeout=60))
    sessions = Sessions(store, SessionCache(0, time.monotonic, store.shard_of), time.time)
    tenants = list(snapshot.tenants.values())

    async def sign_in(number):
        tenant = tenants[number % len(tenants)]
        session, host = session_of(f"user{number}", tenant), world.host_of(tenant.id)
        await sessions.subjects.claim(tenant, Evidence.of(tenant, session.claims), session.user)
        await sessions.create(snapshot.secrets.keys, tenant, session)
        await sessions.issue_cookie(tenant, session, snapshot.auth_host)
        cookie = await sessions.issue_cookie(tenant, session, host)
        return host, {"cookie": f"{snapshot.cookies.session}={cookie}"}

    callers = []
    try:
        for start in range(0, count, _AT_ONCE):
            callers += await asyncio.gather(*map(sign_in, range(start, min(count, start + _AT_ONCE))))
    finally:
        await store.close()
    return callers


def session_of(user, tenant):
    """With three JWTs, as Keycloak issues them: an ID token, an access token and a refresh token."""
    now, subject, sid = int(time.time()), str(uuid.uuid4()), str(uuid.uuid4())
    common = {"iss": tenant.spec.oidc.issuer, "sub": subject, "aud": tenant.name, "azp": tenant.name}
    common |= {"iat": now, "exp": now + _LIFETIME, "sid": sid}
    claims = common | world.claims(user, tenant.name) | {"nonce": as_text(os.urandom(32)), "auth_time": now}
    scope = {"scope": "openid profile email"}
    roles = {"realm_access": {"roles": ["offline_access", "default-roles-platform", "uma_authorization"]}}
    return Session(
        id=random_name(),
        revision=1,
        fingerprint=fingerprint(tenant),
        secret=random_name() + random_name(),
        user=user,
        subject=subject,
        browsers=[random_name()],
        created=now,
        deadline=now + tenant.spec.session.max_age,
        claims=claims,
        refreshed=now,
        id_token=_jwt("RS256", 256, claims),
        id_expires=now + _LIFETIME,
        access_token=_jwt("RS256", 256, common | world.claims(user, tenant.name) | scope | roles),
        access_expires=now + _LIFETIME,
        refresh_token=_jwt("HS512", 64, common | scope),
    )


def _jwt(algorithm, signature_bytes, claims):
    """Stored tokens are not verified again, and random bytes compress as badly as a signature."""
    header = {"alg": algorithm, "typ": "JWT", "kid": "Zk3vQ8mJx1T7bN0cR5yWq2LhU9aE4sGdK6oPfXiVt-M"}
    parts = (header, claims | {"jti": str(uuid.uuid4())})
    encoded = [json.dumps(part, separators=(",", ":")).encode() for part in parts]
    return ".".join(map(as_text, (*encoded, os.urandom(signature_bytes))))
