"""The configuration's shape. What needs more than one key to judge is in `checks`."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, model_validator

from extauthz.config.schema.authorizer import Authorizer
from extauthz.config.schema.branding import Branding
from extauthz.config.schema.cluster import Gateway, Labels, Owners, Resources, Tls
from extauthz.config.schema.envoy import EnvoySettings
from extauthz.config.schema.fields import (
    Address,
    Caption,
    Count,
    Duration,
    HeaderPattern,
    Host,
    HostBound,
    HostPattern,
    IssuerUrl,
    KeysUrl,
    Label,
    Many,
    Map,
    Model,
    Origin,
    Port,
    PositiveDuration,
    ProxyUrl,
    Text,
    Url,
    UrlWithQuery,
)
from extauthz.config.schema.kubernetes_auth import KubernetesAuth
from extauthz.config.schema.modules import CatalogueModule, ModuleSpec, path_shorthand
from extauthz.config.schema.rules import Rules, Values
from extauthz.config.schema.secrets import Secret

API_VERSION = "extauthz.dev/v1"


class Oidc(Model):
    issuer: IssuerUrl | None = None
    former_issuers: Many[Text] = ()
    """Earlier addresses of the same provider. A subject from there keeps its user id."""
    client_id: Text | None = None
    client_secret: Secret | None = None
    client_auth: Literal["client_secret_basic", "client_secret_post", "private_key_jwt", "none"] | None = None
    private_key: Secret | None = None
    private_key_id: Text | None = None
    assertion_audience: Literal["tokenEndpoint", "issuer"] = "tokenEndpoint"
    """The audience of a private_key_jwt assertion."""
    scopes: Many[Text] = ("openid", "profile", "email")
    auth_params: Map[dict[Text, Text]] = {}
    clock_skew: Duration = 60
    ca_file: Text | None = None
    internal_url: Origin | None = None
    """Replaces the issuer's origin in the service's own calls."""
    proxy: ProxyUrl | None = None
    """An outbound HTTP proxy for the service's own HTTPS calls."""
    revoke_tokens: bool = True
    """Whether a logout revokes the refresh token."""
    end_session: bool = True
    """Whether a logout also ends the user's session at the provider."""
    signed_out_url: UrlWithQuery | None = None
    """Where a logout ends. Default: the service's own page."""
    user_info: bool = True
    """Whether claims are also read from the UserInfo endpoint."""
    trust_client_assignment: bool = False
    """The provider itself limits who may use this tenant's client."""


class ClaimNames(Model):
    user: Text = "name"
    subject: Text = "sub"
    tenant: Text | None = "current_tenant"
    permissions: Text | None = "permissions"
    groups: Text | None = "groups"
    email: Text | None = "email"


class SessionLimits(Model):
    idle_timeout: PositiveDuration = 8 * 3600
    max_age: PositiveDuration = 7 * 86400
    refresh_interval: PositiveDuration = 5 * 60
    outage_grace: Duration = 0
    """How long past a due refresh a session is served while its provider is down or throttling."""


class PersonalTokens(Model):
    max_age: PositiveDuration = 30 * 86400
    """The longest life that a member can give a token."""


class Quota(Model):
    requests_per_second: Count = 10_000
    anonymous_requests_per_second: Count | None = None
    """Default: requestsPerSecond."""
    logins_per_second: Count | None = None
    """Default: requestsPerSecond, 500 at most."""
    sessions_per_user: Count = 50
    users: Count = 100_000


class TokenVerifier(Model):
    """What holds for an access token, whether its signature or its provider vouches for it."""

    audience: Values
    audience_claim: Literal["aud", "client_id"] = "aud"
    """The claim that must hold an audience. Cognito's access tokens have only client_id."""
    ca_file: Text | None = None
    proxy: ProxyUrl | None = None
    claims: ClaimNames = ClaimNames()
    require: Map[dict[Text, Values]] = {}
    permissions: Many[Text] = ()
    same_users: bool = False


class Bearer(TokenVerifier):
    issuer: Text
    jwks_url: KeysUrl | None = None


class Introspection(TokenVerifier):
    url: KeysUrl
    """The provider's introspection endpoint (RFC 7662)."""
    issuer: Text | None = None
    """If given, the answer's iss must be this."""
    client_id: Text
    client_secret: Secret
    client_auth: Literal["client_secret_basic", "client_secret_post"] = "client_secret_basic"
    cache_ttl: Duration = 60


class KeystoneAuth(Model):
    username: Text
    password: Secret
    user_domain: Text = "Default"


class KeystoneSpec(Model):
    url: Url | None = None
    ca_file: Text | None = None
    auth: KeystoneAuth | None = None
    domain: Text | None = None
    user_claim: Text | None = None
    cache_ttl: Duration = 60
    same_users: bool = False

    @property
    def api_url(self) -> str:
        return (self.url or "").rstrip("/").removesuffix("/v3") + "/v3"


class Certificates(Model):
    ca_file: Text
    same_users: bool = False


