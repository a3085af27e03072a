"""The real adapter for each port."""

from extauthz.clients.keystone.api import KeystoneApi
from extauthz.clients.oidc.providers import OidcProviders
from extauthz.clients.store import open_store
from extauthz.config.snapshot import Snapshot
from extauthz.runtime.wiring import Ports


def open_ports(snapshot: Snapshot) -> Ports:
    """Nothing is contacted until it is used."""
    return Ports(open_store(snapshot.secrets.store), OidcProviders(), KeystoneApi())
