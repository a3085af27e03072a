"""The stages that judge a request: host, state, path, identity, roles, origin, rules, owner and authorizer.

They spend no quota and start no instance, so `explain` runs this very code. Nothing here suspends when the
caller is cached, so the warm path and the cold one are the same code too.
"""

import math
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from extauthz.authenticators.contract import Admission, Identity
from extauthz.check.admission import admission_for
from extauthz.check.authorizer import OutsideAuthorizers
from extauthz.check.rule_reports import RuleWarnings
from extauthz.check.short_hosts import FindTenant, site_or_location
from extauthz.common.clock import Clock
from extauthz.common.limits import URL_BYTES
from extauthz.config.snapshot import Snapshot
from extauthz.keystone.contract import KeystoneToken
from extauthz.people.people import People
from extauthz.policy.access import Denials, GrantRules
from extauthz.policy.callers import Caller
from extauthz.policy.decision import Decision
from extauthz.policy.http import hosts
from extauthz.policy.http.messages import Request
from extauthz.policy.http.origins import check_origin, is_listed_preflight
from extauthz.policy.http.paths import Path, read_path
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.rules import Roles
from extauthz.policy.sites import Site
from extauthz.traffic.visit import ROUTES, Visit

Identify = Callable[[Visit, Site, float], Awaitable[Identity | None]]
FindRoles = Callable[[Snapshot, Site, Caller, KeystoneToken | None], Awaitable[tuple[Roles, float]]]

OWN_ROUTE = "ownRoute"  # the service answers the request itself, so no rule is asked
SHORT_HOST = "shortHost"  # a browser is sent on to its tenant's host, where the rules are asked
ACME_CHALLENGE = "gateway.http01"  # it goes to the certificate issuer's solver, and to no application
_CHALLENGE_PATH = re.compile(r"/\.well-known/acme-challenge/[A-Za-z0-9_-]{22,128}")
_NOTE_SECONDS = 60


