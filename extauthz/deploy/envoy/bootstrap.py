"""Puts the parts together, after checking that the `envoy` keys fit the rest of the configuration."""

from collections.abc import Iterator

import yaml
from envoy_data_plane.envoy.config.bootstrap.v3 import Bootstrap

from extauthz.config.problems import InvalidConfig, Problem
from extauthz.config.schema.fields import split_address
from extauthz.config.snapshot import Snapshot
from extauthz.deploy.envoy.api import Fields, build, socket_address
from extauthz.deploy.envoy.listeners import listener
from extauthz.deploy.envoy.routes import Routing
from extauthz.policy.http import hosts

_HEADING = "# Written by `extauthz render envoy`. Change the configuration and render again.\n"
_PLAIN_TEXT = "# This listener speaks plain HTTP: end TLS in front of it, or set envoy.tls.\n"


def render_envoy(snapshot: Snapshot) -> str:
    if problems := list(_problems(snapshot)):
        raise InvalidConfig(problems)
    settings = snapshot.settings
    routing = Routing(snapshot)
    fields: Fields = {
        "static_resources": {"listeners": [listener(settings, routing)], "clusters": routing.clusters}
    }
    if settings.envoy.admin:
        fields["admin"] = {"address": socket_address(*split_address(settings.envoy.admin))}
    lacks_tls = settings.auth_url.startswith("https:") and not settings.envoy.tls
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    document: str = yaml.dump(build(Bootstrap, fields), Dumper=dumper, sort_keys=False)
    return _HEADING + (_PLAIN_TEXT if lacks_tls else "") + document


def _problems(snapshot: Snapshot) -> Iterator[Problem]:
    settings = snapshot.settings
    if settings.envoy.tls and not settings.auth_url.startswith("https:"):
        yield Problem(("envoy", "tls"), "needs an https:// authUrl, or browsers are sent to plain HTTP")
    for host in settings.envoy.unmanaged_upstreams:
        key = ("envoy", "unmanagedUpstreams", host)
        if host in snapshot.sites or host in settings.short_hosts or host == snapshot.auth_host:
            yield Problem(key, "is the auth host or an application's host, and has its route already")
        elif not hosts.matches_any(host, settings.unmanaged_hosts):
            yield Problem(key, "is not covered by unmanagedHosts, so the check would refuse it")
    for name, modules in settings.envoy.instances.items():
        tenant = snapshot.tenants.get(name.lower())
        if not tenant:
            yield Problem(("envoy", "instances", name), "is not a tenant")
            continue
        per_user = {module.lower() for module, spec in tenant.spec.modules.items() if spec.per_user}
        for module, slugs in modules.items():
            if module.lower() not in per_user:
                yield Problem(("envoy", "instances", name, module), f"is not a perUser module of {name}")
            for slug in slugs:
                if slug != slug.lower():
                    message = "is not a slug; X-User-Slug is always in lower case"
                    yield Problem(("envoy", "instances", name, module, slug), message)
