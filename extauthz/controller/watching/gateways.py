"""The ingress gateway as others have set it up: its pods, and the Gateways that are not ours."""

import asyncio
import copy
from collections.abc import Callable, Mapping
from dataclasses import replace

from extauthz.clients.kubernetes.api import Api, Kind, Object
from extauthz.clients.kubernetes.calls import Caller
from extauthz.clients.kubernetes.errors import KubernetesError, cause_of
from extauthz.clients.kubernetes.following import follow
from extauthz.controller.kinds import GATEWAYS, MARK, MARK_VALUE, Key, Managed, key_of
from extauthz.controller.watching.inventory import Live
from extauthz.deploy.kubernetes.clashes import Clash, find_clashes
from extauthz.deploy.kubernetes.gateway_pods import GATEWAY_LABELS, missing_gateway, pod_labels, selected
from extauthz.deploy.layout import Layout

_PODS, _SERVICES = Kind("/api/v1", "pods"), Kind("/api/v1", "services")
_SAMPLE = "200"
_NOT_LISTED = "they are not listed yet"


class OtherGateways:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._gateways: dict[Key, Object] = {}
        self.failures = dict.fromkeys(GATEWAYS, _NOT_LISTED)
        self.pod_labels: list[dict[str, str]] = []  # of the ingress gateway's pods
        self.started = asyncio.Event()  # each kind's first list has ended, well or badly

    def clashes(self, layout: Layout, wanted: Object) -> list[Clash]:
        service = layout.host_of(layout.gateway.ingress_service, layout.gateway.namespace)
        others = (each for key, each in self._gateways.items() if key != key_of(wanted))
        selector = layout.gateway.selector
        return find_clashes([wanted], others, selector, pod_labels=self.pod_labels, service_hosts=[service])

    def must_yield(self, clash: Clash, ours: Live | None) -> bool:
        """A Gateway that came later does not take away what ours serves already."""
        if not ours or not any(
            port == clash.port and clash.host in (host, "*") for host, port in ours.serves
        ):
            return True
        theirs = (
            each for key, each in self._gateways.items() if f"{key.namespace}/{key.name}" == clash.theirs
        )
        return any(each["metadata"]["creationTimestamp"] <= ours.created for each in theirs)

    async def run(self, kubeconfig: str | None) -> None:
        await asyncio.gather(*(self._follow(kind, kubeconfig) for kind in GATEWAYS))

    async def _follow(self, kind: Managed, kubeconfig: str | None) -> None:
        not_ours = replace(kind.all, selector={"labelSelector": f"{MARK}!={MARK_VALUE}"})

        def listed(items: list[Object]) -> None:
            kept = {key: each for key, each in self._gateways.items() if key.kind is not kind}
            had_failed = self.failures.pop(kind, None)
            self._update(
                kept | {key_of(each, kind): _essence(each, kind) for each in items}, bool(had_failed)
            )
            self._note_start()

        async def list_all(api: Api) -> str:
            items: list[Object] = []
            version = await api.scan(not_ours, items.append)
            listed(items)
            return version

        async def take_event(api: Api, event: str, item: Object) -> None:
            gateways = self._gateways | {key_of(item, kind): _essence(item, kind)}
            if event == "DELETED":
                del gateways[key_of(item, kind)]
            self._update(gateways)

        def is_expected(error: Exception) -> bool:
            if isinstance(error, KubernetesError) and error.status == 404:
                listed([])
                return True
            self.failures[kind] = cause_of(error)
            self._note_start()
            return False

        await follow(not_ours, None, kubeconfig, list_all, take_event, is_expected)

    def _note_start(self) -> None:
        if _NOT_LISTED not in self.failures.values():
            self.started.set()

    def _update(self, gateways: dict[Key, Object], announce: bool = False) -> None:
        if announce or gateways != self._gateways:
            self._gateways = gateways
            self._on_change()


def _essence(item: Object, kind: Managed) -> Object:
    metadata = {key: item["metadata"][key] for key in ("name", "namespace", "creationTimestamp")}
    return {"apiVersion": kind.api_version, "metadata": metadata, "spec": item.get("spec", {})}


def without(gateway: Object, hosts: set[str], ports: set[int]) -> Object | None:
    """The Gateway less those hosts and ports, so that its other hosts go on. None if nothing is left."""
    gateway = copy.deepcopy(gateway)
    spec = gateway["spec"]
    if "listeners" in spec:
        field = "listeners"
        left = [e for e in spec[field] if e["port"] not in ports and e.get("hostname") not in hosts]
    else:
        field = "servers"
        for server in spec[field]:
            server["hosts"] = [each for each in server["hosts"] if each.rpartition("/")[2] not in hosts]
        left = [each for each in spec[field] if each["hosts"] and each["port"]["number"] not in ports]
    spec[field] = left
    return gateway if left else None


async def find_pods(caller: Caller, layout: Layout) -> tuple[list[dict[str, str]], str | None]:
    """The labels of the gateway's pods, and what is wrong if the selector matches none.

    A cluster that shows no sign of Istio's pods or of any gateway gets no verdict.
    """

    async def sample(kind: Kind, namespace: str | None, labels: str = "") -> list[Object]:
        page = await caller.get(kind.path(namespace), labelSelector=labels, limit=_SAMPLE)
        return list(page["items"] or ()) if page else []

    namespace = layout.gateway.namespace
    if pods := await sample(_PODS, namespace, _as_selector(layout.gateway.selector)):
        return [pod_labels(pod) for pod in pods], None
    found = [pod for key in GATEWAY_LABELS for pod in await sample(_PODS, None, key)]
    if not found:
        if selected(layout, await sample(_SERVICES, namespace)):
            return [], None
        services = await sample(_SERVICES, None)
        found = [each for each in services if not pod_labels(each).keys().isdisjoint(GATEWAY_LABELS)]
    return [], missing_gateway(layout, found) if found else None


def _as_selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())
