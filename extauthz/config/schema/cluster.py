"""The keys that only `render` reads. What Kubernetes would refuse is refused here, with its line."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from extauthz.config.problems import did_you_mean
from extauthz.config.schema.fields import (
    Host,
    Many,
    Map,
    Model,
    PathPattern,
    Port,
    PositiveDuration,
    Text,
    matching,
    scalar_as_text,
)

_DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_DNS_NAME = rf"(?=[^/]{{1,253}}(/|$)){_DNS_LABEL}(\.{_DNS_LABEL})*"
_WORD = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_QUALIFIED = rf"({_DNS_NAME}/)?{_WORD}"
_QUANTITY = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?"
_WORD_ADVICE = "letters, digits and inner - _ . only, 63 characters at most"

_PER_POD = ("cpu", "memory", "ephemeral-storage")
_MEASURED = (*(way + what for way in ("", "requests.", "limits.") for what in _PER_POD), "requests.storage")
_COUNTED = (
    *("configmaps", "persistentvolumeclaims", "pods", "replicationcontrollers", "resourcequotas"),
    *("secrets", "services", "services.loadbalancers", "services.nodeports"),
)
_EVERYONE = {"system:anonymous", "system:authenticated", "system:serviceaccounts", "system:unauthenticated"}
_OWNER_KINDS = {"user": "User", "group": "Group", "serviceaccount": "ServiceAccount"}


def _check_resource_name(name: str) -> str:
    open_ended = "/" in name or name.startswith(("hugepages-", "requests.hugepages-"))
    if name in _MEASURED + _COUNTED or (open_ended and re.fullmatch(_QUALIFIED, name)):
        return name
    hint = did_you_mean(name, _MEASURED + _COUNTED) or "; try requests.cpu, limits.memory or pods"
    raise ValueError(f"is not something that a ResourceQuota limits{hint}")


def _check_counts(limits: dict[str, str]) -> dict[str, str]:
    for name, amount in limits.items():
        if (name in _COUNTED or name.startswith("count/")) and not re.fullmatch(r"[0-9]+k?", amount):
            raise ValueError(f"{name} counts objects, so {amount} must be a whole number")
    return limits


def _check_not_reserved(key: str) -> str:
    if key.startswith("extauthz.dev/") or key == "kubernetes.io/metadata.name":
        raise ValueError("this label is set for you; remove it")
    return key


Name = Annotated[Text, matching(_DNS_LABEL, "a Kubernetes name: lower case, digits and inner hyphens")]
DottedName = Annotated[Text, matching(_DNS_NAME, "a Kubernetes name: lower case, digits, inner - and .")]
SidecarHost = Annotated[
    Text, matching(rf"(\*|{_DNS_LABEL})/(\*|(\*\.)?{_DNS_NAME})", "NAMESPACE/HOST, as in databases/*")
]
LabelKey = Annotated[
    str, matching(_QUALIFIED, f"a label's key: an optional domain and /, then {_WORD_ADVICE}")
]
LabelValue = Annotated[
    str, BeforeValidator(scalar_as_text), matching(f"({_WORD})?", f"a label's value: {_WORD_ADVICE}")
]
Quantity = Annotated[
    str, BeforeValidator(scalar_as_text), matching(_QUANTITY, "a quantity, as in 4, 500m or 16Gi")
]
Selector = Annotated[dict[LabelKey, LabelValue], Field(min_length=1)]
Labels = Map[dict[Annotated[LabelKey, AfterValidator(_check_not_reserved)], LabelValue]]
Resources = Annotated[
    Map[dict[Annotated[str, AfterValidator(_check_resource_name)], Quantity]], AfterValidator(_check_counts)
]


class InternalTraffic(Model):
    """A way in for the other pods of the tenant's namespace."""

    to: Selector
    """The labels of the pods that are called."""
    ports: Annotated[Many[Port], Field(min_length=1)]
    """The pods' ports, not their Service's."""
    service_accounts: Annotated[Many[DottedName], Field(min_length=1)] = ()
    """Who may call. Default: every pod of the namespace."""
    paths: Annotated[Many[PathPattern], Field(min_length=1)] = ()
    """Default: all, and protocols other than HTTP."""


class Upstream(Model):
    service: Host | None = None
    """A Service in the tenant's namespace, or a full host name. Default: the module's name."""
    port: Port = 80
    internal: Many[InternalTraffic] = ()


class Tls(Model):
    credential_name: DottedName | None = None
    """The certificate's Secret, in the gateway's namespace. Default: TENANT-tls."""
    hosts: Map[dict[Host, DottedName]] = {}
    """Custom hosts that have a certificate of their own: host to Secret."""