class Defaults(Model):
    state: Literal["active", "cordoned", "suspended"] = "active"
    oidc: Oidc | None = None
    claims: ClaimNames = ClaimNames()
    session: SessionLimits = SessionLimits()
    personal_tokens: PersonalTokens | None = None
    """Lets members make tokens for scripts."""
    quota: Quota = Quota()
    keystone: KeystoneSpec | None = None
    authorizer: Authorizer | None = None
    tls: Tls = Tls()
    owners: Owners = ()
    resources: Resources = {}
    labels: Labels = {}
    allowed_hosts: Many[HostBound] = ("*",)
    """Names and *.suffix patterns that bound the modules' hosts. * allows any host."""


class TenantSpec(Defaults, Rules):
    title: Caption | None = None
    """What pages call the tenant. Default: its name."""
    contact: Caption | None = None
    """Whom to ask for access: an email address, a URL or a few words."""
    uid: Text | None = None
    claim_value: Text | None = None
    modules: Map[dict[Label, ModuleSpec]] = {}
    bearer: Many[Bearer] = ()
    introspection: Many[Introspection] = ()
    certificates: Certificates | None = None
    namespace: Label | None = None
    prevent_deletion: bool = False
    """The API server refuses to delete this Tenant."""

    def token_verifiers(self) -> list[tuple[tuple[str, int], Bearer | Introspection]]:
        """Each with its place in the tenant."""
        return [
            *((("bearer", index), each) for index, each in enumerate(self.bearer)),
            *((("introspection", index), each) for index, each in enumerate(self.introspection)),
        ]


class StoreSpec(Model):
    url: Secret = "memory://"
    """memory://, redis://, rediss://, or redis[s]+sentinel://host:port,host:port/name[/db]."""
    username: Text | None = None
    password: Secret | None = None
    sentinel_username: Text | None = None
    sentinel_password: Secret | None = None
    ca_file: Text | None = None
    cert_file: Text | None = None
    key_file: Text | None = None
    timeout: PositiveDuration = 2
    cache_size: Annotated[int, Field(ge=0, strict=True)] = 20_000
    """How many session cookies each process remembers."""


class Listen(Model):
    web: Address = "127.0.0.1:9000"
    grpc: Address = "127.0.0.1:9001"
    admin: Address = "127.0.0.1:9002"


class CredentialFile(Model):
    path: Text
    same_users: bool = False


CredentialFileOrPath = Annotated[
    CredentialFile, BeforeValidator(path_shorthand, json_schema_input_type=str | CredentialFile)
]


class KubernetesSource(Model):
    namespace: Label
    kubeconfig: Text | None = None
    """Default: the pod's service account, else $KUBECONFIG."""

    def kubeconfig_in(self, folder: Path) -> str | None:
        return str(folder / self.kubeconfig) if self.kubeconfig else None


class TenantSource(Model):
    directory: Text | None = None
    kubernetes: KubernetesSource | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.directory is None) == (self.kubernetes is None):
            raise ValueError("a source is {directory: PATH} or {kubernetes: {namespace: NAME}}")
        return self


class Logging(Model):
    allows: bool = False
    """Also write a line for each allowed request."""


class Tracing(Model):
    endpoint: Url
    """An OTLP/HTTP collector, as in http://otel-collector:4318."""


class Platform(Rules):
    authorizer: Authorizer | None = None


class Settings(Model):
    """Everything but the tenants."""

    version: Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)]
    domain: Host
    auth_url: Origin
    app_port: Port | None = None
    keys: Annotated[Many[Secret], Field(min_length=1)]
    store: StoreSpec = StoreSpec()
    listen: Listen = Listen()
    unmanaged_hosts: Many[HostPattern] = ()
    remove_headers: Many[HeaderPattern] = ()
    modules: Map[dict[Label, CatalogueModule]] = {}
    default_tenant: Label | None = None
    """The tenant of a credential on a short host that names none."""
    kubernetes_auth: KubernetesAuth | None = None
    defaults: Defaults = Defaults()
    platform: Platform = Platform()
    token_file: CredentialFileOrPath | None = None
    basic_auth_file: CredentialFileOrPath | None = None
    trust_forwarded_client_cert: bool = False
    """The gateway replaces every client's x-forwarded-client-cert with what its own handshake saw."""
    tenant_sources: Many[TenantSource] = ()
    branding: Branding = Branding()
    log: Logging = Logging()
    tracing: Tracing | None = None
    gateway: Gateway = Gateway()
    envoy: EnvoySettings = EnvoySettings()

    @property
    def auth_host(self) -> str:
        return (urlsplit(self.auth_url).hostname or "").removesuffix(".")

    @property
    def cluster(self) -> KubernetesSource | None:
        return next((source.kubernetes for source in self.tenant_sources if source.kubernetes), None)

    @cached_property
    def short_hosts(self) -> dict[str, str]:
        """Each host's module, in lower case."""
        return {each.short_host: name.lower() for name, each in self.modules.items() if each.short_host}


class ConfigFile(Settings):
    tenants: Map[dict[Label, TenantSpec]] = {}
