"""The settings that decide what the controller watches, and under which name it writes."""

from dataclasses import dataclass
from pathlib import Path

from extauthz.config.problems import InvalidConfig, Problem
from extauthz.config.schema.settings import Settings
from extauthz.controller.applying import MANAGER_PREFIX


@dataclass(frozen=True)
class Scope:
    folder: Path  # of the configuration file
    namespace: str  # of the Tenants and the Lease
    kubeconfig: str | None
    lease: str
    gateway_namespace: str
    publish_from: str | None

    @classmethod
    def of(cls, settings: Settings, folder: Path) -> "Scope":
        if not (source := settings.cluster):
            message = "the controller follows a cluster's Tenants; add - kubernetes: {namespace: extauthz}"
            raise InvalidConfig([Problem(("tenantSources",), message)])
        gateway = settings.gateway
        return cls(
            folder=folder,
            namespace=source.namespace.lower(),
            kubeconfig=source.kubeconfig_in(folder),
            lease=f"{gateway.service.name}-controller",
            gateway_namespace=gateway.namespace,
            publish_from=gateway.publish_from,
        )

    @property
    def field_manager(self) -> str:
        """It marks an object as this installation's, so that two in one cluster leave each other alone."""
        return f"{MANAGER_PREFIX}/{self.namespace}"
