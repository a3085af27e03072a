"""`extauthz tenant create`."""

import re
from pathlib import Path
from typing import Any

import click

from extauthz.cli.common import optional_config
from extauthz.cli.people.purge import purge
from extauthz.config.compiling.inheritance import Raw
from extauthz.config.problems import InvalidConfig, Problem, validated
from extauthz.config.schema.settings import API_VERSION, Settings, TenantSpec
from extauthz.config.sources.loading import Loader
from extauthz.config.sources.resources import Resource
from extauthz.deploy.layout import tenants_namespace
from extauthz.deploy.manifests import present
from extauthz.deploy.yaml_text import to_yaml
from extauthz.policy.http.hosts import LABEL

Words = tuple[str, ...]


def _pairs(context: click.Context, option: click.Parameter, values: Words) -> list[tuple[str, str]]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"write {option.metavar}, not {value!r}")
    return [(key, value) for key, _, value in (each.partition("=") for each in values)]


@click.group()
def tenant() -> None:
    """Tenant resources."""


tenant.add_command(purge)


@tenant.command()
@click.argument("name")
@click.option(
    "--module", "--modules", "modules", multiple=True, metavar="NAME[,NAME]", help="Enable a module."
)
@click.option(
    "--host", "hosts", multiple=True, metavar="MODULE=HOST", callback=_pairs, help="A custom domain."
)
@click.option("--issuer", metavar="URL", help="The tenant's own provider. Default: that of defaults.oidc.")
@click.option("--client-id", help="Default: NAME.")
@click.option(
    "--secret-name", metavar="SECRET", help="The Secret with the key clientSecret. Default: NAME-oidc."
)
@click.option("--secret-env", metavar="VARIABLE", help="For a folder source: the client secret's variable.")
@click.option("--secret-file", metavar="PATH", help="For a folder source: the client secret's file.")
@click.option("--claim-value", help="What the tenant claim holds. Default: NAME, as written.")
@click.option("--no-tenant-claim", is_flag=True, help="Every user of --issuer is a member.")
@click.option("--keystone-domain", help="Default, if --config has defaults.keystone: NAME, as written.")
@click.option("--namespace", help="Where the tenant's applications run. Default: NAME in lower case.")
@click.option(
    "--owner", "owners", multiple=True, help="USER, group:GROUP or serviceaccount:[NAMESPACE/]NAME."
)
@click.option(
    "--resource", "resources", multiple=True, metavar="NAME=AMOUNT", callback=_pairs, help="A quota's limit."
)
@click.option(
    "--label", "labels", multiple=True, metavar="KEY=VALUE", callback=_pairs, help="On the namespace."
)
@optional_config(help="Optional: fit the resource to this configuration, and check it there.")
def create(name: str, config_path: Path | None, **options: Any) -> None:
    """Print a Tenant resource to commit. Options that name one of several things can be repeated."""
    if not re.fullmatch(LABEL, name):
        raise click.BadParameter("use letters, digits and inner hyphens, 63 at most", param_hint="NAME")
    loader = Loader(config_path, with_secrets=False) if config_path else None
    snapshot = loader.load() if loader else None
    settings = snapshot.settings if snapshot else None
    namespace = (tenants_namespace(settings) if settings else None) or "extauthz"
    document = {
        "apiVersion": API_VERSION,
        "kind": "Tenant",
        "metadata": {"name": name.lower(), "namespace": namespace},
        "spec": _spec(name, settings, options),
    }
    if loader:
        problems = loader.load([Resource("the new tenant", name.lower(), document, position=0)]).problems
        if mistakes := [each for each in problems if each.file == "the new tenant" and not each.warning]:
            raise InvalidConfig(mistakes)
    if name != name.lower() and not settings and not options["keystone_domain"]:
        click.echo(f"# With Keystone, add keystone: {{domain: {name}}}; the default is the name below.")
    click.echo(to_yaml([document]), nl=False)


def _spec(name: str, settings: Settings | None, options: Raw) -> Raw:
    if options["no_tenant_claim"] and (options["claim_value"] or not options["issuer"]):
        raise click.UsageError("--no-tenant-claim needs --issuer, and goes without --claim-value")
    # Kubernetes' names are lower case. The provider and Keystone know the name as it was written.
    written = name if name != name.lower() else None
    domain = options["keystone_domain"] or (written if settings and settings.defaults.keystone else None)
    modules: Raw = {module: {} for each in options["modules"] for module in each.split(",")}
    for module, host in options["hosts"]:
        modules.setdefault(module, {}).setdefault("hosts", []).append(host)
    spec = present(
        claimValue=None if options["no_tenant_claim"] else options["claim_value"] or written,
        oidc=present(
            issuer=options["issuer"],
            clientId=options["client_id"] or name,
            clientSecret=_secret(name, settings, options),
        ),
        claims={"tenant": None} if options["no_tenant_claim"] else None,
        keystone=present(domain=domain),
        namespace=options["namespace"],
        owners=list(options["owners"]),
        resources=dict(options["resources"]),
        labels=dict(options["labels"]),
    ) | {"modules": modules}
    problems: list[Problem] = []
    checked = validated(TenantSpec, spec, problems)
    if not checked:
        raise click.UsageError("\n".join(map(str, problems)))
    return spec | present(owners=[owner.model_dump(exclude_none=True) for owner in checked.owners])


def _secret(name: str, settings: Settings | None, options: Raw) -> Raw:
    in_folder = present(env=options["secret_env"], file=options["secret_file"])
    if len(in_folder) + bool(options["secret_name"]) > 1:
        raise click.UsageError("give only one of --secret-name, --secret-env and --secret-file")
    if settings and not tenants_namespace(settings) and not (in_folder or options["secret_name"]):
        return {"env": f"{name.upper().replace('-', '_')}_CLIENT_SECRET"}  # it has no cluster to read
    reference = {"name": options["secret_name"] or f"{name.lower()}-oidc", "key": "clientSecret"}
    return in_folder or {"secretKeyRef": reference}
