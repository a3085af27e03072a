"""What invalid tenants have in the objects that tenants share, when the controller cannot render them.

A controller that starts while a Tenant is invalid has never seen its last good version, which the service may
still serve. The tenant's own objects are left alone. But its routes also name shared Gateways, and rules that
the EnvoyFilter patches. Those parts are read back from the cluster and kept.
"""

import copy
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from extauthz.controller.applying import Applier
from extauthz.controller.kinds import ENVOY_FILTER, GATEWAYS, Key, Part, key_of
from extauthz.controller.plan import Plan
from extauthz.controller.watching.inventory import Inventory
from extauthz.deploy.istio import filters
from extauthz.deploy.manifests import Object, manifest

_ISTIO_GATEWAY = GATEWAYS[0]  # under the Gateway API, tenants share none


@dataclass
class Remnants:
    hosts: dict[Key, dict[str, str]] = field(default_factory=dict)  # by Gateway, each host to its tenant
    gateways: dict[Key, Object] = field(default_factory=dict)  # their specs, cut down to those hosts
    rule_names: set[str] = field(default_factory=set)
    envoy_filter: Object | None = field(default=None, compare=False)

    @classmethod
    async def read(cls, plan: Plan, inventory: Inventory, applier: Applier) -> "Remnants":
        """Raises `Failure`. It makes no call unless such a tenant has routes."""
        gateway, found = plan.layout.gateway, cls(defaultdict(dict))
        for tenant in sorted(plan.unknown):
            for key in inventory.of_tenant(tenant):
                is_route = key.kind.part is Part.ROUTE and key.namespace == gateway.namespace
                if is_route and (route := await applier.read(key)):
                    found._note_route(tenant, route["spec"], gateway.namespace)
        for key, hosts in found.hosts.items():
            live = await applier.read(key) if inventory.get(key) else None
            if live and (servers := list(_cut_down(live["spec"]["servers"], hosts))):
                found.gateways[key] = live["spec"] | {"servers": servers}
        if found.rule_names:
            found.envoy_filter = await applier.read(
                Key(ENVOY_FILTER, gateway.namespace, gateway.service.name)
            )
        return found

    def _note_route(self, tenant: str, spec: Object, namespace: str) -> None:
        rules: list[Object] = spec.get("http") or spec.get("rules") or []
        self.rule_names.update(rule.get("name", "") for rule in rules)
        for name in spec.get("gateways", ()):
            key = Key(_ISTIO_GATEWAY, namespace, name.rpartition("/")[2])
            self.hosts[key] |= dict.fromkeys(spec["hosts"], tenant)

    def unwanted_gateways(self, plan: Plan, inventory: Inventory) -> Iterator[Object]:
        """The shared Gateways that only these tenants use."""
        for key, spec in self.gateways.items():
            if key not in plan.owners and (live := inventory.get(key)) and not live.tenant:
                yield manifest(key.kind.api_version, key.kind.name, key.name, key.namespace, spec=spec)

    def added_to(self, wanted: Object) -> Object:
        key = key_of(wanted)
        if key.kind is ENVOY_FILTER and self.envoy_filter:
            return filters.keeping(wanted, self.envoy_filter, self.rule_names)
        if key not in self.gateways:
            return wanted
        wanted = copy.deepcopy(wanted)
        servers = {server["port"]["number"]: server for server in wanted["spec"]["servers"]}
        for kept in copy.deepcopy(self.gateways[key]["servers"]):
            server = servers.setdefault(kept["port"]["number"], kept)
            server["hosts"] = sorted({*server["hosts"], *kept["hosts"]})
            if "tls" in server and kept.get("tls", {}).get("mode") == "OPTIONAL_MUTUAL":
                server["tls"]["mode"] = "OPTIONAL_MUTUAL"
        wanted["spec"]["servers"] = list(servers.values())
        return wanted

    def holders(self, ours: Key, hosts: set[str]) -> Iterator[tuple[str, str]]:
        """The tenants that have one of these hosts on another Gateway, each with that host."""
        for key in self.gateways.keys() - {ours}:
            # A route names all its hosts and all its Gateways, and not which Gateway lists which host.
            servers = self.gateways[key]["servers"]
            listed = {each.rpartition("/")[2] for server in servers for each in server["hosts"]}
            yield from ((self.hosts[key][host], host) for host in sorted(listed & hosts))


def _cut_down(servers: list[Object], hosts: dict[str, str]) -> Iterator[Object]:
    for server in servers:
        if left := [each for each in server["hosts"] if each.rpartition("/")[2] in hosts]:
            yield server | {"hosts": left}
