"""The routes under /.extauthz/, answered inside the check on every application host."""

import json

from extauthz.check.stages import Stages
from extauthz.check.usable_modules import UsableModules
from extauthz.common.limits import URL_BYTES
from extauthz.login.app_host import begin_login, finish_login
from extauthz.login.logout import Logout
from extauthz.policy.http.headers import user_id
from extauthz.policy.http.messages import Respond
from extauthz.policy.reasons import Reason, Refusal
from extauthz.policy.sites import Site
from extauthz.sessions.repository import Sessions
from extauthz.traffic.quotas import Quotas, Traffic
from extauthz.traffic.visit import ROUTES, Visit, parameters, refuse_speculation, require_method

_JSON = (
    ("content-type", "application/json"),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
)


class OwnRoutes:
    def __init__(self, sessions: Sessions, stages: Stages, logout: Logout, quotas: Quotas) -> None:
        self._sessions = sessions
        self._stages = stages
        self._modules = UsableModules(stages)
        self._logout = logout
        self._quotas = quotas

    async def handle(self, visit: Visit, site: Site) -> Respond:
        request = visit.request
        if len(request.target) > 5 * URL_BYTES:  # room for a whole URL and its fragment, percent-encoded
            raise Refusal(Reason.BAD_REQUEST, "The URL is longer than the limit of 8 KiB.")
        route, _, query = request.target.removeprefix(ROUTES).partition("?")
        if route in ("login", "finish", "logout"):
            refuse_speculation(request)
        if route == "logout":
            require_method(request, "GET", "POST")
            return await self._logout.by_user(visit, site)
        require_method(request, "GET", "HEAD")
        site.check_state(request)
        if route == "login":
            self._quotas.spend(visit.snapshot.tenants[site.tenant], Traffic.LOGIN_REDIRECTS)
            return begin_login(visit, site, parameters(query))
        if route == "finish":
            return await finish_login(self._sessions, visit, site, parameters(query))
        if route == "userinfo":
            return await self._user_info(visit, site)
        raise Refusal(Reason.BAD_REQUEST, f"There is no such route under {ROUTES}.")

    async def _user_info(self, visit: Visit, site: Site) -> Respond:
        tenant = visit.snapshot.tenants[site.tenant]
        identity, _ = await self._stages.admit(visit, site)
        caller = identity.caller
        if caller.tenant != site.tenant and not visit.admits(caller.tenant):
            raise Refusal(
                Reason.WRONG_TENANT, "Your account belongs to another organisation.", got=caller.tenant
            )
        self._quotas.spend(tenant, Traffic.SIGNED_IN)
        info = {
            "user": user_id(caller, site.tenant),
            "tenant": caller.tenant,
            "permissions": sorted(caller.permissions),
            "modules": await self._modules.of(visit, identity),
        }
        return Respond(200, _JSON, json.dumps(info))
