"""Where everything lives in the cluster."""

from collections.abc import Collection, Iterator
from functools import cached_property
from urllib.parse import urlsplit

from extauthz.config.problems import InvalidConfig, Problem
from extauthz.config.schema.fields import split_address
from extauthz.config.schema.modules import ModuleSpec
from extauthz.config.schema.settings import Settings
from extauthz.config.snapshot import Snapshot, Tenant
from extauthz.deploy.manifests import in_order
from extauthz.policy.http.hosts import matches_any

HTTP_PORT, HTTPS_PORT = 80, 443

_SYSTEM_NAMESPACES = {"capsule-system", "cert-manager", "default", "flux-system", "istio-system"}
# A Service's name has 63 characters, of which a hyphen and a slug take 33.
_PER_USER_MODULE_CHARACTERS = 30


def service_namespace(settings: Settings) -> str:
    return settings.gateway.service.namespace or tenants_namespace(settings) or "extauthz"


def tenants_namespace(settings: Settings) -> str | None:
    """Where the Tenant resources are, if the service reads them from a cluster."""
    return settings.cluster.namespace.lower() if settings.cluster else None


def modules_of(tenant: Tenant) -> list[tuple[str, ModuleSpec]]:
    return sorted((name.lower(), module) for name, module in tenant.spec.modules.items())


def public_ports(settings: Settings) -> tuple[int, int]:
    """That of the applications, and that of the auth host."""
    url = urlsplit(settings.auth_url)
    usual = HTTPS_PORT if url.scheme == "https" else HTTP_PORT
    return settings.app_port or usual, url.port or usual


def port_warnings(settings: Settings) -> Iterator[str]:
    app_port, auth_port = public_ports(settings)
    if not settings.app_port and auth_port != app_port:
        yield (
            f"authUrl has the port {auth_port}, but applications are served on {app_port}. "
            f"Set appPort to {auth_port} if they share it, or to {app_port} if this is meant"
        )


def own_certificate(tenant: Tenant) -> str:
    return f"{tenant.id}-tls"


class Layout:
    """Raises InvalidConfig for a tenant that can be served, but not laid out in a cluster.

    With `lenient`, such a tenant is left out of `tenants` and explained in `problems`. Where two tenants want
    one namespace, one of the ids in `established` keeps it.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        *,
        gateway_api: bool = False,
        lenient: bool = False,
        established: Collection[str] = (),
    ) -> None:
        self.settings = settings = snapshot.settings
        self.gateway = settings.gateway
        self.gateway_labels = in_order(self.gateway.selector)
        self.gateway_api = gateway_api or self.gateway.api == "gatewayApi"
        self.auth_host = snapshot.auth_host
        self._tenant_at = snapshot.tenant_at
        self.secure = settings.auth_url.startswith("https:")
        self.app_port, self.auth_port = public_ports(settings)
        self.tenants = [snapshot.tenants[name] for name in sorted(snapshot.tenants)]
        self.service_namespace = service_namespace(settings)
        self.service_host = self.host_of(self.gateway.service.name, self.service_namespace)
        self.service_labels = {"app.kubernetes.io/name": self.gateway.service.name}
        self.web_port = split_address(settings.listen.web)[1]
        self.grpc_port = split_address(settings.listen.grpc)[1]
        problems = [*self._namespace_problems(established), *self._module_problems()]
        if problems and not lenient:
            raise InvalidConfig([problem for _, problem in problems])
        self.problems: dict[str, list[Problem]] = {}  # by tenant id
        for tenant, problem in problems:
            self.problems.setdefault(tenant.id, []).append(problem)
        self.tenants = [tenant for tenant in self.tenants if tenant.id not in self.problems]

    def redirects_to_https(self, port: int) -> bool:
        """Whether the hosts that are served on `port` also answer on port 80, with a redirect."""
        return self.secure and port == HTTPS_PORT

    @cached_property
    def redirected_domain(self) -> str | None:
        """`*.DOMAIN`, if one redirect to https can serve all tenants. It would take port 80 from an unmanaged
        host under the domain."""
        wildcard = f"*.{self.settings.domain}"
        unmanaged = self.settings.unmanaged_hosts
        is_shared = matches_any(wildcard, unmanaged) or any(matches_any(h, (wildcard,)) for h in unmanaged)
        return wildcard if self.redirects_to_https(self.app_port) and not is_shared else None

    def has_own_redirect(self, tenant: Tenant, host: str) -> bool:
        """A host with its own certificate always has one, which stays beside an ACME solver's route."""
        if (domain := self.redirected_domain) and host.endswith(domain[1:]):
            return host in tenant.spec.tls.hosts
        return self.redirects_to_https(self.app_port)

    def wildcard(self, tenant: Tenant) -> str:
        return f"*.{tenant.id}.{self.settings.domain}"

    def home_hosts(self, tenant: Tenant) -> list[str]:
        """TENANT.domain, if the check sends it on to the home page. The wildcard does not cover it."""
        host = f"{tenant.id}.{self.settings.domain}"
        return [host] if self._tenant_at(host) else []

    def certificates_of(self, tenant: Tenant) -> dict[str, str]:
        """The TLS Secret of the tenant's wildcard and of each of its hosts."""
        tls = tenant.spec.tls
        usual = tls.credential_name or own_certificate(tenant)
        hosts = (self.wildcard(tenant), *(site.host for site in tenant.sites), *self.home_hosts(tenant))
        return {host: tls.hosts.get(host, usual) for host in hosts}

    @cached_property
    def certificate_users(self) -> dict[str, list[Tenant]]:
        """The tenants that each TLS Secret serves."""
        users: dict[str, list[Tenant]] = {}
        for tenant in self.tenants:
            for secret in dict.fromkeys(self.certificates_of(tenant).values()):
                users.setdefault(secret, []).append(tenant)
        return users

    def host_of(self, service: str, namespace: str) -> str:
        if "." not in service:
            service = f"{service}.{namespace}.svc"
        return f"{service}.{self.gateway.cluster_domain}" if service.endswith(".svc") else service

    def _namespace_problems(self, established: Collection[str]) -> Iterator[tuple[Tenant, Problem]]:
        taken = dict.fromkeys((*_SYSTEM_NAMESPACES, *self.gateway.monitoring_namespaces), "the platform's")
        if self.gateway.publish_from:
            taken[self.gateway.publish_from] = "the platform's"
        taken[tenants_namespace(self.settings) or self.service_namespace] = "extauthz's own"
        taken |= {self.service_namespace: "extauthz's own", self.gateway.namespace: "the gateway's"}
        for tenant in sorted(self.tenants, key=lambda each: each.id not in established):
            namespace = tenant.namespace
            if whose := "Kubernetes' own" if namespace.startswith("kube-") else taken.get(namespace):
                fix = f"give this tenant one of its own, as in namespace: {f'tenant-{tenant.id}'[:63]}"
                message = f"{namespace} is {whose} namespace; {fix}"
                yield tenant, Problem(("tenants", tenant.name, "namespace"), message)
            taken.setdefault(namespace, f"tenant {tenant.name}'s")

    def _module_problems(self) -> Iterator[tuple[Tenant, Problem]]:
        for tenant in self.tenants:
            for name, module in tenant.spec.modules.items():
                if module.per_user and len(name) > _PER_USER_MODULE_CHARACTERS:
                    message = (
                        f"{name}-SLUG can be too long for a Service's name; "
                        f"give the module a name of {_PER_USER_MODULE_CHARACTERS} characters at most"
                    )
                    yield tenant, Problem(("tenants", tenant.name, "modules", name, "perUser"), message)
