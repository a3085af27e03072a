"""Deletes what is ours and no longer wanted: routes first, and guards only once those have gone."""

from extauthz.clients.kubernetes.calls import Caller
from extauthz.clients.kubernetes.errors import KubernetesError
from extauthz.controller.applying import Applier, Failure, all_of
from extauthz.controller.kinds import Key, Part
from extauthz.controller.plan import Plan
from extauthz.controller.watching.inventory import Inventory, Live
from extauthz.controller.watching.publishing import Published
from extauthz.controller.watching.tenants import ClusterTenants

_LETS_TRAFFIC_IN = (Part.ROUTE, Part.GATEWAY)


class Pruner:
    """Its methods raise `Failure`. A tenant of None stands for what all tenants share."""

    def __init__(
        self,
        caller: Caller,
        applier: Applier,
        inventory: Inventory,
        tenants: ClusterTenants,
        published: Published,
    ) -> None:
        self._caller = caller
        self._applier = applier
        self._inventory = inventory
        self._tenants = tenants
        self._published = published

    async def prune(self, plan: Plan, tenant: str | None, wanted: set[Key], *, guards_too: bool) -> None:
        """Without `guards_too`, the new routes are not in place, so the old ones and their guards stay."""
        if tenant and plan.is_held(tenant):
            return
        is_gone = tenant not in plan.wishes
        stale = {
            key: live
            for key, live in self._inventory.of_tenant(tenant).items()
            # An object can pass from one tenant to another, or to all, before its label says so.
            if key not in wanted
            and plan.owners.get(key, tenant) == tenant
            and key.kind not in self._published.failures
            and (guards_too or key.kind.part is Part.CONTENT)
            and self._is_ours(plan, key, live, is_gone)
        }
        if not stale:
            return
        await self._require_certainty(plan, tenant)
        await self.withdraw({key: live for key, live in stale.items() if key.kind.part in _LETS_TRAFFIC_IN})
        rest = (key for key in stale if key.kind.part not in (*_LETS_TRAFFIC_IN, Part.NAMESPACE))
        await all_of(self._applier.delete(key, stale[key]) for key in rest)
        await all_of(
            self._applier.delete(key, stale[key]) for key in stale if key.kind.part is Part.NAMESPACE
        )

    async def withdraw_routes(self, tenant: str) -> None:
        """For a tenant whose namespace is being deleted, and its guards with it."""
        found = self._inventory.of_tenant(tenant).items()
        await self.withdraw(
            {k: e for k, e in found if k.kind.part in _LETS_TRAFFIC_IN and self._applier.is_mine(e)}
        )

    async def withdraw(self, routes: dict[Key, Live]) -> None:
        gone = await all_of(self._applier.delete(key, live) for key, live in routes.items())
        for key, has_gone in zip(routes, gone, strict=True):
            if not has_gone:
                raise Failure("PruneFailed", f"a finalizer holds {key}, so its guards stay")

    def _is_ours(self, plan: Plan, key: Key, live: Live, tenant_is_gone: bool) -> bool:
        if key.kind.part is Part.NAMESPACE:
            return tenant_is_gone and live.goes_with_tenant and self._applier.is_mine(live)
        # Other installations may rely on an object of the whole cluster.
        if live.kept or not key.namespace or self._applier.other_controller(live):
            return False
        return self._applier.is_mine(live) or _was_rendered(plan, key, live)

    async def _require_certainty(self, plan: Plan, tenant: str | None) -> None:
        for cause in self._inventory.failures.values():
            raise Failure("PruneFailed", f"nothing is pruned while a list fails: {cause}")
        try:
            if tenant and await self._tenants.revision_now(self._caller, tenant) != plan.revisions.get(
                tenant
            ):
                raise Outdated
        except KubernetesError as error:
            raise Failure("PruneFailed", f"nothing is pruned until the Tenant can be read: {error}") from None


class Outdated(Exception):
    """The Tenant has changed since the plan was made."""


def _was_rendered(plan: Plan, key: Key, live: Live) -> bool:
    """Whether `render` printed it for this installation, before there was a controller.

    What was rendered for a tenant that the controller has never known is left to whoever applied it.
    """
    gateway = plan.layout.gateway
    name = gateway.service.name
    if live.tenant is None:
        return key.namespace == gateway.namespace and key.name in (name, f"{name}-mesh-config")
    wish = plan.wishes.get(live.tenant)
    if wish and key.namespace == gateway.namespace:
        return f"{key.name}.".startswith(f"{name}.{live.tenant}.")
    return bool(wish and key.namespace == wish.tenant.namespace and key.name.startswith("extauthz."))
