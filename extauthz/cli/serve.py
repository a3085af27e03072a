"""`extauthz serve`."""

import sys
from pathlib import Path
from typing import get_args

import click

from extauthz.cli.common import config_option
from extauthz.runtime import serve as runtime
from extauthz.runtime.sockets import GrpcEngine


@click.command()
@config_option
@click.option(
    "--workers", type=click.IntRange(1, 256), default=1, show_default=True, help="Processes to run."
)
@click.option(
    "--engine",
    type=click.Choice(get_args(GrpcEngine)),
    default="fast",
    show_default=True,
    help="The gRPC server.",
)
def serve(config_path: Path, workers: int, engine: GrpcEngine) -> None:
    """Run the service."""
    sys.exit(runtime.serve(config_path, workers=workers, engine=engine))
