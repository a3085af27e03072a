"""From a stored session to an identity: reading it, refreshing it when that is due, and caching both."""

import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter

from extauthz.authenticators.contract import Backends, Identity
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.policy.callers import Caller, caller_from_claims, fold
from extauthz.policy.claims import Claims
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site
from extauthz.policy.truth import Unknown
from extauthz.sessions.activity import Use
from extauthz.sessions.cache import REREAD_SECONDS, CachedSession, CookieKey
from extauthz.sessions.evidence import Evidence
from extauthz.sessions.record import Session, fingerprint, limits_of
from extauthz.sessions.refresh import BRIEF_SECONDS, is_outage
from extauthz.sessions.renewal_times import renewal_times
from extauthz.sessions.subjects import Subject
from extauthz.traffic.visit import Visit

Find = Callable[[], Awaitable[tuple[Session, Use] | None]]

_RETRY_SECONDS = 2  # between attempts at a refresh, while a session is served without one
_BYTES_PER_NAME = 400


class StoredSessions:
    """A `site` of None stands for the auth host, which forwards no token."""

    def __init__(self, backends: Backends) -> None:
        self._sessions = backends.sessions
        self._cache = backends.sessions.cache
        self._refresher = backends.refresher

    async def read(
        self, visit: Visit, site: Site | None, tenant: Tenant, key: CookieKey, find: Find
    ) -> CachedSession | None:
        snapshot, sessions, home = visit.snapshot, self._sessions, tenant.id
        endings = self._cache.endings
        found = await find()
        limits = limits_of(tenant, found[0]) if found else tenant.spec.session
        forwarded = _forwarded(snapshot, site, home)
        renew_at = renewal_times(found[0], limits, forwarded).start if found else 0
        if found and sessions.clock() >= renew_at:
            visit.user, visit.home, visit.caller = found[0].user, home, Caller(home, found[0].user)
            sessions.activity.note(found[1], sessions.clock())  # a provider's outage is not idleness
            retry_at = await self._renew(snapshot, tenant, found[0], forwarded)
            # Read again: it may have been revoked while the provider was answering.
            endings, visit.user, visit.home = self._cache.endings, None, None
            if found := await find():
                renew_at = max(renewal_times(found[0], limits, forwarded).start, retry_at)
        if not found:
            self._cache.discard(key)
            return None
        session, use = found
        reread_at = min(use.ends_at, renew_at, sessions.clock() + REREAD_SECONDS)
        # This copy is the cache's own. A refresh or a login reads the record again, so what only they need
        # is dropped, and all sessions share one copy of each claim's name.
        session.refresh_token, session.secret, session.browsers, session.restated = None, "", [], []
        # Only an application that is sent a token needs it, and `is_current` notices when that changes.
        session.id_token = session.id_token if forwarded == "idToken" else ""
        session.access_token = session.access_token if forwarded == "accessToken" else None
        session.claims = dict(zip(map(sys.intern, session.claims), session.claims.values(), strict=True))
        entry = CachedSession(session, home, snapshot.secrets.keys, limits, forwarded, use, reread_at)
        self._cache.put(key, entry, endings)
        return entry

    async def derive(
        self, visit: Visit, site: Site | None, key: CookieKey, entry: CachedSession, *, sent_by_browser: bool
    ) -> Identity:
        """Works the identity out under the visit's snapshot, and keeps it in the entry."""
        session, tenant = entry.session, visit.snapshot.tenants[entry.home]
        try:
            caller = caller_from_claims(session.claims, tenant.spec.claims, tenant.id, tenant.claim_value)
            subject = await self._subject(tenant, key, entry, caller.name, _reads_names(visit.snapshot, site))
            caller = with_history(caller, tenant, subject, session.omitted)
        except Refusal:
            visit.user, visit.caller = session.user, Caller(tenant.id, session.user)
            raise
        user = caller.id_in(site.tenant if site else tenant.id)
        identity = Identity(caller, user, sent_by_browser, session=session, subject_key=subject.key)
        identity.weigh = partial(self._weigh, key, len(caller.other_names))
        if subject.unknown_names is None:  # otherwise the next check asks the store again
            entry.identity, entry.snapshot_serial = identity, visit.snapshot.serial
        return identity

    def _weigh(self, key: CookieKey, names: int, admission_bytes: int) -> None:
        self._cache.weigh(key, admission_bytes + names * _BYTES_PER_NAME)

    async def _renew(self, snapshot: Snapshot, tenant: Tenant, session: Session, forwarded: str) -> float:
        """If the refresh fails and the session may be served without it, returns when to try again."""
        times, clock = renewal_times(session, tenant.spec.session, forwarded), self._sessions.clock
        try:
            briefly = clock() + BRIEF_SECONDS < times.grace_ends
            await self._refresher.refresh(snapshot, tenant, session, briefly=briefly)
        except Refusal as refusal:
            until = times.grace_ends if is_outage(refusal) else times.due
            if refusal.reason is not Reason.PROVIDER_UNAVAILABLE or clock() >= until:
                raise
            return min(until, clock() + _RETRY_SECONDS)
        return 0

    async def _subject(
        self, tenant: Tenant, cookie: CookieKey, entry: CachedSession, name: str, with_names: bool
    ) -> Subject:
        session, subjects = entry.session, self._sessions.subjects
        evidence = Evidence.of(tenant, session.claims, session.subject)
        if entry.subject and entry.subject[:2] == (evidence, name):
            return entry.subject[2]
        is_same_name = name == session.user or fold(name) == fold(session.user)
        key = evidence.key_in(session.subject_note) if is_same_name else None
        if key and not with_names:
            return Subject(key)
        self._cache.follow_subject(cookie)
        # The login has claimed its own name. Claiming it again could undo a release that is under way.
        look_up = subjects.find if is_same_name else subjects.claim
        try:
            subject = await look_up(tenant, evidence, name)
        except Refusal as refusal:
            if not key:
                raise
            return Subject(key, unknown_names=Unknown(refusal.again()))
        entry.subject = evidence, name, subject
        return subject


