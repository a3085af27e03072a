"""Tokens and passwords from the operator's `tokenFile` and `basicAuthFile`."""

import base64
from contextlib import suppress
from dataclasses import replace

from extauthz.authenticators.contract import (
    NAMES_NO_TENANT,
    Authenticator,
    Description,
    Identity,
    authorization,
)
from extauthz.config.reading.credential_files import CredentialTable
from extauthz.config.snapshot import Snapshot
from extauthz.policy.callers import SYSTEM, Caller
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site
from extauthz.traffic.visit import Visit


class TokenFile(Authenticator):
    kind = "token"
    headers = ("authorization",)

    async def identify(self, visit: Visit, site: Site, now: float) -> Identity | None:
        token, table = authorization(visit.request, "bearer"), visit.snapshot.secrets.tokens
        caller = _caller_in(visit, site, table, token) if table and token else None
        return _identity(visit.snapshot, site, caller, sent_by_browser=False) if caller else None

    async def tenant_of(self, visit: Visit, now: float) -> str | None:
        token, table = authorization(visit.request, "bearer"), visit.snapshot.secrets.tokens
        return _tenant_in(table, token) if table and token else None

    @classmethod
    def described(cls, snapshot: Snapshot, site: Site, who: Description) -> Identity | None:
        if not (file := snapshot.settings.token_file):
            return None
        return _identity(snapshot, site, who.caller(cls.kind, file.same_users), sent_by_browser=False)


class PasswordFile(Authenticator):
    kind = "basic"
    headers = ("authorization",)

    async def identify(self, visit: Visit, site: Site, now: float) -> Identity | None:
        table = visit.snapshot.secrets.passwords
        pair = _known_pair(visit, table) if table else None
        caller = _caller_in(visit, site, table, pair) if table and pair else None
        return _identity(visit.snapshot, site, caller, sent_by_browser=True) if caller else None

    async def tenant_of(self, visit: Visit, now: float) -> str | None:
        table = visit.snapshot.secrets.passwords
        return _tenant_in(table, pair) if table and (pair := _known_pair(visit, table)) else None

    @classmethod
    def described(cls, snapshot: Snapshot, site: Site, who: Description) -> Identity | None:
        if not (file := snapshot.settings.basic_auth_file):
            return None
        return _identity(snapshot, site, who.caller(cls.kind, file.same_users), sent_by_browser=True)


def _known_pair(visit: Visit, table: CredentialTable) -> str | None:
    """The request's `user:password`, or None if it sends none. A wrong one is refused."""
    if (value := authorization(visit.request, "basic")) is None:
        return None
    # RFC 7617 leaves the encoding open: browsers send UTF-8, and Python's requests sends Latin-1.
    for encoding in ("utf-8", "latin-1"):
        with suppress(ValueError):
            pair = base64.b64decode(value + "=" * (-len(value) % 4), validate=True).decode(encoding)
            if table.find(pair):
                return pair
    raise Refusal(Reason.INVALID_CREDENTIALS, "The user name or the password is wrong.")


def _caller_in(visit: Visit, site: Site, table: CredentialTable, presented: str) -> Caller | None:
    caller = table.find(presented)
    # Where the credential chose the site, a row that names no tenant has led to the default one.
    if caller and visit.authenticator and table.digest(presented) in table.without_tenant:
        return replace(caller, tenant=site.tenant)
    return caller


def _tenant_in(table: CredentialTable, presented: str) -> str | None:
    if (caller := table.find(presented)) is None:
        return None
    return NAMES_NO_TENANT if table.digest(presented) in table.without_tenant else caller.tenant


def _identity(snapshot: Snapshot, site: Site, caller: Caller, *, sent_by_browser: bool) -> Identity:
    if caller.tenant != SYSTEM and caller.tenant not in snapshot.tenants:
        detail = "This credential's organisation does not exist."
        raise Refusal(Reason.INVALID_CREDENTIALS, detail, got=caller.tenant)
    return Identity(caller, caller.id_in(site.tenant), sent_by_browser, "authorization")
