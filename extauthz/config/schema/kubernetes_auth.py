"""The shape of `kubernetesAuth`, and of a line of its ABAC file."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, StrictBool, model_validator

from extauthz.config.schema.fields import Address, Label, Model, Text, matching, split_address
from extauthz.policy.callers import SYSTEM
from extauthz.policy.http import hosts

PREFIX = "extauthz:"  # of every user and group that an API server is told of
ANY = "*"


class KubernetesAuth(Model):
    listen: Address = "127.0.0.1:9003"
    cert_file: Text | None = None
    key_file: Text | None = None
    client_ca_file: Text | None = None
    """A CA that signs the API server's client certificate, and no other."""
    module: Label = "kubernetes"
    """A caller must be allowed on this module of their own tenant."""
    abac_file: Text | None = None

    @property
    def port(self) -> int:
        return split_address(self.listen)[1]

    @property
    def is_loopback(self) -> bool:
        return hosts.is_loopback(split_address(self.listen)[0])

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if not self.is_loopback and not (self.cert_file and self.key_file and self.client_ca_file):
            raise ValueError("needs certFile, keyFile and clientCaFile, unless listen is on loopback")
        if bool(self.cert_file) != bool(self.key_file) or (self.client_ca_file and not self.cert_file):
            raise ValueError("TLS needs both certFile and keyFile")
        return self


_Tenant = Annotated[Text, matching(rf"\*|{hosts.LABEL}", "a tenant's name, or *"), AfterValidator(str.lower)]
_Namespace = Annotated[
    str, matching(r"\*|[a-z0-9-]{0,63}", "a namespace: lower case, digits and hyphens, or *")
]


class AbacSpec(Model):
    """As in Kubernetes, a key that is absent matches only what is empty, and * matches anything."""

    tenant: _Tenant = SYSTEM
    user: str = ""
    group: str = ""
    readonly: StrictBool = False
    api_group: str = ""
    resource: str = ""
    namespace: _Namespace = ""
    non_resource_path: str = ""

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        if not (self.user or self.group):
            raise ValueError('needs a user or a group; "user": "*" is everybody in the tenant')
        if not (self.resource or self.non_resource_path):
            raise ValueError('needs a resource or a nonResourcePath; "*" is all of them')
        if "/" in self.resource:
            raise ValueError("a resource has no slash; it covers its subresources")
        for name in (self.user, self.group):
            if name.startswith(PREFIX) and (named := name.split(":")[1]) != self.tenant:
                raise ValueError(
                    f'{name} is not of the line\'s tenant, {self.tenant}; add "tenant": "{named}", '
                    "and write the name in lower case or without its prefix"
                )
        return self


class AbacLine(Model):
    api_version: Literal["abac.authorization.kubernetes.io/v1beta1"]
    kind: Literal["Policy"]
    spec: AbacSpec
