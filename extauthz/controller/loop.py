"""Follows the configuration and the cluster, and decides whose turn it is."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress

from extauthz.clients.kubernetes.calls import Caller
from extauthz.clients.kubernetes.errors import Retries, cause_of
from extauthz.config.snapshot import Snapshot
from extauthz.config.sources.loading import Loader
from extauthz.controller.applying import Applier, Failure
from extauthz.controller.kinds import CONFIG_MAP, KINDS, NAMESPACE, SECRET, Key, Managed
from extauthz.controller.plan import Plan
from extauthz.controller.planner import Planner
from extauthz.controller.pruning import Outdated, Pruner
from extauthz.controller.reporting import Outcome, Reporter
from extauthz.controller.scope import Scope
from extauthz.controller.steps import Steps
from extauthz.controller.watching.gateways import OtherGateways, find_pods
from extauthz.controller.watching.inventory import Inventory
from extauthz.controller.watching.publishing import Published
from extauthz.controller.watching.tenants import ClusterTenants, revision_of
from extauthz.controller.work import WorkQueue
from extauthz.deploy.istio.warnings import gateway_warnings
from extauthz.telemetry.logs import log

_POLL_SECONDS = 1
_SETTLE_SECONDS = 0.3  # an editor may be halfway through a file
POD_CHECK_SECONDS = 10


class ScopeChanged(Exception):
    """The configuration now asks for other watches."""


class Controller:
    """A replica that is not the leader follows everything too, so it can take over with no new lists."""

    def __init__(self, loader: Loader, scope: Scope, caller: Caller, is_leader: Callable[[], bool]) -> None:
        self._loader = loader
        self._scope = scope
        self._caller = caller
        self._is_leader = is_leader
        self._planner = Planner(loader)
        self._plan: Plan | None = None
        self._unplanned: set[str] = set()  # the Tenants that have changed since the plan was made
        self._all_are_due = True
        self._plan_is_due = asyncio.Event()
        self._has_plan = asyncio.Event()
        self._was_interrupted = True  # some work may have been dropped, so everything is looked at again
        self._logged: set[str] = set()
        self.started = asyncio.Event()
        self.queue: WorkQueue[str | None] = WorkQueue(self._reconcile)  # None is what all tenants share
        self._tenants = ClusterTenants(scope.namespace, self._tenants_changed)
        self._inventory = inventory = Inventory(self._object_changed)
        self._published = published = Published(scope.publish_from, self._review_tenants)
        self._others = OtherGateways(self.review_all)
        self._reporter = Reporter(caller, scope.namespace)
        self._applier = applier = Applier(caller, inventory)
        pruner = Pruner(caller, applier, inventory, self._tenants, published)
        self._steps = Steps(applier, pruner, inventory, published, self._others, self._review_tenants)

    async def run(self) -> None:
        """Until cancelled. Raises a group with `ScopeChanged`."""
        kubeconfig = self._scope.kubeconfig
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._tenants.run(kubeconfig))
            tasks.create_task(self._inventory.run(self._watched(), kubeconfig))
            tasks.create_task(self._published.run(kubeconfig))
            tasks.create_task(self._others.run(kubeconfig))
            for follower in (self._inventory, self._published, self._others):
                await follower.started.wait()
            tasks.create_task(self._keep_planning())
            tasks.create_task(self._keep_finding_pods())
            await self.started.wait()
            tasks.create_task(self.queue.run())

    def review_all(self) -> None:
        self._review_tenants()
        self._share()

    def _review_tenants(self) -> None:
        planned = (*self._plan.wishes, *self._plan.revisions) if self._plan else ()
        for name in {*planned, *self._inventory.tenants()}:
            self.queue.add(name, urgent=False)

    def _share(self) -> None:
        self._steps.shared_is_due = True
        self.queue.add(None)

    def _watched(self) -> Iterable[tuple[Managed, str | None]]:
        """Only publishing needs the right to read Secrets, or every namespace's ConfigMaps."""
        for kind in KINDS:
            if self._scope.publish_from or kind not in (CONFIG_MAP, SECRET):
                yield kind, None
            elif kind is CONFIG_MAP:
                yield kind, self._scope.gateway_namespace

    def _tenants_changed(self, names: set[str] | None) -> None:
        if names is None or not self._plan:
            self._was_interrupted = True
            self._plan_is_due.set()
            return
        for name in names:
            tenant = self._tenants.mirror.tenants.get(name)
            if (revision_of(tenant) if tenant else None) != self._plan.revisions.get(name) or not tenant:
                self._unplanned.add(name)
                self._plan_is_due.set()
            elif not self._reporter.is_shown(tenant):
                self.queue.repair(name)

    def _object_changed(self, key: Key, labelled: set[str | None]) -> None:
        if not self._plan:
            return
        if key.kind is NAMESPACE and key.name in self._plan.contested_namespaces:  # it may settle who gets it
            self._all_are_due = True
            self._plan_is_due.set()
        for name in labelled | ({self._plan.owners[key]} if key in self._plan.owners else set()):
            self._steps.shared_is_due |= name is None
            self.queue.repair(name)

    async def _keep_planning(self) -> None:
        while True:
            with suppress(TimeoutError):
                # Python 3.11's `wait_for` loses a cancellation that comes together with the event.
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._plan_is_due.wait()
            if self._tenants.is_current and await self._files_changed():
                self._all_are_due = True
                await self._replan()
            elif self._tenants.is_current and self._plan_is_due.is_set():
                await self._replan()
            elif not self._tenants.is_current:
                self._plan_is_due.clear()  # the next list sets it again

    async def _files_changed(self) -> bool:
        changes = await asyncio.to_thread(self._loader.changes)
        earlier: dict[object, object] = {}
        while changes != earlier:
            await asyncio.sleep(_SETTLE_SECONDS)
            earlier, changes = changes, await asyncio.to_thread(self._loader.changes)
        return bool(changes)

    async def _replan(self) -> None:
        self._plan_is_due.clear()
        interrupted, self._was_interrupted = self._was_interrupted, False
        all_are_due, self._all_are_due = self._all_are_due or interrupted, False
        names, self._unplanned = self._unplanned, set()
        previous = self._plan
        self._plan = plan = (None if all_are_due else await self._plan_only(names)) or await self._plan_all()
        self._has_plan.set()
        if interrupted or plan.is_new_for_all:
            self.review_all()
        if previous and not plan.is_new_for_all:
            for name in plan.changed:
                for key in previous.wishes[name].keys if name in previous.wishes else ():
                    if plan.owners.get(key) != name:
                        self._applier.forget(key)
                self.queue.add(name)
            if (plan.shared, plan.unknown) != (previous.shared, previous.unknown):
                self._share()

    async def _plan_only(self, names: set[str]) -> Plan | None:
        changes = {name: self._tenants.version_of(name) for name in names}
        if plan := await asyncio.to_thread(self._planner.plan_only, changes):
            layouts = (plan.layout_of(name) for name in plan.changed if name in plan.wishes)
            self._log_new({text: True for layout in layouts for text in gateway_warnings(layout)})
        return plan

    async def _plan_all(self) -> Plan:
        resources, revisions = self._tenants.mirror.in_order(), self._tenants.revisions()
        snapshot = await asyncio.to_thread(self._loader.load, resources)
        if Scope.of(snapshot.settings, self._scope.folder) != self._scope:
            raise ScopeChanged
        established = self._established(snapshot)
        plan = await asyncio.to_thread(self._planner.plan_all, snapshot, resources, revisions, established)
        problems = {str(each): each.warning for each in snapshot.problems}
        problems |= dict.fromkeys(gateway_warnings(plan.layout), True)
        self._logged.intersection_update(problems)
        self._log_new(problems)
        return plan

    def _established(self, snapshot: Snapshot) -> set[str]:
        homes = {
            t.id: self._inventory.get(Key(NAMESPACE, None, t.namespace)) for t in snapshot.tenants.values()
        }
        return {name for name, live in homes.items() if live and live.tenant == name}

    def _log_new(self, problems: dict[str, bool]) -> None:
        """Each problem comes with whether it is only a warning."""
        for text in problems.keys() - self._logged:
            log("configuration", logging.WARNING if problems[text] else logging.ERROR, problem=text)
        self._logged.update(problems)

    async def _keep_finding_pods(self) -> None:
        retries = Retries(self._scope.gateway_namespace, "pods")
        await self._has_plan.wait()
        while True:
            try:
                labels, problem = await find_pods(self._caller, self._current().layout)
            except Exception as error:
                self.started.set()
                await retries.failed(error)
                continue
            retries.succeeded()
            self._others.pod_labels = labels
            if problem != self._steps.missing_gateway:
                self._steps.missing_gateway = problem
                self._review_tenants()
                if problem:
                    log("configuration", logging.ERROR, problem=f"gateway.selector: {problem}")
            self.started.set()
            await asyncio.sleep(POD_CHECK_SECONDS)

    def _current(self) -> Plan:
        assert self._plan
        return self._plan

    async def _reconcile(self, name: str | None) -> bool:
        # Whichever of the two is missing, its return brings every name back.
        if not (self._is_leader() and self._tenants.is_current):
            return True
        try:
            problem = await (self._reconcile_tenant(name) if name else self._reconcile_shared())
        except Outdated:
            return False
        except Exception as error:  # not even a fault of ours may let one tenant stop the others
            problem = str(error) if isinstance(error, Failure) else cause_of(error)
        self._reporter.note(name, problem)
        return not problem

    async def _reconcile_shared(self) -> str:
        self._steps.shared_is_due = True
        return await self._steps.share(self._current)

    async def _reconcile_tenant(self, name: str) -> str:
        plan = self._current()
        outcomes = await self._steps.tenant(self._current, name)
        problem = next((each.message for each in outcomes.values() if not each.good), "")
        if mistake := plan.invalid.get(name):
            invalid = Outcome(False, "Invalid", f"{mistake} (what was applied before stays)")
            outcomes = dict.fromkeys(("Provisioned", "Routed"), invalid)
        tenant = self._tenants.mirror.tenants.get(name)
        if not tenant:
            self._reporter.forget(name)
        elif revision_of(tenant) == plan.revisions.get(name):
            await self._reporter.report(tenant, outcomes)
        return problem
