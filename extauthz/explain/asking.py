"""Puts a question to the stages that serve. The caller is only described, and nothing is changed."""

import math
import time
from dataclasses import dataclass

from extauthz.authenticators.chain import KINDS
from extauthz.authenticators.contract import Description, Identity
from extauthz.authenticators.stored_sessions import with_history
from extauthz.check.admission import anonymous_forwarding
from extauthz.check.authorizer import OutsideAuthorizers
from extauthz.check.stages import OWN_ROUTE, Stages
from extauthz.config.problems import did_you_mean
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.explain.cases import Question, split_url
from extauthz.keystone.contract import KeystoneToken
from extauthz.keystone.lookups import keystone_user, shares_keystone
from extauthz.people.people import People
from extauthz.policy.callers import SYSTEM, Caller, presented_as, required_claim
from extauthz.policy.claims import Claims
from extauthz.policy.decision import ALLOWED, Decision, Trace, listed
from extauthz.policy.http.messages import Request
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.rules import Roles
from extauthz.policy.sites import Site
from extauthz.policy.truth import Unknown
from extauthz.sessions.evidence import Evidence
from extauthz.traffic.visit import ROUTES, Visit


class Unanswerable(ValueError):
    """The question does not fit the configuration."""


@dataclass(frozen=True)
class Live:
    """What only a running installation knows."""

    people: People
    omitted_claims: Claims
    subject_at_login: str | None


@dataclass(frozen=True)
class Answer:
    question: Question
    visit: Visit
    decision: Decision
    trace: Trace
    caller: Caller | None
    headers: dict[str, str]

    @property
    def outcome(self) -> str:
        return {ALLOWED: "allow", Reason.LOGIN_REQUIRED: "login"}.get(self.decision.reason, "deny")


async def ask(
    snapshot: Snapshot,
    question: Question,
    live: Live | None = None,
    authorizers: OutsideAuthorizers | None = None,
) -> Answer:
    scheme, host, target = split_url(question.url)
    home, settings = (question.from_tenant or "").lower(), snapshot.settings
    file = {"token": settings.token_file, "basic": settings.basic_auth_file}.get(question.kind)
    if home and home not in snapshot.tenants and not (home == SYSTEM and file):
        hint = did_you_mean(home, (each.name for each in snapshot.tenants.values()))
        raise Unanswerable(f"there is no tenant {question.from_tenant}{hint}")
    headers = {"upgrade": "websocket"} if scheme.startswith("ws") else {}
    headers |= {"origin": question.origin} if question.origin else {}
    trace = Trace()
    visit = Visit(Request("explain", question.method, host, target, headers), snapshot, trace=trace)
    asker = _Asker(question, live, trace)
    now = question.at.timestamp() if question.at else time.time()
    people = live.people if live else None
    stages = Stages(asker.identify, asker.roles, lambda: now, authorizers, people, asker.find_tenant)
    decision, identity = await stages.decide(visit)
    for refusal in decision.dry_runs:
        trace.note("dry run", f"{refusal.rule} would refuse this with {refusal.reason}")
    if decision.rule == OWN_ROUTE and not (identity or decision.refusal):
        raise Unanswerable(f"the service answers {ROUTES} itself; ask about a path of the application")
    told = {} if decision.refusal or decision.location else _told(visit, question, identity, trace)
    return Answer(question, visit, decision, trace, asker.caller, told)


def _told(visit: Visit, question: Question, identity: Identity | None, trace: Trace) -> dict[str, str]:
    """The headers that the application would get."""
    if (site := visit.site) is None:
        return {}
    admission = identity and identity.admission
    forwarding = admission.forwarding if admission else anonymous_forwarding(site.tenant, site.module.id, ())
    for name, value in forwarding.set_headers:
        trace.note("headers", f"{name}: {value}")
    spec = visit.snapshot.tenants[site.tenant].module_spec(site)
    is_members_session = identity and identity.caller.tenant == site.tenant and not question.kind
    if is_members_session and spec.forward_token != "none":
        header = spec.forward_token_header or "Authorization"
        trace.note("headers", f"and the session's {spec.forward_token} in {header}")
    return dict(forwarding.set_headers)


