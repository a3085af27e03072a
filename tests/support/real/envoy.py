"""Real Envoy, started from a bootstrap dict."""

import itertools
import json

from tests.support.processes import Process
from tests.support.tools import program

_numbers = itertools.count()


def start_envoy(bootstrap, folder, concurrency=1):
    """A Process whose static listeners all accept connections. Use it in `with`."""
    path = folder / f"envoy-{next(_numbers)}.json"
    path.write_text(json.dumps(bootstrap))
    flags = ["--concurrency", concurrency, "--disable-hot-restart", "--file-flush-interval-msec", 50]
    envoy = Process([program("envoy"), "--config-path", path, *flags], path.with_suffix(".log"))
    # The ports open earlier, while Envoy still waits for its first health checks.
    envoy.wait_until(lambda: "starting workers" in envoy.output(), "Envoy's workers")
    for listener in _field(bootstrap, "static_resources", "staticResources").get("listeners", ()):
        address = _field(listener["address"], "socket_address", "socketAddress")
        envoy.wait_for_port(int(_field(address, "port_value", "portValue")))
    return envoy


def _field(message, *spellings):
    return next((message[name] for name in spellings if name in message), {})
