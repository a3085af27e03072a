"""The real service, and real Envoy with what `render istio` prints for it."""

import json
from contextlib import ExitStack, contextmanager

from tests.deploy.istio.stand_in import bootstrap
from tests.support.processes import free_port
from tests.support.real.envoy import start_envoy
from tests.support.stack import DOMAIN, Replica

SERVICE = "extauthz.extauthz.svc.cluster.local"


@contextmanager
def serving(folder, config, port):
    """The service, for a gateway on `port`."""
    service = Replica(folder / "extauthz.yaml", [], {})
    ports = {"authUrl": f"http://auth.{DOMAIN}:{port}", "appPort": port, "listen": service.listen}
    service.path.write_text(json.dumps(config | ports, indent=1))
    try:
        yield service.start()
    finally:
        service.close()


@contextmanager
def gateway(objects, port, service, applications, *, service_is_down=False):
    """`applications`: a Service, as name.namespace, to its port on loopback."""
    endpoints = {(f"{name}.svc.cluster.local", 80): local for name, local in applications.items()}
    endpoints = endpoints | {
        (SERVICE, own): free_port() if service_is_down else own for own in service.ports.values()
    }
    envoy = start_envoy(bootstrap(objects, port, endpoints), service.path.parent)
    try:
        yield
    finally:
        envoy.kill()


def hold_websockets(listener):
    """Accepts each handshake, and leaves the closing to the other side."""
    with ExitStack() as connections:
        while True:
            try:
                connection = connections.enter_context(listener.accept()[0])
            except OSError:
                return
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n")
