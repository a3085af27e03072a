"""The ConfigMaps and Secrets of `gateway.publishFrom`, of which each tenant's namespace gets a copy."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace

from extauthz.clients.kubernetes.api import HELM_RELEASE, Api, Object
from extauthz.clients.kubernetes.errors import cause_of
from extauthz.clients.kubernetes.following import follow
from extauthz.config.snapshot import Tenant
from extauthz.controller.kinds import CONFIG_MAP, SECRET, Managed
from extauthz.deploy.manifests import manifest
from extauthz.telemetry.logs import log

PUBLISH_LABEL = "extauthz.dev/publish"
PUBLISHED_FROM = "extauthz.dev/published-from"
# A copy of either would hand a tenant the platform's own credentials, which nobody means to do.
_NEVER_PUBLISHED = ("kubernetes.io/service-account-token", HELM_RELEASE)
_NOT_LISTED = "they are not listed yet"


class Published:
    def __init__(self, namespace: str | None, on_change: Callable[[], None]) -> None:
        self._namespace = namespace
        self._on_change = on_change
        self._bodies: dict[Managed, dict[str, Object]] = {CONFIG_MAP: {}, SECRET: {}}
        # The kinds whose list is not current, and why. Their copies are not pruned.
        self.failures = dict.fromkeys(self._bodies if namespace else (), _NOT_LISTED)
        self.started = asyncio.Event()  # each kind's first list has ended, well or badly
        self._note_start()

    def copies(self, tenant: Tenant) -> list[Object]:
        copies = []
        for kind, bodies in self._bodies.items():
            for name, body in bodies.items():
                copy = manifest("v1", kind.name, name, tenant.namespace, tenant=tenant.id, **body)
                copy["metadata"]["annotations"] = {PUBLISHED_FROM: f"{self._namespace}/{name}"}
                copies.append(copy)
        return copies

    async def run(self, kubeconfig: str | None) -> None:
        if self._namespace:
            await asyncio.gather(*(self._follow(kind, kubeconfig) for kind in self._bodies))

    async def _follow(self, kind: Managed, kubeconfig: str | None) -> None:
        marked = replace(kind.all, selector={"labelSelector": f"{PUBLISH_LABEL}=true"})

        async def list_all(api: Api) -> str:
            items: list[Object] = []
            version = await api.scan(marked, items.append)
            had_failed = self.failures.pop(kind, None)
            self._update(kind, {}, items, announce=bool(had_failed))
            self._note_start()
            return version

        async def take_event(api: Api, event: str, item: Object) -> None:
            others = {
                name: each for name, each in self._bodies[kind].items() if name != item["metadata"]["name"]
            }
            self._update(kind, others, [] if event == "DELETED" else [item])

        def is_expected(error: Exception) -> bool:
            self.failures[kind] = cause_of(error)
            self._note_start()
            return False

        await follow(marked, self._namespace, kubeconfig, list_all, take_event, is_expected)

    def _note_start(self) -> None:
        if _NOT_LISTED not in self.failures.values():
            self.started.set()

    def _update(
        self, kind: Managed, bodies: dict[str, Object], items: list[Object], *, announce: bool = False
    ) -> None:
        for item in items:
            name = item["metadata"]["name"]
            if item.get("type") in _NEVER_PUBLISHED:
                log(
                    "not_published",
                    logging.WARNING,
                    namespace=self._namespace,
                    secret=name,
                    type=item["type"],
                )
            elif kind is SECRET:
                bodies[name] = {"type": item["type"], "data": item.get("data", {})}
            else:
                bodies[name] = {"data": item.get("data", {}), "binaryData": item.get("binaryData", {})}
        if announce or bodies != self._bodies[kind]:
            self._bodies[kind] = bodies
            self._on_change()
