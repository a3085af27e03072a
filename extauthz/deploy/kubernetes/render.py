"""`render kubernetes`: each tenant's namespace, its limits, and who owns it."""

from collections.abc import Iterator

from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.deploy.kubernetes import isolation
from extauthz.deploy.kubernetes.admission import admission_policies
from extauthz.deploy.layout import Layout
from extauthz.deploy.manifests import TENANT_LABEL, Object, in_order, manifest, present
from extauthz.deploy.yaml_text import to_yaml

OWNER_ROLE = "extauthz-tenant-owner"
FLUX_ACCOUNT = "flux"
DEFAULT_QUOTA = {
    # The applications get 16 CPUs and 64Gi. The rest is for 100 sidecars, which request 100m and 128Mi each.
    "requests.cpu": "26",
    "requests.memory": "77Gi",
    "requests.storage": "500Gi",
    "persistentvolumeclaims": "100",
    "pods": "100",
    # Either would be a way in that does not pass the gateway.
    "services.loadbalancers": "0",
    "services.nodeports": "0",
}

_CAPSULE = "capsule.clastix.io/v1beta2"
_RBAC = "rbac.authorization.k8s.io"
_READ = ["get", "list", "watch"]
_WRITE = [*_READ, "create", "update", "patch", "delete", "deletecollection"]
# Not the built-in `admin`: that can rewrite NetworkPolicies and Ingresses, and add-ons extend it.
_WRITABLE = {
    "": "configmaps persistentvolumeclaims pods pods/attach pods/exec pods/portforward "
    "secrets serviceaccounts services",
    "apps": "deployments deployments/scale replicasets statefulsets statefulsets/scale",
    "autoscaling": "horizontalpodautoscalers",
    "batch": "cronjobs jobs",
    "coordination.k8s.io": "leases",
    "policy": "poddisruptionbudgets",
    _RBAC: "rolebindings roles",  # Kubernetes lets nobody grant more than they hold
}
_READABLE = {
    "": "endpoints events limitranges pods/log resourcequotas",
    "discovery.k8s.io": "endpointslices",
    "events.k8s.io": "events",
    "networking.k8s.io": "networkpolicies",
    "security.istio.io": "authorizationpolicies peerauthentications",
}
_CONTAINER_REQUESTS = {"cpu": "100m", "memory": "128Mi"}
_CONTAINER_LIMITS = {"cpu": "1", "memory": "1Gi"}


def render_kubernetes(snapshot: Snapshot, *, capsule: bool = False) -> str:
    layout = Layout(snapshot)
    own = (each for tenant in layout.tenants for each in tenant_objects(layout, tenant, capsule=capsule))
    return to_yaml([*shared_objects(), *own])


def shared_objects() -> list[Object]:
    """What all tenants need. It is the same whichever tenants there are, and is applied before them."""
    return [_owner_role(), *admission_policies()]


def tenant_objects(layout: Layout, tenant: Tenant, *, capsule: bool = False) -> list[Object]:
    """One tenant's objects, in the order in which they are applied. They depend on no other tenant."""
    return list(_capsule_tenant(layout, tenant) if capsule else _namespace_objects(layout, tenant))


def _owner_role() -> Object:
    rules = [
        {"apiGroups": [group], "resources": resources.split(), "verbs": verbs}
        for verbs, groups in ((_WRITE, _WRITABLE), (_READ, _READABLE))
        for group, resources in groups.items()
    ]
    return manifest(f"{_RBAC}/v1", "ClusterRole", OWNER_ROLE, rules=rules)


def _namespace_objects(layout: Layout, tenant: Tenant) -> Iterator[Object]:
    def inside(api_version: str, kind: str, name: str, *, kept: bool = False, **body: object) -> Object:
        return manifest(api_version, kind, name, tenant.namespace, tenant=tenant.id, kept=kept, **body)

    namespace = manifest("v1", "Namespace", tenant.namespace, tenant=tenant.id, kept=True)
    namespace["metadata"]["labels"] |= _labels(tenant)
    yield namespace
    yield inside("v1", "ResourceQuota", "extauthz", kept=True, spec=_quota(tenant))
    yield inside("v1", "LimitRange", "extauthz", kept=True, spec=_limit_range(tenant))
    for name, spec in isolation.network_policies(layout, tenant).items():
        kept = name in ("extauthz", isolation.NO_METADATA)  # the others open something
        yield inside(isolation.NETWORK, "NetworkPolicy", name, kept=kept, spec=spec)
    yield inside("v1", "ServiceAccount", FLUX_ACCOUNT, automountServiceAccountToken=False)
    role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": OWNER_ROLE}
    # With no owners the binding stays, empty, so that applying it takes the last owner's rights away.
    for name, subjects in (("extauthz-flux", [_flux(tenant)]), ("extauthz-owners", _owners(tenant))):
        yield inside(f"{_RBAC}/v1", "RoleBinding", name, roleRef=role, subjects=subjects)