class Stages:
    def __init__(
        self,
        identify: Identify,
        find_roles: FindRoles,
        clock: Clock,
        authorizers: OutsideAuthorizers | None = None,
        people: People | None = None,
        find_tenant: FindTenant | None = None,
    ) -> None:
        """With no `authorizers`, the rules alone decide. With no `people`, there are no grants or blocks."""
        self._people = people
        self._authorizers = authorizers
        self._identify = identify
        self._find_tenant = find_tenant
        self.find_roles = find_roles
        self._clock = clock
        self._warnings = RuleWarnings()
        self._serial = -1
        self._anonymous_denials: dict[str, Denials] = {}  # by host, under the snapshot of that serial

    async def decide(self, visit: Visit) -> tuple[Decision, Identity | None]:
        """Only a request that reaches the end of its stages is allowed."""
        request, trace, identity = visit.request, visit.trace, None
        try:
            site = visit.snapshot.sites.get(request.host) or await self._other_host(visit)
            if isinstance(site, Decision):
                return site, None
            visit.enter(site)
            target = request.target
            if target.startswith(ROUTES):
                visit.now = self._clock()
                # A member's login starts with no call to the store, so it starts while that is down too.
                if self._people and _names_a_home(target):
                    await self._people.standings.note_guests(visit)
                return Decision(OWN_ROUTE, trace=trace), None
            if visit.snapshot.settings.gateway.http01 and _is_challenge(request):
                return Decision(ACME_CHALLENGE, trace=trace), None
            if trace:
                trace.note_site(site, request)
            if len(target) > URL_BYTES:
                raise Refusal(Reason.BAD_REQUEST, "The URL is longer than the limit of 8 KiB.")
            visit.return_to = target
            site.check_state(request)

            path = read_path(target)
            preflight = is_listed_preflight(request, site)
            is_public = preflight or site.is_public(request, path)
            if trace:
                trace.note_path(site, path, is_public=is_public)
            if is_public:
                return self._without_caller(visit, site, path, preflight=preflight), None

            identity, admission = await self.admit(visit, site)
            if trace:
                trace.note_origin(site, request)
            if identity.sent_by_browser:
                check_origin(request, site)

            access = admission.access
            if trace:
                trace.note_rules(
                    site, visit.snapshot.platform, identity.caller, access.roles, request, path, visit.now
                )
            decision = Decision(access.decide(request, path), None, None, trace)
            if access.denials.dry_runs:
                decision.dry_runs = access.denials.would_refuse(request, path)

            if trace:
                trace.note_owner(site, path, access.slug)
            if site.module.routes_by_path and path.readings == ("/",):
                decision.location = f"{site.origin}/{access.slug}{target}"
            else:
                access.check_owner(path)
                if admission.needs_authorizer and self._authorizers:
                    await self._authorizers.confirm(visit, site, identity.caller, access.roles, path)
            if visit.now >= admission.note_at and self._people and not trace:
                admission.note_at = visit.now + _NOTE_SECONDS
                self._people.note_allowed(
                    visit, identity.caller, identity.subject_key, identity.session, decision.rule or ""
                )
            return decision, identity
        except Refusal as refusal:
            refusal.__traceback__ = None  # its frames would keep the snapshot alive
            if identity and self._people and refusal.reason.status == 403 and request.wants_page:
                await self._people.standings.note_guests(visit)  # the page offers their tenants' logins
            return Decision(refusal.rule, refusal, None, trace), identity

    async def _other_host(self, visit: Visit) -> Site | Decision:
        """For a host that is not exactly a site's. A decision ends the stages."""
        settings, request = visit.snapshot.settings, visit.request
        module = settings.short_hosts and settings.short_hosts.get(hosts.normalize(request.host) or "")
        if not module or not self._find_tenant:
            return _find_site(visit) or Decision(trace=visit.trace)
        if settings.gateway.http01 and _is_challenge(request):
            return Decision(ACME_CHALLENGE, trace=visit.trace)
        found = await site_or_location(visit, module, self._find_tenant, self._clock())
        return Decision(SHORT_HOST, None, found, visit.trace) if isinstance(found, str) else found

    async def admit(self, visit: Visit, site: Site) -> tuple[Identity, Admission]:
        """Who is calling, and all that follows from it before the request is looked at."""
        now = visit.now = self._clock()
        identity = await self._identify(visit, site, now)
        if identity is None:
            raise Refusal(Reason.LOGIN_REQUIRED, "Sign in to use this application.")
        visit.user, visit.caller = identity.user, identity.caller
        if visit.trace:
            visit.trace.note_caller(site, identity.caller)
        admission = identity.admission
        if (
            admission is None
            or now >= admission.valid_until
            or (self._people and not self._people.standings.hold(admission.rests_on))
        ):
            admission = identity.admission = await self._work_out(visit, site, identity)
        return identity, admission

    async def _work_out(self, visit: Visit, site: Site, identity: Identity) -> Admission:
        snapshot, caller, subject, people = (
            visit.snapshot,
            identity.caller,
            identity.subject_key,
            self._people,
        )
        # A refusal from here on must not leave the earlier one in force. Checks in flight still read it.
        if identity.admission:
            identity.admission.valid_until = -math.inf
        roles, until = await self.find_roles(snapshot, site, caller, identity.keystone_token)
        grants, copies = await people.standings.judge(visit, caller, subject) if people else ((), ())
        admission = admission_for(snapshot, site, identity, roles, until, visit.now, grants)
        admission.rests_on = copies
        self._warnings.look_at(visit, site, caller)
        if people and subject and identity.session:
            home = snapshot.tenants[caller.tenant]
            people.records.note_claims(snapshot, home, subject, caller, identity.session)
        return admission

    async def grants_on(self, visit: Visit, site: Site, identity: Identity) -> GrantRules:
        """For another module of the tenant that is being visited."""
        if not self._people:
            return ()
        elsewhere = replace(visit, module=site.module.id)
        return (await self._people.standings.judge(elsewhere, identity.caller, identity.subject_key))[0]

    def _without_caller(self, visit: Visit, site: Site, path: Path, *, preflight: bool) -> Decision:
        snapshot, request, now = visit.snapshot, visit.request, self._clock()
        if self._serial != snapshot.serial:
            self._serial, self._anonymous_denials = snapshot.serial, {}
        denials = self._anonymous_denials.get(site.host)
        if denials is None or now >= denials.valid_until:
            denials = self._anonymous_denials[site.host] = Denials(
                site, snapshot.platform, None, frozenset(), now
            )
        if visit.trace:
            visit.trace.note_rules(site, snapshot.platform, None, frozenset(), request, path, now)
        # A preflight never has an identity, so it cannot show that an `unless` covers what follows.
        if doubt := denials.check(request, path, spare_exemptions=preflight):
            raise doubt
        decision = Decision("preflight" if preflight else "publicPaths", trace=visit.trace)
        if denials.dry_runs:
            decision.dry_runs = denials.would_refuse(request, path, spare_exemptions=preflight)
        return decision


def _names_a_home(target: str) -> bool:
    """A ticket can end in a guest's tenant, and a login's `tenant` can name one. So can a guest's cookie."""
    return target.startswith((f"{ROUTES}finish", f"{ROUTES}userinfo")) or "tenant=" in target


def _is_challenge(request: Request) -> bool:
    return request.method == "GET" and bool(_CHALLENGE_PATH.fullmatch(request.target))


def _find_site(visit: Visit) -> Site | None:
    """None for the auth host and for `unmanagedHosts`, which are let through."""
    snapshot, written = visit.snapshot, visit.request.host
    host = hosts.normalize(written)
    if site := snapshot.sites.get(host or ""):
        return site
    passes = host is not None and (host == snapshot.auth_host or snapshot.is_unmanaged(host))
    if visit.trace:
        passed = "the auth host or one of unmanagedHosts, and is let through"
        visit.trace.note("host", f"{written} is {passed if passes else 'no application of a tenant'}")
    if passes:
        return None
    if host is None:
        raise Refusal(Reason.BAD_REQUEST, "The Host header is not one host name.", got=written)
    if snapshot.awaits_cluster:
        cause = "the cluster's Tenants have not been listed yet"
        raise Refusal(Reason.INTERNAL_ERROR, "The service is still starting.", cause=cause)
    visit.tenant, refusal = snapshot.missing_site(host)
    raise refusal
