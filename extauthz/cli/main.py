"""The `extauthz` command."""

import importlib
import sys

import click

# Each command's module, and its line in --help. A module is imported only when its command is used, so that
# --help is quick and `serve` does not load Envoy's API.
_COMMANDS = {
    "audit": ("people.reports", "Show who did what to whom, and why."),
    "controller": ("deploy.controller", "Keep the cluster equal to what `render` prints for its Tenants."),
    "demo": ("demo", "Run Envoy, the service and two tenants on loopback."),
    "doctor": ("deploy.doctor", "Find what in the cluster stops a login or skips the check."),
    "explain": ("explain", "Show how a request is decided, stage by stage."),
    "grants": ("people.grants", "Let one user into one module."),
    "impact": ("people.impact", "Show who would gain or lose a module under --config."),
    "keygen": ("configuration", "Print a new sealing key."),
    "login": ("personal", "Get a personal token through a browser, and keep it."),
    "render": ("deploy.render", "Print deployable YAML."),
    "report": ("people.reports", "Who may open what, and how many do."),
    "schema": ("configuration", "Print the configuration's JSON Schema."),
    "serve": ("serve", "Run the service."),
    "sessions": ("people.accounts", "List and end sessions."),
    "tenant": ("deploy.tenant", "Tenant resources."),
    "test": ("explain", "Check a YAML list of requests against their expected answers."),
    "token": ("personal", "Print the personal token that `login` has kept for URL."),
    "users": ("people.accounts", "See, block and release the users of a tenant."),
    "validate": ("configuration", "Report every mistake, and list the URIs to register."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"extauthz.cli.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        from extauthz.common.errors import PlainError
        from extauthz.config.problems import InvalidConfig
        from extauthz.policy.reasons import Refusal

        try:
            return super().invoke(ctx)
        except InvalidConfig as error:
            click.echo(str(error), err=True)
            sys.exit(1)
        except PlainError as error:
            raise click.ClickException(str(error)) from None
        except Refusal as refusal:
            raise click.ClickException(f"{refusal.reason}: {refusal}") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="extauthz")
def main() -> None:
    """External authorization for Istio and Envoy, for platforms with many tenants."""
