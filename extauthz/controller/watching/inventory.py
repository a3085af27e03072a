"""What the cluster has of our objects, kept current by one watch for each kind."""

import asyncio
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from extauthz.clients.kubernetes.api import Api, Object
from extauthz.clients.kubernetes.errors import KubernetesError, cause_of
from extauthz.clients.kubernetes.following import follow
from extauthz.controller.kinds import Key, Managed, key_of
from extauthz.deploy.kubernetes.clashes import servers_of
from extauthz.deploy.manifests import NEVER_PRUNED, TENANT_LABEL

DELETE_WITH_TENANT = "extauthz.dev/delete-with-tenant"
_NOT_BODY = ("apiVersion", "kind", "metadata", "status")


def body_of(item: Object) -> Object:
    """Its `spec`, or whatever its kind has in place of one."""
    return {key: value for key, value in item.items() if key not in _NOT_BODY}


def fingerprint(item: Object) -> bytes:
    metadata = item["metadata"]
    content = [body_of(item), metadata.get("labels"), metadata.get("annotations")]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).digest()


@dataclass(frozen=True, slots=True)
class Live:
    """As much of an object as it takes to decide what to do about it. No Secret's value is kept."""

    uid: str
    version: int = field(compare=False)
    tenant: str | None
    fingerprint: bytes
    appliers: frozenset[str]  # the field managers that have applied it
    kept: bool  # it is marked to outlast its tenant
    goes_with_tenant: bool
    being_deleted: bool
    created: str
    serves: frozenset[tuple[str, int]]  # a Gateway's hosts and ports
    complaint: str  # why Istio or cert-manager has not taken it

    @classmethod
    def of(cls, item: Object) -> "Live":
        metadata = item["metadata"]
        annotations = metadata.get("annotations", {})
        entries = metadata.get("managedFields", ())
        servers = servers_of(item) if item.get("kind") == "Gateway" else ()
        return cls(
            uid=metadata["uid"],
            version=int(metadata["resourceVersion"]),
            tenant=metadata.get("labels", {}).get(TENANT_LABEL),
            fingerprint=fingerprint(item),
            appliers=frozenset(each["manager"] for each in entries if each["operation"] == "Apply"),
            kept=NEVER_PRUNED.items() <= annotations.items(),
            goes_with_tenant=annotations.get(DELETE_WITH_TENANT) == "true",
            being_deleted="deletionTimestamp" in metadata,
            created=metadata["creationTimestamp"],
            serves=frozenset((each.host, each.port) for each in servers),
            complaint=_complaint(item),
        )


def _complaint(item: Object) -> str:
    status, generation = item.get("status") or {}, item["metadata"].get("generation")
    for part in (status, *status.get("parents", ())):
        for condition in part.get("conditions") or ():
            is_current = condition.get("observedGeneration", generation) == generation
            if is_current and condition["type"] in ("Ready", "Accepted") and condition["status"] == "False":
                return str(condition.get("message") or condition.get("reason") or "it is not accepted")
    return ""


class Inventory:
    """`on_change` gets an object's key and the tenants whose label it had and has."""

    def __init__(self, on_change: Callable[[Key, set[str | None]], None]) -> None:
        self._on_change = on_change
        self._objects: dict[Key, Live] = {}
        self._by_tenant: dict[str | None, set[Key]] = defaultdict(set)
        self._watched_to: dict[Managed, int] = {}
        self._answered: set[Managed] = set()
        self._expected = 0
        self.failures: dict[Managed, str] = {}  # the kinds whose list is not current, and why
        self.started = asyncio.Event()  # each kind's first list has ended, well or badly

    def get(self, key: Key) -> Live | None:
        return self._objects.get(key)

    def tenants(self) -> list[str]:
        return [name for name in self._by_tenant if name]

    def of_tenant(self, name: str | None) -> dict[Key, Live]:
        return {key: self._objects[key] for key in self._by_tenant.get(name, ())}

    def written(self, key: Key, live: Live) -> None:
        """Takes the answer to a write, unless the watch has already told of it and perhaps of later ones."""
        if live.version > self._watched_to.get(key.kind, 0):
            self._put(key, live)

    def deleted(self, key: Key, uid: str) -> None:
        if (live := self._objects.get(key)) and live.uid == uid:
            self._put(key, None)

    async def run(self, kinds: Iterable[tuple[Managed, str | None]], kubeconfig: str | None) -> None:
        """Each kind comes with the one namespace to watch, or None for all."""
        async with asyncio.TaskGroup() as tasks:
            for kind, namespace in kinds:
                self._expected += 1
                tasks.create_task(self._follow(kind, namespace, kubeconfig))

    async def _follow(self, kind: Managed, namespace: str | None, kubeconfig: str | None) -> None:
        async def list_all(api: Api) -> str:
            found: dict[Key, Live] = {}
            version = await api.scan(
                kind.ours, lambda item: found.update({key_of(item, kind): Live.of(item)})
            )
            self._watched_to[kind] = int(version)
            self._replace(kind, found)
            return version

        async def take_event(api: Api, event: str, item: Object) -> None:
            key, live = key_of(item, kind), Live.of(item)
            self._watched_to[kind] = live.version
            known = self._objects.get(key)
            if not known or known.version <= live.version:
                self._observe(key, None if event == "DELETED" else live)

        def is_expected(error: Exception) -> bool:
            # Few clusters have every CRD, and one that is not installed has no objects.
            if isinstance(error, KubernetesError) and error.status == 404:
                self._replace(kind, {})
                return True
            self.failures[kind] = cause_of(error)
            self._has_answered(kind)
            return False

        await follow(kind.ours, namespace, kubeconfig, list_all, take_event, is_expected)

    def _replace(self, kind: Managed, found: dict[Key, Live]) -> None:
        for key in {*found, *(key for key in self._objects if key.kind is kind)}:
            self._observe(key, found.get(key))
        self.failures.pop(kind, None)
        self._has_answered(kind)

    def _has_answered(self, kind: Managed) -> None:
        self._answered.add(kind)
        if len(self._answered) == self._expected:
            self.started.set()

    def _observe(self, key: Key, live: Live | None) -> None:
        old = self._objects.get(key)
        self._put(key, live)
        if live != old:
            self._on_change(key, {each.tenant for each in (old, live) if each})

    def _put(self, key: Key, live: Live | None) -> None:
        if old := self._objects.pop(key, None):
            self._by_tenant[old.tenant].discard(key)
            if not self._by_tenant[old.tenant]:
                del self._by_tenant[old.tenant]
        if live:
            self._objects[key] = live
            self._by_tenant[live.tenant].add(key)
