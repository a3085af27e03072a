"""Acts on a decision: charges the tenant's quota, asks for the user's instance, and writes the reply."""

from extauthz.authenticators.cookie import SessionCookies
from extauthz.check.admission import anonymous_forwarding
from extauthz.check.instances import Instances
from extauthz.check.own_routes import OwnRoutes
from extauthz.check.rule_reports import report_dry_runs
from extauthz.check.stages import ACME_CHALLENGE, OWN_ROUTE, Stages
from extauthz.login.app_host import begin_login
from extauthz.policy.decision import ALLOWED, Decision
from extauthz.policy.http import hosts
from extauthz.policy.http.headers import Scrubber, scrubber
from extauthz.policy.http.messages import Allow, Forwarding, Outcome, Respond, redirect
from extauthz.policy.http.personal_tokens import in_authorization
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site
from extauthz.telemetry.floods import REFUSAL_LINES
from extauthz.traffic.quotas import Quotas, Traffic
from extauthz.traffic.refusals import as_refusal, log_visit, metadata, refuse
from extauthz.traffic.visit import Visit

ANSWERED = "answered"  # by the service itself, and not with a refusal

_UNTOUCHED = Forwarding(metadata={"reason": ALLOWED})
# A tenant's routes match these, and a host that has become unmanaged may still have such a route.
_ROUTING_HEADERS = Scrubber(("x-tenant-id", "x-module-id"), ())


class Checker:
    def __init__(
        self, stages: Stages, cookies: SessionCookies, routes: OwnRoutes, instances: Instances, quotas: Quotas
    ) -> None:
        self._stages = stages
        self._cookies = cookies
        self._routes = routes
        self._instances = instances
        self._quotas = quotas

    async def check(self, visit: Visit) -> tuple[Outcome, str]:
        """The outcome and its reason. Any exception refuses."""
        try:
            decision, identity = await self._stages.decide(visit)
            if decision.refusal:
                return self._refuse(visit, decision.refusal)
            if decision.location:
                response = redirect(decision.location)
            elif (site := visit.site) is None:
                return _outside_tenants(visit), ALLOWED
            elif identity:
                tenant, admission = visit.snapshot.tenants[site.tenant], identity.admission
                assert admission
                if over_quota := self._quotas.try_to_spend(tenant, Traffic.SIGNED_IN):
                    return refuse(visit, over_quota), over_quota.reason
                if admission.needs_instance:
                    await self._instances.ensure(tenant, site, identity, admission.access.slug)
                return _allow(visit, site, admission.forwarding, decision), ALLOWED
            elif decision.rule == OWN_ROUTE:
                response = await self._routes.handle(visit, site)
            elif decision.rule == ACME_CHALLENGE:
                # This names no tenant and no module, so no application's route matches it.
                return _allow(visit, site, _UNTOUCHED, decision), ALLOWED
            else:
                if over_quota := self._charge_anonymous(visit, site):
                    return refuse(visit, over_quota), over_quota.reason
                forwarding = anonymous_forwarding(site.tenant, site.module.id, site.module.scrubber.owned)
                return _allow(visit, site, forwarding, decision), ALLOWED
        except Exception as error:
            return self._refuse(visit, _caught(error))
        response.metadata = metadata(visit, ANSWERED)
        return response, ANSWERED

    def _charge_anonymous(self, visit: Visit, site: Site) -> Refusal | None:
        tenant = visit.snapshot.tenants[site.tenant]
        over_quota = self._quotas.try_to_spend(tenant, Traffic.ANONYMOUS)
        # Signed-in users need the public scripts and styles during a flood too.
        if over_quota and self._cookies.is_known(visit, site):
            return self._quotas.try_to_spend(tenant, Traffic.SIGNED_IN)
        return over_quota

    def _refuse(self, visit: Visit, refusal: Refusal) -> tuple[Respond, str]:
        site = visit.site
        if refusal.reason is Reason.UNKNOWN_HOST and (response := _to_home_page(visit)):
            return response, ANSWERED
        try:
            starts_login = refusal.reason is Reason.LOGIN_REQUIRED and visit.request.is_navigation
            if site and refusal.reason.status < 429:
                anonymous = Traffic.LOGIN_REDIRECTS if starts_login else Traffic.ANONYMOUS
                traffic = Traffic.REFUSED if visit.user else anonymous
                if over_quota := self._quotas.try_to_spend(visit.snapshot.tenants[site.tenant], traffic):
                    return refuse(visit, over_quota), over_quota.reason
            if site and starts_login:
                through = {"tenant": visit.home} if visit.home else {}
                response = begin_login(visit, site, {"rd": visit.request.target} | through)
                if REFUSAL_LINES.admit(visit.tenant, refusal.reason):
                    log_visit("refusal", visit, refusal.reason)
                response.metadata = metadata(visit, refusal.reason)
                return response, refusal.reason
        except Exception as error:
            refusal = _caught(error)
        return refuse(visit, refusal), refusal.reason


def _to_home_page(visit: Visit) -> Respond | None:
    tenant = visit.snapshot.tenant_at(hosts.normalize(visit.request.host) or "")
    if not tenant or visit.request.method not in ("GET", "HEAD"):
        return None
    visit.tenant = tenant.id
    response = redirect(visit.home_url(tenant.id))
    response.metadata = metadata(visit, ANSWERED)
    return response


def _caught(error: Exception) -> Refusal:
    refusal = as_refusal(error)
    error.__traceback__ = None  # its frames can hold the error: a cycle, which would keep the snapshot alive
    return refusal


def _outside_tenants(visit: Visit) -> Allow:
    if hosts.normalize(visit.request.host) != visit.snapshot.auth_host:
        return Allow(_UNTOUCHED, None, _ROUTING_HEADERS.find(visit.request.headers))
    forbidden = scrubber((), visit.snapshot.settings.remove_headers)
    return Allow(_UNTOUCHED, None, (*forbidden.owned, *forbidden.find(visit.request.headers)))


def _allow(visit: Visit, site: Site, forwarding: Forwarding, decision: Decision) -> Allow:
    forbidden = site.module.scrubber.find(visit.request.headers)
    # A personal token reaches no application, whatever admitted the request and whether or not it is valid.
    if (sent := visit.request.headers.get("authorization")) and in_authorization(sent):
        forbidden += ("authorization",)
    if forbidden:
        overwritten = dict(forwarding.set_headers)  # Envoy removes after it sets
        forbidden = tuple(name for name in forbidden if name not in overwritten)
    visit.own_cookies()
    if decision.dry_runs:
        report_dry_runs(visit, decision.dry_runs)
    if visit.snapshot.settings.log.allows:
        log_visit("allow", visit, ALLOWED, rule=decision.rule)
    return Allow(forwarding, visit.other_cookies, forbidden)
