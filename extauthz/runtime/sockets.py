"""Takes the ports before anything else starts, so that one in use is a plain error."""

import os
import socket
from typing import Literal, NamedTuple

from extauthz.common.errors import PlainError
from extauthz.config.schema.fields import split_address
from extauthz.config.schema.settings import Settings

GrpcEngine = Literal["fast", "grpcio"]


class CannotServe(PlainError):
    """A start-up error whose message is all that the operator needs."""


class Sockets(NamedTuple):
    web: socket.socket
    grpc: socket.socket
    admin: socket.socket
    reviews: socket.socket | None = None

    def opened(self) -> dict[str, socket.socket]:
        return {name: each for name, each in self._asdict().items() if each}

    def close(self) -> None:
        for each in self.opened().values():
            each.close()


def open_sockets(settings: Settings) -> Sockets:
    opened: list[socket.socket] = []
    addresses = {f"listen.{name}": getattr(settings.listen, name) for name in ("web", "grpc", "admin")}
    if settings.kubernetes_auth:
        addresses["kubernetesAuth.listen"] = settings.kubernetes_auth.listen
    for key, address in addresses.items():
        host, port = split_address(address)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            opened.append(
                socket.create_server((host, port), family=family, backlog=1024, dualstack_ipv6=host == "::")
            )
        except (OSError, ValueError) as error:
            for each in opened:
                each.close()
            cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
            raise CannotServe(f"cannot listen on {address} ({key}): {cause}") from None
    return Sockets(*opened)


def yield_to_grpcio(sockets: Sockets) -> Sockets:
    """grpcio cannot adopt a socket: it binds the port itself, in several workers with SO_REUSEPORT.

    A bound socket that does not listen holds the address meanwhile. A second `serve` cannot share
    it, since `open_sockets` asks for the port without that option.
    """
    with sockets.grpc as listener:
        family, address = listener.family, listener.getsockname()
    placeholder = socket.socket(family)
    placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    placeholder.bind(address)
    return sockets._replace(grpc=placeholder)


def address_of(bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
