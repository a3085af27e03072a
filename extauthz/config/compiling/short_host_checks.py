"""A short host must be nobody else's host."""

from collections.abc import Iterator

from extauthz.config.problems import Problem
from extauthz.config.schema.settings import Settings, TenantSpec


def check_short_hosts(settings: Settings) -> Iterator[Problem]:
    taken = {settings.auth_host: "the auth host"}
    taken |= dict.fromkeys(settings.unmanaged_hosts, "one of unmanagedHosts")
    for name, module in settings.modules.items():
        if not (host := module.short_host):
            continue
        path, below = ("modules", name, "shortHost"), host.removesuffix(f".{settings.domain}")
        if host in taken:
            yield Problem(path, f"{host} is {taken[host]}; choose another")
        elif below != host and "." in below:
            message = (
                f"{host} is under the name of a tenant; choose one like {name.lower()}.{settings.domain}"
            )
            yield Problem(path, message)
        taken[host] = f"the short host of {name}"
    if settings.default_tenant and not settings.short_hosts:
        yield Problem(("defaultTenant",), "has no effect, since no module has a shortHost", warning=True)


def check_custom_hosts(spec: TenantSpec, settings: Settings) -> Iterator[Problem]:
    for name, module in spec.modules.items():
        for index, host in enumerate(module.hosts):
            if host in settings.short_hosts:
                message = f"{host} is a short host, which all tenants share; choose another"
                yield Problem(("modules", name, "hosts", index), message)
