"""`extauthz controller`."""

import gc
import socket
from pathlib import Path

import click

from extauthz.cli.common import config_option


@click.command()
@config_option
@click.option(
    "--admin",
    metavar="HOST:PORT",
    help="Serve /healthz, /readyz and /metrics there. Without it, the controller opens no port.",
)
def controller(config_path: Path, admin: str | None) -> None:
    """Keep the cluster equal to what `render kubernetes` and `render istio` print for its Tenants."""
    import uvloop

    from extauthz.controller.process import Replica, run_until_signalled
    from extauthz.telemetry.logs import configure_logging

    configure_logging()
    # Each plan makes many short-lived objects, and collecting among them would walk every tenant's too.
    gc.set_threshold(100_000)
    replica = Replica(config_path)
    uvloop.run(run_until_signalled(replica, _listen(admin) if admin else None))


def _listen(address: str) -> socket.socket:
    from extauthz.config.schema.fields import split_address

    try:
        host, port = split_address(address)
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (ValueError, OverflowError, OSError) as error:
        raise click.BadParameter(f"cannot listen on {address}: {error}", param_hint="--admin") from None
