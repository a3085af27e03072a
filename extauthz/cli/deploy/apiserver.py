"""`extauthz render apiserver`."""

from pathlib import Path, PurePosixPath

import click

from extauthz.cli.common import config_option
from extauthz.config.sources.loading import load
from extauthz.deploy.kubernetes.apiserver import apiserver_files, apiserver_flags, default_url
from extauthz.deploy.layout import service_namespace


@click.command()
@config_option
@click.option(
    "--url", help="Where the API server reaches kubernetesAuth.listen, as in https://10.96.0.44:9003."
)
@click.option("--server-name", help="The name in certFile, if it is not the host of --url.")
@click.option(
    "--folder",
    default="/etc/kubernetes/extauthz",
    show_default=True,
    help="Where the API server finds these files.",
)
@click.option(
    "--write",
    "target",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save the files in this folder, and print only the flags.",
)
def apiserver(
    config_path: Path, url: str | None, server_name: str | None, folder: str, target: Path | None
) -> None:
    """The files and flags that make a Kubernetes API server ask this service."""
    settings = load(config_path).settings
    if (reviews := settings.kubernetes_auth) is None:
        raise click.ClickException(
            "the configuration has no kubernetesAuth; see docs/applications/kubernetes-api.md"
        )
    if not (place := PurePosixPath(folder)).is_absolute():
        raise click.UsageError("--folder must be an absolute path")
    scheme = "https://" if reviews.cert_file else "http://"
    if url and not url.startswith(scheme):
        raise click.UsageError(f"--url must start with {scheme}, as kubernetesAuth is set up")
    if not (url := url or default_url(reviews)):
        url = f"https://{settings.gateway.service.name}-reviews.{service_namespace(settings)}.svc:{reviews.port}"
        click.echo(f"warning: most API servers cannot look up {url}; give an address with --url", err=True)
    files = apiserver_files(reviews, url.rstrip("/"), place, server_name or "")
    flags = apiserver_flags(place)
    if target is None:
        heading = "# Give kube-apiserver these flags, and remove its --authorization-mode:\n"
        heading += "".join(f"#   {flag}\n" for flag in flags)
        documents = "".join(f"---\n# {place / name}\n{text}" for name, text in files.items())
        click.echo(heading + documents, nl=False)
        return
    try:
        target.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (target / name).write_text(text)
    except OSError as error:
        raise click.ClickException(f"{error.filename} cannot be written: {error.strerror}") from None
    click.echo("\n".join(flags))
