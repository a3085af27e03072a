"""`extauthz demo`."""

import click


@click.command()
@click.option(
    "--port", type=click.IntRange(1, 65535), default=8080, show_default=True, help="Where Envoy listens."
)
def demo(port: int) -> None:
    """Run Envoy, the service, a provider and two tenants on loopback."""
    from extauthz.demo.run import run_demo

    run_demo(port, click.echo)
