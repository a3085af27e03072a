"""Mistakes that take more than one key to see, within the settings or within one tenant."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from urllib.parse import urlsplit

from extauthz.config.compiling.inheritance import Raw, as_map
from extauthz.config.compiling.provider_checks import check_providers
from extauthz.config.compiling.rule_checks import check_platform_rules
from extauthz.config.compiling.secrets import ONLY_IN_CLUSTER, decode_key, secrets_of
from extauthz.config.compiling.short_host_checks import check_short_hosts
from extauthz.config.problems import KeyPath, Problem
from extauthz.config.schema.modules import ModuleSpec
from extauthz.config.schema.secrets import Secret
from extauthz.config.schema.settings import Bearer, Settings, TenantSpec
from extauthz.config.schema.store_location import parse_store_url
from extauthz.policy.http import hosts
from extauthz.policy.http.headers import IDENTITY_HEADERS, canonical

_RESERVED_HEADERS = {*IDENTITY_HEADERS, "authorization", "connection", "content-length", "cookie", "host"}
_RESERVED_HEADERS |= {"transfer-encoding", "upgrade"}
_RESERVED_PARAMETERS = {"client_id", "code_challenge", "code_challenge_method", "nonce", "redirect_uri"}
_RESERVED_PARAMETERS |= {"request", "request_uri", "response_type", "scope", "state"}


def check_settings(settings: Settings) -> Iterator[Problem]:
    url = urlsplit(settings.auth_url)
    if url.scheme == "http" and not hosts.is_loopback(url.hostname or ""):
        yield Problem(("authUrl",), "with http://, cookies travel unprotected; use https://", warning=True)
    for index, key in enumerate(settings.keys):
        yield from _check_literal(("keys", index), key, decode_key)
    yield from _check_literal(("store", "url"), settings.store.url, parse_store_url)
    for pattern in settings.unmanaged_hosts:
        if pattern.startswith("*.") and f".{settings.domain}".endswith(pattern[1:]):
            message = f"{pattern} would open the hosts of a tenant that is deleted; name narrower patterns"
            yield Problem(("unmanagedHosts",), message, warning=True)
    if len({settings.listen.web, settings.listen.grpc, settings.listen.admin}) < 3:
        yield Problem(("listen",), "web, grpc and admin each need an address of their own")
    if (reviews := settings.kubernetes_auth) and reviews.listen in dict(settings.listen).values():
        yield Problem(("kubernetesAuth", "listen"), "needs an address of its own")
    if settings.store.ca_file and str(settings.store.url).startswith(("redis:", "redis+")):
        yield Problem(("store", "caFile"), "has no effect without TLS; start store.url with rediss")
    if sum(source.kubernetes is not None for source in settings.tenant_sources) > 1:
        yield Problem(("tenantSources",), "only one kubernetes source is supported")
    yield from _check_module_names(settings.modules)
    for name, module in settings.modules.items():
        if module.hosts:
            yield Problem(("modules", name, "hosts"), "a host belongs to one tenant; move it there")
    yield from check_short_hosts(settings)
    yield from check_platform_rules(settings)


def _check_literal(path: KeyPath, secret: Secret, parse: Callable[[str], object]) -> Iterator[Problem]:
    try:
        if isinstance(secret, str):
            parse(secret)
    except ValueError as error:
        yield Problem(path, str(error))


def check_tenant(spec: TenantSpec, entry: Raw) -> Iterator[Problem]:
    yield from _check_login(spec, entry)
    yield from _check_verifiers(spec)
    yield from check_providers(spec)
    yield from _check_module_names(spec.modules)
    yield from _check_allowed_hosts(spec)
    for name, module in spec.modules.items():
        yield from _check_module(name, module, spec.modules)


def check_cluster_secrets(spec: TenantSpec, entry: Raw) -> Iterator[Problem]:
    """A resource in a cluster may inherit any secret, but cannot name the pod's files or variables."""
    for path, secret in secrets_of(spec):
        # A list, such as introspection, is never inherited.
        is_own = path[0] == "introspection" or path[-1] in reduce(
            lambda block, key: as_map(block.get(str(key))), path[:-1], entry
        )
        if is_own and (isinstance(secret, str) or not secret.secret_key_ref):
            yield Problem(path, "in a cluster, a secret is {secretKeyRef: {name: NAME, key: KEY}}")


def check_local_secrets(spec: TenantSpec) -> Iterator[Problem]:
    """Offline it is only a warning, since a folder of a cluster's resources is worth checking too."""
    for path, secret in secrets_of(spec):
        if not isinstance(secret, str) and secret.secret_key_ref:
            yield Problem(path, ONLY_IN_CLUSTER, warning=True)


