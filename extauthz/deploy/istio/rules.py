"""What a module's hosts route to, whichever API writes it down.

The check follows a change within a second, and the routes may lag behind it. So a rule that forwards matches
only the tenant and module that the check has named, and whatever else arrives gets 503. A rule's name is all
that an EnvoyFilter can find it by. Rules that need the same patch share a name, so that one patch serves
every tenant.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from extauthz.config.schema.modules import ModuleSpec
from extauthz.config.snapshot import Tenant
from extauthz.deploy.gateway_parts import OUT_OF_DATE_TEXT
from extauthz.deploy.layout import Layout
from extauthz.deploy.manifests import as_label

OUT_OF_DATE = "out-of-date"
NO_MODULE = "no-module"
TO_HTTPS = "to-https"
AUTH = "auth"
INSTANCES = "instances"
USUAL_STREAM_LIMIT = ModuleSpec().max_stream_duration  # its patch is always rendered
# The rules that answer by themselves, with their status and text.
ANSWERS = {OUT_OF_DATE: (503, OUT_OF_DATE_TEXT), NO_MODULE: (404, "Nothing is routed at this address.")}


@dataclass(frozen=True)
class Forward:
    name: str
    host: str
    port: int
    headers: dict[str, str] = field(default_factory=dict)  # that must have these values
    needs_slug: bool = False


@dataclass(frozen=True, order=True)
class InstanceShape:
    """All that the patch of a per-user rule needs to know, beyond the headers that the rule has matched."""

    namespace: str  # with * in place of the tenant's id
    port: int
    seconds: int

    @classmethod
    def of(cls, tenant: Tenant, module: ModuleSpec) -> "InstanceShape":
        namespace = tenant.namespace.replace(tenant.id, "*", 1)
        return cls(namespace, module.upstream.port, module.max_stream_duration)

    @classmethod
    def usual(cls, module: ModuleSpec) -> "InstanceShape":
        return cls("*", module.upstream.port, module.max_stream_duration)

    def rule_name(self, layout: Layout) -> str:
        namespace = "" if self.namespace == "*" else f"-{self.namespace.replace('*', '.')}"
        return f"{rule_name(layout, INSTANCES)}-{as_label(f'{self.port}-{self.seconds}s{namespace}')}"


def rule_name(layout: Layout, purpose: str) -> str:
    return f"{layout.gateway.service.name}-{purpose}"


def stream_rule_name(layout: Layout, seconds: int) -> str:
    return rule_name(layout, f"streams-{seconds}s")


def auth_rule(layout: Layout) -> Forward:
    return Forward(rule_name(layout, AUTH), layout.service_host, layout.web_port)


def module_rules(layout: Layout, tenant: Tenant, name: str, module: ModuleSpec) -> list[Forward]:
    """The most specific comes first. A public path has no slug, and goes to the module's own upstream."""
    upstream = layout.host_of(module.upstream.service or name, tenant.namespace), module.upstream.port
    checked = {"x-tenant-id": tenant.id, "x-module-id": name}
    to_upstream = Forward(stream_rule_name(layout, module.max_stream_duration), *upstream, checked)
    if not module.per_user:
        return [to_upstream]
    instances = InstanceShape.of(tenant, module).rule_name(layout)
    if not _has_stream_rule(name, module):
        return [Forward(instances, *upstream, checked)]
    return [Forward(instances, *upstream, checked, needs_slug=True), to_upstream]


def stream_limits(modules: Mapping[str, ModuleSpec]) -> set[int]:
    """Of these modules' rules to their own upstream."""
    return {each.max_stream_duration for name, each in modules.items() if _has_stream_rule(name, each)}


def instance_shapes(tenant: Tenant) -> set[InstanceShape]:
    return {InstanceShape.of(tenant, module) for module in tenant.spec.modules.values() if module.per_user}


def _has_stream_rule(name: str, module: ModuleSpec) -> bool:
    """The patch of a per-user rule can name the module's own Service too, if it has the module's name."""
    return not module.per_user or module.upstream.service not in (None, name.lower())
