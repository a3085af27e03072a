"""The cluster's Tenants. The controller reads none of their Secrets."""

from collections.abc import Callable

from extauthz.clients.kubernetes.api import TENANTS, Api, Object
from extauthz.clients.kubernetes.calls import Caller
from extauthz.clients.kubernetes.following import follow
from extauthz.clients.kubernetes.mirror import Mirror, Tenant
from extauthz.config.sources.resources import Resource
from extauthz.controller.plan import Revision


def revision_of(tenant: Tenant) -> Revision:
    return tenant.document["metadata"]["uid"], tenant.generation


class ClusterTenants:
    """`on_change` gets the names of the Tenants that were touched, or None after a new list."""

    def __init__(self, namespace: str, on_change: Callable[[set[str] | None], None]) -> None:
        self.namespace = namespace
        self.mirror = Mirror(namespace, with_secrets=False)
        self.is_current = False  # the last list succeeded, and the watch has not failed since
        self._on_change = on_change

    def revisions(self) -> dict[str, Revision]:
        return {name: revision_of(tenant) for name, tenant in self.mirror.tenants.items()}

    def version_of(self, name: str) -> tuple[Resource, Revision] | None:
        tenant = self.mirror.tenants.get(name)
        return (self.mirror.resources[name], revision_of(tenant)) if tenant else None

    async def revision_now(self, caller: Caller, name: str) -> Revision | None:
        """Asks the API server itself, which the watch may lag behind."""
        item = await caller.get(f"{TENANTS.path(self.namespace)}/{name}")
        if not item or "deletionTimestamp" in item["metadata"]:
            return None
        return item["metadata"]["uid"], item["metadata"]["generation"]

    async def run(self, kubeconfig: str | None) -> None:
        async def list_all(api: Api) -> str:
            version, _ = await self.mirror.list_tenants(api)
            self.is_current = True
            self._on_change(None)
            return version

        async def take_event(api: Api, event: str, item: Object) -> None:
            self._on_change(await self.mirror.tenant_event(api, event, item))

        def is_expected(error: Exception) -> bool:
            self.is_current = False
            return False

        await follow(TENANTS, self.namespace, kubeconfig, list_all, take_event, is_expected)
