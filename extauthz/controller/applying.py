"""Makes one object what is wanted, or deletes it, and knows whose it is."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

from extauthz.clients.kubernetes.api import Object
from extauthz.clients.kubernetes.calls import Caller
from extauthz.clients.kubernetes.errors import KubernetesError
from extauthz.controller.kinds import MARK, MARK_VALUE, NAMESPACE, Key, key_of
from extauthz.controller.watching.inventory import Inventory, Live, body_of, fingerprint
from extauthz.deploy.manifests import TENANT_LABEL
from extauthz.telemetry.logs import log

T = TypeVar("T")

MANAGER_PREFIX = "extauthz-controller"
_CANNOT_CHANGE = ("immutable", "cannot change roleRef")


class Failure(Exception):
    """Why something is not as wanted. `reason` and the message go into a Tenant's condition."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


async def all_of(steps: Iterable[Awaitable[T]]) -> list[T]:
    """Runs them at once. A failure is raised only when all have ended, so that no write is left under way."""
    done = []
    for result in await asyncio.gather(*steps, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        done.append(result)
    return done


class Applier:
    """Its methods raise `Failure`."""

    def __init__(self, caller: Caller, inventory: Inventory) -> None:
        self._caller = caller
        self._inventory = inventory
        # The API server adds defaults, so what it stores is compared with what it stored the last time.
        self._applied: dict[Key, tuple[bytes, bytes, str]] = {}  # as wanted, as stored, and the uid

    def is_mine(self, live: Live) -> bool:
        return self._caller.field_manager in live.appliers

    def other_controller(self, live: Live) -> str | None:
        others = live.appliers - {self._caller.field_manager}
        return next((each for each in others if each.startswith(MANAGER_PREFIX)), None)

    def is_current(self, wanted: Object) -> bool:
        key, asked = key_of(wanted), fingerprint(wanted)
        live = self._inventory.get(key)
        if not live or live.being_deleted or not self.is_mine(live):
            return False
        return live.fingerprint == asked or self._applied.get(key) == (asked, live.fingerprint, live.uid)

    async def ensure(self, wanted: Object, *, whoever_has_it: bool = False) -> Live:
        """Calls the API server only if the object differs."""
        key = key_of(wanted)
        live = self._inventory.get(key)
        if live and self.is_current(wanted):
            return live
        try:
            if not whoever_has_it:
                await self._require_ours(key, wanted)
            stored = Live.of(await self._write(key, wanted))
        except KubernetesError as error:
            missing = error.status == 404 and key.kind.is_custom and "namespaces" not in str(error)
            cause = f"the CRD {key.kind.plural}.{key.kind.group} is not installed" if missing else error
            raise Failure("ApplyFailed", f"cannot apply {key}: {cause}") from None
        self._applied[key] = fingerprint(wanted), stored.fingerprint, stored.uid
        self._inventory.written(key, stored)
        if not live or live.version != stored.version:
            log("applied", object=str(key), tenant=stored.tenant)
        if stored.being_deleted:
            raise Failure("Terminating", f"{key} is being deleted; it is made anew once it has gone")
        return stored

    async def read(self, key: Key) -> Object | None:
        try:
            return await self._caller.get(key.path)
        except KubernetesError as error:
            raise Failure("ApplyFailed", f"cannot read {key}: {error}") from None

    async def delete(self, key: Key, live: Live) -> bool:
        """Whether it has gone. A finalizer can hold it back."""
        if live.being_deleted:
            return False
        try:
            held = await self._caller.delete(key.path, live.uid)
        except KubernetesError as error:
            raise Failure("PruneFailed", f"cannot delete {key}: {error}") from None
        log("pruned", object=str(key), tenant=live.tenant)
        self.forget(key)
        if held:
            self._inventory.written(key, Live.of(held))
        else:
            self._inventory.deleted(key, live.uid)
        return not held

    def forget(self, key: Key) -> None:
        self._applied.pop(key, None)

    async def _require_ours(self, key: Key, wanted: Object) -> None:
        live, marked = self._inventory.get(key), True
        if not live:  # the watch sees only what has our label
            if not (item := await self._caller.get(key.path)):
                return
            live, marked = Live.of(item), item["metadata"].get("labels", {}).get(MARK) == MARK_VALUE
        if other := self.other_controller(live):
            raise Failure("NotOurs", f"{key} is kept by another installation, whose field manager is {other}")
        if key in self._applied and self._applied[key][2] == live.uid:
            return
        if key.kind is NAMESPACE:
            tenant = wanted["metadata"]["labels"][TENANT_LABEL]
            if live.tenant != tenant:
                whose = f"belongs to tenant {live.tenant}" if live.tenant else "exists and is not ours"
                command = f"kubectl label --overwrite namespace {key.name} {TENANT_LABEL}={tenant}"
                fix = f"set spec.namespace to another, or hand it over with all that is in it: {command}"
                raise Failure("NamespaceTaken", f"the namespace {key.name} {whose}; {fix}")
        elif not marked and not self.is_mine(live):
            fix = f"delete it, or hand it over with the label {MARK}={MARK_VALUE}"
            raise Failure("NotOurs", f"{key} exists and is not ours; {fix}")

    async def _write(self, key: Key, wanted: Object) -> Object:
        try:
            stored = await self._caller.apply(key.path, wanted)
        except KubernetesError as error:
            is_fixed = error.status == 422 and any(words in str(error) for words in _CANNOT_CHANGE)
            if not (is_fixed and key.kind.replaceable and (old := await self._caller.get(key.path))):
                raise
            await self._caller.delete(key.path, old["metadata"]["uid"])
            stored = await self._caller.apply(key.path, wanted)
        return await self._evict_other_writers(key, wanted, stored)

    async def _evict_other_writers(self, key: Key, wanted: Object, stored: Object) -> Object:
        """Server-side apply leaves a field that somebody else has added, or has applied too. A `selector`
        added to a guard would lift it from most pods, and what `kubectl apply` once set could never go."""
        body, metadata = body_of(wanted), stored["metadata"]

        def stays(entry: Object) -> bool:
            fields = entry.get("fieldsV1", {})
            if entry["operation"] == "Apply" and entry["manager"].startswith(MANAGER_PREFIX):
                return True
            marks = f"f:{MARK}" in fields.get("f:metadata", {}).get("f:labels", {})
            return not marks and not any(f"f:{name}" in fields for name in body)

        entries = metadata.get("managedFields", [])
        if all(map(stays, entries)):
            return stored
        values = body | {
            "metadata/managedFields": list(filter(stays, entries)),
            "metadata/resourceVersion": metadata["resourceVersion"],
        }
        operations = [{"op": "add", "path": f"/{path}", "value": value} for path, value in values.items()]
        return await self._caller.edit(key.path, operations)
