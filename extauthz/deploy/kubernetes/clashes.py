"""Finds the Gateways of a cluster, of either API, that clash with the rendered ones.

Istio merges all Gateways of one proxy into one listener for each port, and gives each TLS server a filter
chain that is chosen by the host's name. Envoy rejects the whole listener if two chains name one host. Istio
notices the duplicate only if both also name the same namespace, and then it drops the younger server.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from extauthz.deploy.manifests import Object, is_managed

_GATEWAY_API = "gateway.networking.k8s.io/"
_DEPLOYED_FOR = "gateway.networking.k8s.io/gateway-name"
_ENCRYPTED = ("HTTPS", "TLS")


@dataclass(frozen=True, slots=True)
class Clash:
    ours: str  # namespace/name
    theirs: str
    host: str
    port: int
    blocking: bool  # if so, our Gateway must not be applied
    message: str
    fix: str


@dataclass(frozen=True, slots=True)
class Server:
    """One host on one port of a Gateway."""

    gateway: str
    port: int
    protocol: str
    host: str

    @property
    def kind(self) -> str:
        """Servers of different kinds cannot share a port."""
        return "TLS" if self.protocol in _ENCRYPTED else "TCP" if self.protocol == "TCP" else "HTTP"


def find_clashes(
    rendered: Iterable[Object],
    existing: Iterable[Object],
    selector: Mapping[str, str],
    *,
    pod_labels: Collection[Mapping[str, str]] = (),
    service_hosts: Collection[str] = (),
) -> list[Clash]:
    """`selector` is `gateway.selector`. The labels of the gateway's pods and the full names of its Services
    are optional; without them, a Gateway that selects those pods by wholly different labels is missed."""
    gateways = [each for each in rendered if each["kind"] == "Gateway"]
    addresses = {*service_hosts, *(address for each in gateways for address in _addresses(each))}
    theirs: dict[int, list[Server]] = defaultdict(list)
    for gateway in existing:
        if not is_managed(gateway) and _shares_proxy(gateway, selector, pod_labels, addresses):
            for server in servers_of(gateway):
                theirs[server.port].append(server)
    ours = (server for gateway in gateways for server in servers_of(gateway))
    found = (_clash(server, other) for server in ours for other in theirs[server.port])
    return list(dict.fromkeys(clash for clash in found if clash))


def servers_of(gateway: Object) -> Iterator[Server]:
    name, spec = f"{gateway['metadata']['namespace']}/{gateway['metadata']['name']}", gateway.get("spec", {})
    for listener in spec.get("listeners", ()):
        yield Server(name, listener["port"], listener["protocol"].upper(), listener.get("hostname", "*"))
    for server in spec.get("servers", ()):
        port = server["port"]
        for host in server["hosts"]:
            yield Server(name, port["number"], port["protocol"].upper(), host.rpartition("/")[2].lower())


def _addresses(gateway: Object) -> list[str]:
    """The Services of a proxy that Istio did not deploy for this Gateway."""
    listed = (each.get("value", "") for each in gateway.get("spec", {}).get("addresses", ()))
    namespace = gateway["metadata"]["namespace"]
    return [each if "." in each else f"{each}.{namespace}.svc.cluster.local" for each in listed]


def _shares_proxy(
    gateway: Object, selector: Mapping[str, str], pods: Collection[Mapping[str, str]], addresses: set[str]
) -> bool:
    if gateway["apiVersion"].startswith(_GATEWAY_API):
        deployed = any(each.get(_DEPLOYED_FOR) == gateway["metadata"]["name"] for each in (selector, *pods))
        return deployed or not addresses.isdisjoint(_addresses(gateway))
    wanted = gateway.get("spec", {}).get("selector") or {}
    if pods:
        return any(wanted.items() <= labels.items() for labels in pods)
    common = wanted.keys() & selector.keys()
    return not wanted or (bool(common) and all(wanted[key] == selector[key] for key in common))


def _covers(pattern: str, host: str) -> bool:
    return pattern.startswith("*") and host.endswith(pattern[1:])


def _clash(ours: Server, theirs: Server) -> Clash | None:
    def clash(host: str, what: str, fix: str, *, blocking: bool) -> Clash:
        message = f"Gateway {theirs.gateway} {what}"
        return Clash(ours.gateway, theirs.gateway, host, ours.port, blocking, message, fix)

    port = f"port {ours.port}"
    if ours.kind != theirs.kind:
        what = f"serves {theirs.protocol} on {port}, where {ours.protocol} is needed; Istio keeps only one"
        return clash("*", what, f"Move that server of {theirs.gateway} to another port.", blocking=True)
    remove = f"Take {theirs.host} out of {theirs.gateway}."
    if ours.host == theirs.host and ours.kind == "TLS":
        what = (
            f"also lists {ours.host} on {port}; Istio then drops one of the two, "
            "or Envoy rejects the whole listener and no tenant gets a new route"
        )
        return clash(ours.host, what, remove, blocking=True)
    if ours.host == theirs.host:
        what = f"also lists {ours.host} on {port}, so the routes of both are merged"
        return clash(ours.host, what, remove, blocking=False)
    # Our only * is the Gateway API's listener on port 80, which claims just the hosts of its routes.
    if ours.host != "*" and _covers(ours.host, theirs.host):
        what = f"lists {theirs.host} on {port}, which takes that name away from {ours.host}"
        return clash(theirs.host, what, f"{remove} Leave it if it is in unmanagedHosts.", blocking=False)
    if ours.kind == "TLS" and ours.host.startswith("*") and _covers(theirs.host, ours.host):
        what = f"lists {theirs.host} on {port}, but no longer gets any host under {ours.host}"
        fix = f"If it serves such a host, list that host by its full name in {theirs.gateway}."
        return clash(ours.host, what, fix, blocking=False)
    return None
