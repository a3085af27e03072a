"""Which of a browser's accounts follows a plain link into another tenant's application."""

from collections.abc import Callable
from dataclasses import replace

from extauthz.authenticators.contract import Identity
from extauthz.check.stages import Identify, Stages
from extauthz.config.snapshot import Tenant
from extauthz.home.visitors import Visitors
from extauthz.policy.decision import Trace
from extauthz.policy.http.messages import Request
from extauthz.policy.sites import Site
from extauthz.traffic.visit import Visit


class Guests:
    def __init__(self, visitors: Visitors, stages_with: Callable[[Identify], Stages]) -> None:
        self._visitors = visitors
        self._stages_with = stages_with

    async def find(self, visit: Visit) -> Tenant | None:
        """The first account that the check would let open that very page.

        It is not enough that the tenant is admitted: its other members must still reach the host's login.
        """
        assert visit.site
        asked = Request(visit.request.id, "GET", visit.site.host, visit.return_to.partition("#")[0], {})
        async for tenant, identity in self._visitors.all(visit):
            trial = Visit(asked, visit.snapshot, trace=Trace())  # with a trace, no visit is recorded
            if tenant.id != visit.tenant and await self._gets_in(trial, identity):
                return tenant
        return None

    async def _gets_in(self, visit: Visit, identity: Identity) -> bool:
        async def identify(_: Visit, site: Site, now: float) -> Identity:
            return replace(identity, admission=None, weigh=None)

        decision, admitted = await self._stages_with(identify).decide(visit)
        return admitted is not None and decision.refusal is None
