"""What renders well, and will still not do what its author expects."""

from collections.abc import Iterator

from extauthz.deploy.layout import Layout, port_warnings
from extauthz.policy.http.hosts import matches_any


def gateway_warnings(layout: Layout) -> Iterator[str]:
    settings = layout.settings
    yield from port_warnings(settings)
    for tenant in layout.tenants:
        for site in tenant.sites:
            if matches_any(site.host, settings.unmanaged_hosts):
                yield (
                    f"unmanagedHosts also covers {site.host}; if its tenant is ever deleted or invalid, "
                    "a route that this version did not render is open to anyone. Narrow that entry"
                )
        wildcard = layout.wildcard(tenant)
        for host in settings.unmanaged_hosts:
            if host.endswith(wildcard[1:]):
                yield (
                    f"the unmanaged host {host} lies under {wildcard}, whose server takes it from a Gateway "
                    "that has only * or a wider wildcard. List it by name in its own Gateway"
                )