def _check_login(spec: TenantSpec, entry: Raw) -> Iterator[Problem]:
    oidc = spec.oidc
    if oidc is None:
        keystone_only = spec.keystone and ("keystone" in entry or "oidc" in entry)  # not merely inherited
        if spec.modules and not (spec.token_verifiers() or spec.certificates or keystone_only):
            yield Problem((), "has no oidc with a clientId, so nobody can sign in", warning=True)
        return
    if not oidc.issuer:
        yield Problem(("oidc",), "needs an issuer, here or in defaults.oidc")
    elif "/.well-known/" in oidc.issuer:
        yield Problem(("oidc", "issuer"), "is the discovery URL; cut it before /.well-known")
    if not oidc.client_id:
        yield Problem(("oidc",), "needs a clientId")
    if "openid" not in " ".join(oidc.scopes).split():
        yield Problem(("oidc", "scopes"), "must include openid")
    if oidc.client_auth == "private_key_jwt" and not oidc.private_key:
        yield Problem(("oidc",), "needs a privateKey for private_key_jwt")
    elif oidc.client_auth in ("client_secret_basic", "client_secret_post") and not oidc.client_secret:
        yield Problem(("oidc",), f"needs a clientSecret for {oidc.client_auth}")
    elif oidc.client_id and not (oidc.client_auth or oidc.client_secret or oidc.private_key):
        message = "has no clientSecret or privateKey; for a public client, say so with clientAuth: none"
        yield Problem(("oidc",), message, warning=True)
    for name in sorted(_RESERVED_PARAMETERS.intersection(oidc.auth_params)):
        yield Problem(("oidc", "authParams", name), "is set by the service; remove it")


def _check_verifiers(spec: TenantSpec) -> Iterator[Problem]:
    for path, bearer in spec.token_verifiers():
        if bearer.claims.tenant is None and not bearer.require:
            message = "needs require: with tenant: null, any token of this issuer would be a member"
            yield Problem(path, message)
        if spec.oidc and spec.oidc.client_id in bearer.audience:
            message = "is the login client's id, so ID tokens would pass; give the API an audience of its own"
            yield Problem((*path, "audience"), message)
        if isinstance(bearer, Bearer) and not bearer.jwks_url and not hosts.is_secure_url(bearer.issuer):
            message = "must be https://, or http:// on loopback, unless jwksUrl is given"
            yield Problem((*path, "issuer"), message)
    if keystone := spec.keystone:
        if not keystone.url:
            yield Problem(("keystone",), "needs url")
        if not keystone.auth:
            yield Problem(("keystone",), "needs auth; credentials are not inherited for another url")
        if not keystone.user_claim:
            yield Problem(("keystone",), "needs userClaim")


def _check_allowed_hosts(spec: TenantSpec) -> Iterator[Problem]:
    for name, module in spec.modules.items():
        for index, host in enumerate(module.hosts):
            if "*" not in spec.allowed_hosts and not hosts.matches_any(host, spec.allowed_hosts):
                message = f"{host} is outside allowedHosts ({', '.join(spec.allowed_hosts) or 'none'})"
                yield Problem(("modules", name, "hosts", index), message)


def _check_module_names(names: Iterable[str]) -> Iterator[Problem]:
    seen: dict[str, str] = {}
    for name in names:
        if (first := seen.setdefault(name.lower(), name)) != name:
            yield Problem(("modules", name), f"differs from {first} only in case, which hosts ignore")


def _check_module(name: str, module: ModuleSpec, siblings: Mapping[str, ModuleSpec]) -> Iterator[Problem]:
    path = ("modules", name)
    taken = set(_RESERVED_HEADERS)
    if header := module.forward_token_header:
        if module.forward_token == "none":
            yield Problem((*path, "forwardTokenHeader"), "has no effect without forwardToken", warning=True)
        if canonical(header) in taken and header.lower() != "authorization":
            yield Problem((*path, "forwardTokenHeader"), f"{header} has another use; choose another name")
        taken.add(canonical(header))
    for header in module.headers:
        if canonical(header) in taken:
            yield Problem((*path, "headers", header), "this header has another use; choose another name")
        taken.add(canonical(header))
    for other, sibling in siblings.items() if module.per_user else ():
        service = sibling.upstream.service or other.lower()
        if other != name and service.startswith(f"{name.lower()}-"):
            message = f"a user's instance {name}-SLUG could get the name of the service {service}; rename one"
            yield Problem((*path, "perUser"), message)
