"""Token reviews. The token goes through the whole check, as a GET of / on a module of its own tenant."""

import uuid
from typing import Any
from urllib.parse import unquote

from extauthz.authenticators.tenant_finder import TenantFinder
from extauthz.check.checker import Checker
from extauthz.common.clock import Clock
from extauthz.config.snapshot import Snapshot
from extauthz.policy.callers import SYSTEM
from extauthz.policy.http.messages import Allow, Request
from extauthz.policy.reasons import Reason, Refusal
from extauthz.reviews.admins import administered
from extauthz.reviews.users import user_info
from extauthz.telemetry.metrics import check_counter
from extauthz.traffic.refusals import as_refusal, refuse
from extauthz.traffic.visit import Visit


class TokenReviews:
    def __init__(self, finder: TenantFinder, checker: Checker, clock: Clock) -> None:
        self._finder = finder
        self._checker = checker
        self._clock = clock

    async def review(self, snapshot: Snapshot, module: str, token: str) -> dict[str, Any]:
        """The review's `status`."""
        request = Request(str(uuid.uuid4()), "GET", "", "/", {"authorization": f"Bearer {token}"})
        visit, user = Visit(request, snapshot), None
        try:
            user, reason = await self._user(visit, module)
        except Exception as error:
            refusal = as_refusal(error)
            refuse(visit, refusal)
            reason = refusal.reason
        check_counter(visit.tenant, visit.module, reason).inc()
        return {"authenticated": True, "user": user} if user else {"authenticated": False, "error": reason}

    async def _user(self, visit: Visit, module: str) -> tuple[dict[str, Any] | None, str]:
        snapshot = visit.snapshot
        tenant = await self._finder.find(visit, self._clock(), default=SYSTEM)
        if tenant is None:
            raise Refusal(Reason.INVALID_CREDENTIALS, "The token is empty.")
        visit.tenant, visit.request.host = tenant.id, snapshot.site_of(tenant, module).host
        outcome, reason = await self._checker.check(visit)
        if not isinstance(outcome, Allow):
            return None, reason
        if (caller := visit.caller) is None:
            raise Refusal(Reason.INTERNAL_ERROR, cause=f"/ is one of the publicPaths of {module}; remove it")
        if caller.tenant != tenant.id:
            raise Refusal(Reason.WRONG_TENANT, expected=tenant.id, got=caller.tenant)
        # The API server learns of the same roles as an application would.
        told = dict(outcome.forwarding.set_headers).get("x-user-roles", "")
        roles = frozenset(unquote(each) for each in told.split(",") if each)
        return user_info(caller, roles, administered(snapshot, caller, roles, visit.now)), reason
