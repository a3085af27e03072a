"""What the commands share: options and output."""

import json
from functools import partial
from pathlib import Path

import click

optional_config = partial(
    click.option,
    "--config",
    "config_path",
    type=click.Path(path_type=Path),
    envvar="EXTAUTHZ_CONFIG",
    show_envvar=True,
)
config_option = optional_config(required=True, help="The configuration file.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, sort_keys=True))