class Owner(Model):
    kind: Literal["User", "Group", "ServiceAccount"]
    name: Text
    namespace: Name | None = None
    """Of a service account. Default: the tenant's."""

    @model_validator(mode="before")
    @classmethod
    def _other_spellings(cls, value: Any) -> Any:
        if isinstance(value, str):
            kind, colon, name = value.partition(":")
            value = {kind: name} if colon and kind.lower() in _OWNER_KINDS else {"user": value}
        if not isinstance(value, dict):
            return value
        owner = {key: each for key, each in value.items() if key != "apiGroup"}
        short = [key for key in owner if key.lower() in _OWNER_KINDS]
        if len(short) == 1 and not owner.keys() & {"kind", "name"}:
            owner["kind"], owner["name"] = short[0], owner.pop(short[0])
        if isinstance(owner.get("kind"), str):
            owner["kind"] = _OWNER_KINDS.get(owner["kind"].lower(), owner["kind"])
        account = re.fullmatch(r"(system:serviceaccount:)?([^:/]+)[:/]([^:/]+)", str(owner.get("name")))
        if account and "namespace" not in owner and (account[1] or owner.get("kind") == "ServiceAccount"):
            owner |= {"kind": "ServiceAccount", "namespace": account[2], "name": account[3]}
        if isinstance(written := owner.get("name"), str):
            # An API server is told the tenant's name in lower case, and compares exactly.
            owner["name"] = re.sub(r"^extauthz:[^:]+", lambda found: found[0].lower(), written)
        return owner

    @model_validator(mode="after")
    def _is_someone(self) -> Self:
        if self.kind == "ServiceAccount" and not re.fullmatch(_DNS_NAME, self.name):
            raise ValueError(f"{self.name!r} is not a service account; write NAME or NAMESPACE/NAME")
        if self.kind != "ServiceAccount" and self.namespace:
            raise ValueError(f"a {self.kind} has no namespace; remove it")
        if self.name in _EVERYONE:
            raise ValueError(f"{self.name} would let other tenants in; name this tenant's own group")
        return self


def _owners_by_kind(value: Any) -> Any:
    """Reads {users: [...], groups: [...], serviceAccounts: [...]} as a list."""
    if isinstance(value, dict) and value.keys() <= {"users", "groups", "serviceAccounts"}:
        return [
            {"kind": kinds[:-1]} | (each if isinstance(each, dict) else {"name": each})
            for kinds, names in value.items()
            for each in (names if isinstance(names, list) else [] if names is None else [names])
        ]
    return value


_WrittenOwners = list[Owner | str | dict[str, str]] | dict[str, Any] | str | None
Owners = Annotated[Many[Owner], BeforeValidator(_owners_by_kind, json_schema_input_type=_WrittenOwners)]


class OwnService(Model):
    """The Service in front of extauthz itself."""

    name: Name = "extauthz"
    namespace: Name | None = None
    """Default: that of the kubernetes tenant source, else extauthz."""


class CertManager(Model):
    issuer: DottedName
    """It must be able to issue a wildcard, which with ACME takes DNS-01."""
    kind: Text = "ClusterIssuer"
    group: DottedName = "cert-manager.io"


class Gateway(Model):
    api: Literal["istio", "gatewayApi"] = "istio"
    """Whether hosts and routes are written as Istio's own resources, or as the Gateway API's."""
    envoy_filter: bool = False
    """Add the check by an EnvoyFilter, with no change to MeshConfig."""
    namespace: Name = "istio-system"
    """Where the ingress gateway's pods run."""
    selector: Selector = {"istio": "ingressgateway"}
    ingress_service: Name = "istio-ingressgateway"
    """The Service in front of those pods. Only the Gateway API needs it."""
    service_account: DottedName | None = None
    """The gateway's. Default: any in its namespace."""
    credential_name: DottedName = "extauthz-auth-tls"
    """The Secret with the auth host's certificate."""
    short_host_credential_name: DottedName = "extauthz-short-hosts"
    """The Secret with one certificate for all short hosts."""
    service: OwnService = OwnService()
    check_timeout: PositiveDuration = 25
    cluster_domain: DottedName = "cluster.local"
    http01: bool = False
    """Let ACME challenges on application hosts through to a solver's own route, never to an application."""
    shared_services: Many[SidecarHost] = ()
    """What tenants' sidecars know of beyond their own namespace and the gateway's, as NAMESPACE/HOST."""
    monitoring_namespaces: Many[Name] = ()
    """May read the sidecars' metrics, the service's among them."""
    cert_manager: CertManager | None = None
    """Ask cert-manager for each TLS Secret that has its default name."""
    publish_from: Name | None = None
    """The controller copies this namespace's labelled ConfigMaps and Secrets to each tenant's."""