def _reads_names(snapshot: Snapshot, site: Site | None) -> bool:
    """Whether a deny could match the subject's other names. The auth host shows other tenants too."""
    return site is None or any(map(attrgetter("users"), snapshot.platform.deny + site.rules.deny))


def with_history(caller: Caller, tenant: Tenant, subject: Subject, omitted: Claims) -> Caller:
    """Adds what only a deny reads: the subject's other names, and the claims that a refresh left out."""
    if subject.names and (other_names := subject.names_besides(caller)):
        caller = replace(caller, other_names=other_names)
    if subject.unknown_names is not None:
        caller = replace(caller, unknown_names=subject.unknown_names)
    if not omitted:
        return caller
    claims = {**omitted, **caller.claims}
    fuller = caller_from_claims(claims, tenant.spec.claims, tenant.id, tenant.claim_value)
    fuller = replace(fuller, other_names=caller.other_names, unknown_names=caller.unknown_names)
    return replace(caller, for_denies=fuller)


def _forwarded(snapshot: Snapshot, site: Site | None, home: str) -> str:
    """The kind of token that this site's application gets. A guest's is never forwarded."""
    if site is None or home != site.tenant:
        return "none"
    return snapshot.tenants[home].module_spec(site).forward_token


def is_current(entry: CachedSession, visit: Visit, site: Site | None, now: float) -> bool:
    if now >= entry.reread_at or now >= entry.use.seen + entry.use.idle_timeout:
        return False
    if entry.snapshot_serial == visit.snapshot.serial:
        return True
    tenant = visit.snapshot.tenants.get(entry.home)
    return (
        tenant is not None
        and visit.snapshot.secrets.keys == entry.keys
        and limits_of(tenant, entry.session) == entry.limits
        and not (entry.session.personal and tenant.spec.personal_tokens is None)
        and fingerprint(tenant) == entry.session.fingerprint
        and _forwarded(visit.snapshot, site, entry.home) == entry.forward_token
    )