def _capsule_tenant(layout: Layout, tenant: Tenant) -> Iterator[Object]:
    owners = dict.fromkeys((each["kind"], _full_name(each)) for each in (*_owners(tenant), _flux(tenant)))
    labels = {key: {"managed": value} for key, value in _labels(tenant).items()}
    rule = {
        "quota": [{"name": "extauthz", **_quota(tenant)}],
        "enforce": {"action": "allow", "metadata": [{"kinds": ["Namespace"], "labels": labels}]},
    }
    spec = {
        "owners": [{"kind": kind, "name": name, "clusterRoles": [OWNER_ROLE]} for kind, name in owners],
        # Routes and Istio's policies know one namespace for each tenant. Capsule lets owners patch it, and
        # without managedMetadataOnly they could add a label that turns the sidecars off.
        "namespaceOptions": {"quota": 1, "managedMetadataOnly": True},
        "rules": [rule],
        "preventDeletion": tenant.spec.prevent_deletion,
    }
    yield manifest(_CAPSULE, "Tenant", tenant.id, tenant=tenant.id, kept=True, spec=spec)
    copied = [
        # Capsule picks the namespace, and manages the copies.
        each | {"metadata": {"name": each["metadata"]["name"]}}
        for each in _namespace_objects(layout, tenant)
        if each["kind"] in ("LimitRange", "NetworkPolicy")
    ]
    copies = {
        "tenantSelector": {"matchLabels": {TENANT_LABEL: tenant.id}},
        "resyncPeriod": "60s",
        "resources": [{"rawItems": copied}],
    }
    yield manifest(_CAPSULE, "GlobalTenantResource", tenant.id, tenant=tenant.id, kept=True, spec=copies)


def _full_name(subject: Object) -> str:
    prefix = f"system:serviceaccount:{subject['namespace']}:" if "namespace" in subject else ""
    return f"{prefix}{subject['name']}"


def _labels(tenant: Tenant) -> dict[str, str]:
    own = tenant.spec.labels
    # A privileged pod would give an owner the node, and with it every other tenant.
    labels = {TENANT_LABEL: tenant.id, "pod-security.kubernetes.io/enforce": "baseline"}
    if "istio.io/rev" not in own:  # which `istio-injection` would override
        labels["istio-injection"] = "enabled"
    return in_order(labels | own)


def _quota(tenant: Tenant) -> Object:
    own = tenant.spec.resources
    # To Kubernetes, `cpu` is another name for `requests.cpu`.
    defaults = {
        name: most for name, most in DEFAULT_QUOTA.items() if name.removeprefix("requests.") not in own
    }
    return {"hard": in_order(defaults | own)}


def _limit_range(tenant: Tenant) -> Object:
    """Under a quota, a container that does not state what is counted would be refused."""
    limits = {
        name: most for name, most in _CONTAINER_LIMITS.items() if f"limits.{name}" in tenant.spec.resources
    }
    return {"limits": [present(type="Container", defaultRequest=_CONTAINER_REQUESTS, default=limits)]}


def _flux(tenant: Tenant) -> Object:
    return {"kind": "ServiceAccount", "name": FLUX_ACCOUNT, "namespace": tenant.namespace}


def _owners(tenant: Tenant) -> list[Object]:
    return [
        {"kind": owner.kind, "name": owner.name, "namespace": owner.namespace or tenant.namespace}
        if owner.kind == "ServiceAccount"
        else {"apiGroup": _RBAC, "kind": owner.kind, "name": owner.name}
        for owner in tenant.spec.owners
    ]
