"""The shape of a module, in the catalogue or in a tenant."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_serializer, model_validator

from extauthz.config.schema.cluster import Upstream
from extauthz.config.schema.fields import (
    Caption,
    HeaderName,
    Host,
    Many,
    Map,
    Method,
    Model,
    Origin,
    OwnerPattern,
    PathPattern,
    PositiveDuration,
    Text,
    UrlWithQuery,
)
from extauthz.config.schema.rules import Values
from extauthz.config.schema.secrets import Secret
from extauthz.policy.http.paths import check_owner_pattern


class PublicPath(Model):
    path: PathPattern
    methods: Annotated[Many[Method], Field(min_length=1)] = ()


def path_shorthand(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


class NamedMembers(Model):
    """As in a rule, a member must match every key that is given."""

    users: Values = ()
    groups: Values = ()

    @model_validator(mode="after")
    def _names_somebody(self) -> Self:
        if not (self.users or self.groups):
            raise ValueError("names nobody; give users or groups")
        return self


class OwnerPath(Model):
    path: OwnerPattern
    unless: NamedMembers | None = None
    """Members who may open these paths whoever owns them."""

    @model_serializer
    def _as_written(self) -> Any:
        if self.unless is None:
            return self.path
        return {"path": self.path, "unless": self.unless.model_dump(mode="json", exclude_defaults=True)}


def _owner_shorthand(value: Any) -> Any:
    # A bare pattern is checked here, so that its mistake is not reported under a key that was never written.
    return {"path": check_owner_pattern(value)} if isinstance(value, str) else value


class Provision(Model):
    url: UrlWithQuery
    secret: Secret


class PerUser(Model):
    routing: Literal["header", "path"]
    provision: Provision | None = None


class ModuleSpec(Model):
    title: Caption | None = None
    """What pages call the module. Default: its name."""
    permission: Text | None = None
    """What the permissions claim must hold. Default: the module's name. null: every member."""
    public_paths: Many[
        Annotated[PublicPath, BeforeValidator(path_shorthand, json_schema_input_type=str | PublicPath)]
    ] = ()
    read_paths: Many[PathPattern] = ()
    """Where a POST only reads, and so passes while the tenant is cordoned."""
    forward_token: Literal["none", "idToken", "accessToken"] = "none"
    forward_token_header: HeaderName | None = None
    hosts: Many[Host] = ()
    allowed_origins: Many[Origin] = ()
    headers: Map[dict[HeaderName, Text]] = {}
    """Extra headers: name to claim."""
    per_user: PerUser | None = None
    owner_paths: Many[
        Annotated[OwnerPath, BeforeValidator(_owner_shorthand, json_schema_input_type=str | OwnerPath)]
    ] = ()
    keystone_project: Text | None = None
    upstream: Upstream = Upstream()
    max_stream_duration: PositiveDuration = 3600


class CatalogueModule(ModuleSpec):
    short_host: Host | None = None
    """One host for all tenants. The request's credential says which tenant it is for."""
