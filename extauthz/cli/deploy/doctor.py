"""`extauthz doctor`."""

import asyncio
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import click

from extauthz.cli.common import config_option, json_option, print_json
from extauthz.common.text import printable
from extauthz.doctor.examine import examine


@click.command()
@config_option
@json_option
@click.option("--istio-namespace", default="istio-system", show_default=True, help="Where istiod runs.")
def doctor(config_path: Path, as_json: bool, istio_namespace: str) -> None:
    """Read the cluster, and say what would stop a login or open a way round the check.

    It changes nothing. It exits 1 on an error, and if there is something that it may not read.
    """
    report = asyncio.run(examine(config_path, istio_namespace))
    counts = Counter(finding.severity for findings in report.values() for finding in findings)
    ok = not counts["error"] and not counts["unchecked"]
    if as_json:
        listed = [{"check": name, **asdict(each)} for name, findings in report.items() for each in findings]
        print_json({"ok": ok, "passed": [name for name in report if not report[name]], "findings": listed})
    else:
        for name, findings in report.items():
            if not findings:
                click.echo(f"{'ok':<10}{name}")
            for each in findings:
                click.echo(f"{each.severity:<10}{name}: {printable(each.message)}")
                click.echo(f"{'':<10}{printable(each.fix)}")
        click.echo(
            f"\nerrors: {counts['error']}, warnings: {counts['warning']}, unchecked: {counts['unchecked']}"
        )
    sys.exit(0 if ok else 1)
