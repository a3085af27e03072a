"""The keys that only `render envoy` reads. All are optional."""

import ipaddress
from typing import Annotated

from pydantic import Field

from extauthz.config.schema.fields import (
    Address,
    HostPattern,
    Label,
    Many,
    Map,
    Model,
    Port,
    Text,
    accepted_by,
    satisfying,
    split_address,
)
from extauthz.policy.http import hosts


def is_ip(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def split_endpoint(value: str) -> tuple[str, int]:
    host, _, port = value.rpartition(":")
    if hosts.normalize(value) and host and port.isdecimal() and 0 < int(port) < 65536:
        name = host.strip("[]")
        if name == host or is_ip(name):
            return name, int(port)
    raise ValueError(f"{value!r} is not an endpoint; write host:port, as in 10.0.0.7:8080 or app.internal:80")


_IpOnly = satisfying(is_ip, "is not an IP address; write it with no port, as in 0.0.0.0")
_OnLoopback = satisfying(
    lambda address: hosts.is_loopback(split_address(address)[0]),
    "is not on loopback; Envoy's admin interface has no access control",
)
Endpoint = Annotated[str, accepted_by(split_endpoint)]


class Replica(Model):
    grpc: Endpoint
    web: Endpoint


class ServerCertificate(Model):
    cert_file: Text
    key_file: Text


class EnvoyTls(Model):
    certificates: Annotated[Many[ServerCertificate], Field(min_length=1)]
    """Chosen by SNI. Envoy opens the paths as they are written."""
    client_ca_file: Text | None = None
    """Asks clients for an optional certificate, signed by one of the authorities in this file."""


class EnvoySettings(Model):
    address: Annotated[str, _IpOnly] | None = None
    """Where to listen. Default: 127.0.0.1 for a domain under localhost, else 0.0.0.0."""
    port: Port | None = None
    """Default: the ports of appPort and authUrl."""
    admin: Annotated[Address, _OnLoopback] | None = None
    access_log: bool = True
    tls: EnvoyTls | None = None
    replicas: Many[Replica] = ()
    """Where the service runs. Default: one replica, at the addresses in `listen`."""
    resolvers: Many[Address] = ()
    """DNS servers. Default: the system's."""
    unmanaged_upstreams: Map[dict[HostPattern, Endpoint]] = {}
    """Where hosts of unmanagedHosts are sent."""
    instances: Map[dict[Label, Map[dict[Label, Map[dict[Label, Endpoint]]]]]] = {}
    """Fixed per-user instances, in place of DNS: tenant, then module, then slug."""
