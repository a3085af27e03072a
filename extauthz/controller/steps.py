"""The order in which one tenant's objects, or those that all share, are written."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from extauthz.controller.applying import Applier, Failure, all_of
from extauthz.controller.kinds import ENVOY_FILTER, GATEWAYS, Key, Part, key_of
from extauthz.controller.plan import Plan
from extauthz.controller.pruning import Pruner
from extauthz.controller.remnants import Remnants
from extauthz.controller.reporting import Outcome
from extauthz.controller.watching.gateways import OtherGateways, without
from extauthz.controller.watching.inventory import Inventory
from extauthz.controller.watching.publishing import Published
from extauthz.deploy.istio.filters import inserts_the_check
from extauthz.deploy.kubernetes.clashes import servers_of
from extauthz.deploy.manifests import Object
from extauthz.telemetry.logs import log


@dataclass
class _Pass:
    """One pass over some objects, and what came of it."""

    objects: list[Object]
    clashes: dict[str, str] = field(default_factory=dict)  # a host, or * for a whole port, to the message
    unguarded: Failure | None = None
    unrouted: Failure | None = None
    incomplete: Failure | None = None  # of what no route waits for

    def of(self, part: Part) -> list[Object]:
        return [each for each in self.objects if key_of(each).kind.part is part]

    @property
    def failure(self) -> Failure | None:
        return self.unguarded or self.unrouted or self.incomplete


async def _failure_of(step: Awaitable[object]) -> Failure | None:
    try:
        await step
    except Failure as failure:
        return failure
    return None


class Steps:
    """`on_shared_change` is called when something has changed that shows in every tenant's conditions."""

    def __init__(
        self,
        applier: Applier,
        pruner: Pruner,
        inventory: Inventory,
        published: Published,
        others: OtherGateways,
        on_shared_change: Callable[[], None],
    ) -> None:
        self._applier = applier
        self._pruner = pruner
        self._inventory = inventory
        self._published = published
        self._others = others
        self._on_shared_change = on_shared_change
        self._shared = _Pass([])
        self._remnants = Remnants()
        self._shared_lock = asyncio.Lock()
        self._warned: set[str] = set()
        self.shared_is_due = True
        self.missing_gateway: str | None = None

    async def share(self, current: Callable[[], Plan]) -> str:
        """Brings what all tenants share up to date, if that is due. Returns what is wrong with it."""
        async with self._shared_lock:
            if self.shared_is_due:
                self.shared_is_due = False
                before, remnants = self._shared, self._remnants
                try:
                    self._shared = now = await self._shared_pass(current())
                except BaseException:
                    self.shared_is_due = True
                    raise
                is_same = (str(before.failure), before.clashes) == (str(now.failure), now.clashes)
                if not is_same or remnants != self._remnants:
                    self._on_shared_change()
            return str(self._shared.failure or "; ".join(self._shared.clashes.values()))

    async def _shared_pass(self, plan: Plan) -> _Pass:
        done = _Pass(list(plan.shared))

        async def guard() -> None:
            await self._require_a_chosen_check(plan)
            self._remnants = await Remnants.read(plan, self._inventory, self._applier)
            done.objects += self._remnants.unwanted_gateways(plan, self._inventory)
            # One by one, so that the check is never absent while the way of adding it changes.
            for each in done.of(Part.GUARD):
                wanted = self._remnants.added_to(each)
                await self._applier.ensure(wanted, whoever_has_it=not key_of(each).namespace)

        done.unguarded = await _failure_of(guard())
        if not done.unguarded:
            done.unrouted = await _failure_of(self._route(plan, done))
        done.incomplete = await _failure_of(self._ensure(done.of(Part.CONTENT), None))
        done.incomplete = done.incomplete or await self._prune(plan, None, done)
        done.unrouted = done.unrouted or await _failure_of(self._certify(done))
        return done

    async def _require_a_chosen_check(self, plan: Plan) -> None:
        """After `render istio --envoy-filter`, the mesh may have no provider. The CUSTOM policy, which is the
        default, would then refuse every request."""
        gateway = plan.layout.gateway
        key = Key(ENVOY_FILTER, gateway.namespace, gateway.service.name)
        live = self._inventory.get(key)
        if "envoy_filter" in gateway.model_fields_set or not live or self._applier.is_mine(live):
            return
        if inserts_the_check(await self._applier.read(key) or {}):
            fix = "set gateway.envoyFilter to true, or to false once MeshConfig has the provider"
            raise Failure("NotOurs", f"{key} was rendered with --envoy-filter; {fix}")

    async def tenant(self, current: Callable[[], Plan], name: str) -> dict[str, Outcome]:
        """Returns the tenant's conditions."""
        plan = current()
        if not (wish := plan.wishes.get(name)):
            await self._pruner.prune(plan, name, set(), guards_too=True)
            return {}
        namespace, copies = wish.tenant.namespace, self._published.copies(wish.tenant)
        done = _Pass(plan.objects_of(wish.tenant))

        # 1. The namespace, and then its guards.
        done.unguarded = await _failure_of(self._ensure(done.of(Part.NAMESPACE), namespace))
        if done.unguarded and done.unguarded.reason == "Terminating":
            await self._pruner.withdraw_routes(name)
        done.unguarded = done.unguarded or await _failure_of(self._ensure(done.of(Part.GUARD), namespace))
        if done.unguarded:
            return dict.fromkeys(("Provisioned", "Routed"), Outcome.of(done.unguarded))

        # 2. The routes, once the check is on the gateway.
        await self.share(current)
        done.unrouted = self._shared.unguarded or await _failure_of(self._route(plan, done))

        # 3. The owners' rights, which must not come before the limits, and the published copies.
        ungranted = await _failure_of(self._ensure(done.of(Part.CONTENT), namespace))
        uncopied = await _failure_of(self._ensure(copies, None))
        unlisted = (Failure("NotPublished", cause) for cause in self._published.failures.values())
        done.objects += copies

        # 4. What is no longer wanted goes.
        unpruned = await self._prune(plan, name, done)
        done.incomplete = next(filter(None, (ungranted, uncopied, unpruned, *unlisted)), None)
        done.unrouted = done.unrouted or await _failure_of(self._certify(done))

        served = plan.layout_of(name).certificates_of(wish.tenant)
        hosts = [each for each in served if each not in wish.home_hosts]  # no login needs a home host
        unrouted = done.unrouted or self._shared.unrouted or self._obstacle(plan, done, hosts)
        provisioned = Outcome(True, "Provisioned", f"The namespace {namespace} has its quota and guards")
        routed = Outcome(True, "Routed", f"Routing {', '.join(hosts[1:]) or 'no modules'}")
        return {
            "Provisioned": Outcome.of(done.incomplete) if done.incomplete else provisioned,
            "Routed": Outcome.of(unrouted) if unrouted else routed,
        }

    async def _ensure(self, objects: list[Object], own_namespace: str | None) -> None:
        """In a tenant's own namespace, a rendered name is ours, whatever an owner has put there."""
        await all_of(
            self._applier.ensure(
                each, whoever_has_it=bool(own_namespace) and key_of(each).namespace == own_namespace
            )
            for each in objects
        )

    async def _route(self, plan: Plan, done: _Pass) -> None:
        """Gateways come last, so that a host has its routes from the moment that it answers."""
        await self._ensure(done.of(Part.ROUTE), None)
        for gateway in done.of(Part.GATEWAY):
            done.objects.remove(gateway)
            if screened := self._screened(plan, self._remnants.added_to(gateway), done.clashes):
                done.objects.append(screened)
        gateways = done.of(Part.GATEWAY)
        if not all(map(self._applier.is_current, gateways)):
            for cause in self._others.failures.values():
                raise Failure("ApplyFailed", f"a clash with other Gateways cannot be ruled out: {cause}")
        await self._ensure(gateways, None)
        self._require_accepted([*done.of(Part.ROUTE), *gateways], "NotAccepted")

    def _screened(self, plan: Plan, gateway: Object, clashes: dict[str, str]) -> Object | None:
        """The Gateway without what would make Envoy reject the listener that all tenants share."""
        key = key_of(gateway)
        hosts: set[str] = set()
        ports: set[int] = set()
        for clash in self._others.clashes(plan.layout, gateway):
            message = f"{clash.message}. {clash.fix}"
            if clash.blocking:
                clashes[clash.host] = message
                if self._others.must_yield(clash, self._inventory.get(key)):
                    ports.add(clash.port) if clash.host == "*" else hosts.add(clash.host)
            elif message not in self._warned:
                self._warned.add(message)
                log("configuration", logging.WARNING, problem=message)
        ours = {(server.host, server.port) for server in servers_of(gateway)}
        on_shared = self._remnants.holders(key, {host for host, _ in ours})
        for held, host in (*self._left_as_they_are(plan, key, ours), *on_shared):
            clashes[host] = f"the Gateway of tenant {held} still lists {host}; mend or delete that Tenant"
            hosts.add(host)
        return without(gateway, hosts, ports) if hosts or ports else gateway

    def _left_as_they_are(
        self, plan: Plan, ours: Key, servers: set[tuple[str, int]]
    ) -> list[tuple[str, str]]:
        """The invalid tenants whose Gateways have one of these servers, each with that host."""
        return [
            (held, host)
            for held in plan.invalid
            if held != plan.owners.get(ours)
            for key, live in self._inventory.of_tenant(held).items()
            if key.kind in GATEWAYS and key != ours
            for host, _ in live.serves & servers
        ]

    async def _certify(self, done: _Pass) -> None:
        await self._ensure(done.of(Part.CERTIFICATE), None)
        self._require_accepted(done.of(Part.CERTIFICATE), "CertificateNotReady")

    def _require_accepted(self, objects: list[Object], reason: str) -> None:
        for key in map(key_of, objects):
            if (live := self._inventory.get(key)) and live.complaint:
                raise Failure(reason, f"{key}: {live.complaint}")

    async def _prune(self, plan: Plan, name: str | None, done: _Pass) -> Failure | None:
        wanted, is_routed = set(map(key_of, done.objects)), not (done.unguarded or done.unrouted)
        return await _failure_of(self._pruner.prune(plan, name, wanted, guards_too=is_routed))

    def _obstacle(self, plan: Plan, done: _Pass, hosts: list[str]) -> Failure | None:
        """What stops a login although the tenant's routes are applied."""
        clashes = self._shared.clashes | done.clashes
        if found := [clashes[host] for host in (*hosts, plan.layout.auth_host, "*") if host in clashes]:
            return Failure("GatewayClash", " ".join(found))
        if self.missing_gateway:
            return Failure("NoGateway", f"{self.missing_gateway}. Set gateway.namespace and gateway.selector")
        return None