def _check_subject(claims: Claims, name: str) -> None:
    """Every ID token has `sub`, so a question may leave it out. Another subject claim can be missing."""
    if name != "sub" or name in claims:
        required_claim(claims, name)


@dataclass
class _Asker:
    """Gives the stages the caller and the roles that the question states."""

    question: Question
    live: Live | None
    trace: Trace
    caller: Caller | None = None

    async def find_tenant(self, visit: Visit, now: float, *, default: str) -> Tenant | None:
        if self.question.claims is None and not self.question.machine:
            return None
        if not self.question.kind:
            raise Unanswerable("a short host takes no session; ask about the tenant's host, or a machine")
        name = (self.question.from_tenant or "").lower()
        tenants = visit.snapshot.tenants
        if tenant := tenants.get(name) or (name == SYSTEM and tenants.get(default)):
            return tenant
        raise Unanswerable("on a short host the credential names the tenant; give it with --from-tenant")

    async def identify(self, visit: Visit, site: Site, now: float) -> Identity | None:
        question, snapshot = self.question, visit.snapshot
        if question.claims is None and not question.machine:
            self.trace.note("identity", "no caller")
            return None
        home, name = (question.from_tenant or site.tenant).lower(), (question.machine or "").partition("/")[2]
        who = Description(home, name, question.groups, question.claims or {})
        try:
            if not question.kind and not snapshot.tenants[home].spec.oidc:
                visit.home_tenant(home)  # refuses as it does when somebody tries to sign in there
            described = (each.described(snapshot, site, who) for each in KINDS if each.kind == question.kind)
            if not (identity := next(filter(None, described), None)):
                detail = f"This site checks no {question.kind} credential of {home}."
                raise Refusal(Reason.INVALID_CREDENTIALS, detail)
            identity.caller = presented_as(identity.caller, question.kind)
            if not question.kind:
                _check_subject(who.claims, snapshot.tenants[home].spec.claims.subject)
            if self.live:
                tenant = snapshot.tenants[home]
                evidence = Evidence.of(tenant, who.claims, self.live.subject_at_login)
                subject = await self.live.people.sessions.subjects.check(
                    tenant, evidence, identity.caller.name
                )
                identity.caller = with_history(identity.caller, tenant, subject, self.live.omitted_claims)
                identity.subject_key = subject.key
        except Refusal:
            saw = f"no caller comes of the claims {listed(who.claims)}" if who.claims else "no caller"
            self.trace.note("identity", saw)
            raise
        self.caller = identity.caller
        return identity

    async def roles(
        self, snapshot: Snapshot, site: Site, caller: Caller, token: KeystoneToken | None
    ) -> tuple[Roles, float]:
        roles, source = await self._roles(snapshot, site, caller, token)
        known = f"unknown: {roles.refusal}" if isinstance(roles, Unknown) else listed(roles)
        self.trace.note("roles", f"{known} ({source})")
        return roles, math.inf

    async def _roles(
        self, snapshot: Snapshot, site: Site, caller: Caller, token: KeystoneToken | None
    ) -> tuple[Roles, str]:
        user, why_not = None, "no Keystone knows both this caller and this site"
        if shares_keystone(snapshot, site, caller):
            user = token.user if token else keystone_user(snapshot.tenants[caller.tenant], caller)
            why_not = "Keystone is not asked about this kind of caller"
        if (given := self.question.roles) is not None:
            return frozenset(given), f"as given, although {why_not}" if user is None else "as given"
        if isinstance(user, Unknown):
            return user, "keystone.userClaim"
        if user and self.live:
            roles, _ = await self.live.people.keystone.roles(snapshot, site, caller, token)
            return roles, f"Keystone's, for {user}"
        return frozenset(), "Keystone is not asked offline; give them with --roles" if user else why_not
