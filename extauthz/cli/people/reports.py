"""`extauthz report` and `extauthz audit`."""

from collections.abc import Sequence

import click

from extauthz.admin.administration import Administration
from extauthz.admin.reports import ACCESS_COLUMNS, AUDIT_COLUMNS, USAGE_COLUMNS, Row, csv_line
from extauthz.cli.common import json_option
from extauthz.cli.people.shared import as_operator, duration, print_rows

_csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")


def _one_format(as_json: bool, as_csv: bool, **_: object) -> None:
    if as_json and as_csv:
        raise click.UsageError("give either --json or --csv")


def _print(columns: Sequence[str], rows: list[Row], as_json: bool, as_csv: bool, nothing: str) -> None:
    if as_csv:
        for cells in (columns, *(row.values() for row in rows)):
            click.echo(csv_line(cells), nl=False)
    else:
        print_rows(rows, as_json, nothing)


@click.group()
def report() -> None:
    """Who may open what, and how many do."""


@report.command()
@as_operator(check=_one_format, with_roles=True)
@json_option
@_csv_option
async def access(admin: Administration, as_json: bool, as_csv: bool) -> None:
    """Users by modules, with the source of each right and its last use."""
    if as_csv:
        click.echo(csv_line(ACCESS_COLUMNS), nl=False)
        async for row in admin.access_rows():
            click.echo(csv_line(row.values()), nl=False)
    else:
        print_rows([row async for row in admin.access_rows()], as_json, "no users")


@report.command()
@as_operator(check=_one_format)
@json_option
@_csv_option
async def usage(admin: Administration, as_json: bool, as_csv: bool) -> None:
    """Active users by month and module. The module * counts each user once."""
    _print(USAGE_COLUMNS, [row async for row in admin.usage_rows()], as_json, as_csv, "no use yet")


@click.command()
@as_operator(check=_one_format)
@click.option(
    "--since", metavar="DURATION", callback=duration, help="Such as 30d. Default: all that is kept."
)
@click.option("--user", help="Only what this user id did, or had done to it.")
@json_option
@_csv_option
async def audit(
    admin: Administration, since: float | None, user: str | None, as_json: bool, as_csv: bool
) -> None:
    """Show who did what to whom, and why.

    The oldest entry comes first.
    """
    rows = [row async for row in admin.audit_rows(since, user)]
    _print(AUDIT_COLUMNS, rows[::-1], as_json, as_csv, "no entries")
