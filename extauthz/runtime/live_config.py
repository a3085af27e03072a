"""The current snapshot, kept in step with the files and the cluster.

A reload works as follows. One loop wakes every second, on SIGHUP, and when the cluster's Tenants change.
If a file has changed, the loop waits until two looks agree, because an editor may still be writing it.
A thread then builds a whole new snapshot while checks go on with the old one, and a single assignment
switches over. A request keeps the snapshot that it began with, so it never sees two configurations.
A mistake is logged once, and `config.sources` says what is served meanwhile. The old tenants are
freed one by one in a thread, because freeing thousands at once would hold up every check.
"""

import asyncio
import logging
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from extauthz.clients.kubernetes.watcher import TenantWatcher
from extauthz.common.short_lived import ShortLivedStore
from extauthz.config.schema.settings import Settings
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.config.sources.loading import Loader
from extauthz.config.sources.resources import Resource
from extauthz.runtime.pauses import expect_release, return_free_memory
from extauthz.runtime.shared_versions import SharedVersions
from extauthz.telemetry.logs import describe_exception, log
from extauthz.telemetry.metrics import CONFIG_PROBLEMS, RELOADS, TENANTS

_POLL_SECONDS = 1
_SETTLE_SECONDS = 0.3
_SETTLE_ROUNDS = 10
_LOGGED_PROBLEMS = 100
_LOGGED_TENANTS = 20


def cluster_watcher(settings: Settings, folder: Path, on_change: Callable[[], None]) -> TenantWatcher | None:
    if cluster := settings.cluster:
        return TenantWatcher(cluster.namespace, cluster.kubeconfig_in(folder), on_change)
    return None


def _fixed_at_start(snapshot: Snapshot) -> dict[str, object]:
    settings, store = snapshot.settings, snapshot.secrets.store
    return {
        "listen": settings.listen,
        "kubernetesAuth": settings.kubernetes_auth
        and settings.kubernetes_auth.model_dump(exclude={"module", "abac_file"}),
        "store": (store.kind, store.addresses, store.database, store.service_name, store.tls, store.timeout),
        "store.cacheSize": settings.store.cache_size,
        "tenantSources.kubernetes": settings.cluster,
        "tracing": settings.tracing,
    }


def _changed_tenants(old: Snapshot, new: Snapshot) -> dict[str, str]:
    """Returns the fields of the `reload` line that name tenants."""
    names: dict[str, list[str]] = {"added": [], "changed": []}
    names["removed"] = [tenant.name for key, tenant in old.tenants.items() if key not in new.tenants]
    for key, tenant in new.tenants.items():
        if (before := old.tenants.get(key)) is None:
            names["added"].append(tenant.name)
        elif before is not tenant and (before.revision, before.secrets) != (tenant.revision, tenant.secrets):
            names["changed"].append(tenant.name)
    return {kind: _some_of(listed) for kind, listed in names.items() if listed}


def _some_of(names: list[str]) -> str:
    more = len(names) - _LOGGED_TENANTS
    return ", ".join(sorted(names)[:_LOGGED_TENANTS]) + (f" and {more} more" if more > 0 else "")


class LiveConfig:
    def __init__(self, path: Path, on_reload: Callable[[Snapshot], None]) -> None:
        self._loader = Loader(path, with_secrets=True)
        self._on_reload = on_reload
        self._wake = asyncio.Event()
        self._reported: set[str] = set()
        self._retired: list[Tenant] = []
        self._shared: SharedVersions | None = None
        self.snapshot = self._build(None)
        return_free_memory()
        self._at_start = _fixed_at_start(self.snapshot)
        self.watcher = cluster_watcher(self.snapshot.settings, path.parent, self.reload)
        self._report()

    async def share_through(self, store: ShortLivedStore) -> None:
        """Call it before the first request, so that a new process answers as the running ones do."""
        self._shared = SharedVersions(self._loader.last_good, store)
        if await self._shared.exchange(self.snapshot):
            await self._load()

    def reload(self) -> None:
        self._wake.set()

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._wake.wait()
            asked = self._wake.is_set()
            self._wake.clear()
            try:
                if self._retired:
                    await asyncio.to_thread(self._free_retired)
                if await self._files_changed() or asked or await self._others_know_more():
                    await self._load()
            except Exception as error:  # the last snapshot stays, and so does this loop
                RELOADS.labels("failed").inc()
                log("reload", logging.ERROR, result="failed", cause=describe_exception(error))

    async def _others_know_more(self) -> bool:
        return bool(self._shared and self._shared.is_due() and await self._shared.exchange(self.snapshot))

    async def _files_changed(self) -> bool:
        changes = await asyncio.to_thread(self._loader.changes)
        for _ in range(_SETTLE_ROUNDS if changes else 0):
            await asyncio.sleep(_SETTLE_SECONDS)
            earlier, changes = changes, await asyncio.to_thread(self._loader.changes)
            if changes == earlier:
                break
        return bool(changes)

    def _build(self, cluster: Sequence[Resource] | None) -> Snapshot:
        snapshot = self._loader.load(cluster)
        weakref.finalize(snapshot, self._retired.extend, tuple(snapshot.tenants.values()))
        return snapshot

    def _free_retired(self) -> None:
        while self._retired:
            self._retired.pop()
        return_free_memory()

    async def _load(self) -> None:
        watcher = self.watcher
        cluster = None if watcher and not watcher.synced else watcher.resources() if watcher else ()
        snapshot = await asyncio.to_thread(self._build, cluster)
        if self._shared and await self._shared.exchange(snapshot):
            snapshot = await asyncio.to_thread(self._build, cluster)
        changed = await asyncio.to_thread(_changed_tenants, self.snapshot, snapshot)
        expect_release(self.snapshot)
        self.snapshot = snapshot
        if watcher:
            watcher.report(self.snapshot.statuses)
        now = _fixed_at_start(self.snapshot)
        if stale := [key for key, value in self._at_start.items() if now[key] != value]:
            log("restart_needed", logging.WARNING, keys=", ".join(stale))
        if "store" not in stale:
            self._on_reload(self.snapshot)
        result = "invalid" if self._report() else "ok"
        RELOADS.labels(result).inc()
        log("reload", logging.INFO, result=result, tenants=len(self.snapshot.tenants), **changed)

    def _report(self) -> int:
        """Logs each problem once, and returns how many are errors."""
        problems = {str(problem): problem for problem in self.snapshot.problems}
        new = [text for text in problems if text not in self._reported]
        for text in sorted(new, key=lambda text: problems[text].warning)[:_LOGGED_PROBLEMS]:
            log("configuration", logging.WARNING if problems[text].warning else logging.ERROR, problem=text)
        self._reported = set(problems)
        errors = sum(problem.needs_repair for problem in problems.values())
        CONFIG_PROBLEMS.set(errors)
        TENANTS.set(len(self.snapshot.tenants))
        return errors
