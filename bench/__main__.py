"""Measures extauthz against its targets. Exits with 1 if one is missed."""

import json
import time

import click
import pytest

from bench.load import NotAllowed
from bench.machine import LOAD_CORE, SERVICE_CORE
from bench.results.chart import chart
from bench.results.report import report, write_docs
from bench.results.targets import verdicts
from bench.run import SCENARIOS, Plan, run
from bench.scenarios.comparison import ROWS
from tests.support.tools import ROOT


def _count(name, meaning):
    default = getattr(Plan, name)
    return click.option(f"--{name}", type=click.IntRange(1), default=default, help=meaning, show_default=True)


@click.command(help=__doc__)
@click.option("--scenario", "scenarios", type=click.Choice(SCENARIOS), multiple=True, help="Default: all.")
@click.option("--row", "rows", type=click.Choice(ROWS), multiple=True, help="Of compare. Default: all.")
@_count("rounds", "Rounds for each median.")
@_count("seconds", "The length of a round.")
@_count("tenants", "For the scenarios tenants and reload; commands renders half as many.")
@_count("reloads", "Reloads of each kind.")
@_count("sessions", "For the scenario sessions.")
@_count("logins", "Users who meet the hanging provider.")
@_count("hangs", "Rounds with the hanging provider, and of the flood.")
@_count("routed", "Tenants for the scenario onboarding, which also measures a tenth of them.")
@click.option("--write-docs", "to_docs", is_flag=True, help="Put the figures into docs/performance.md.")
def main(to_docs, **options):
    plan = Plan(**{name: value for name, value in options.items() if value})
    is_whole = (set(plan.scenarios), set(plan.rows)) == (set(SCENARIOS), set(ROWS))
    if to_docs and not is_whole and plan.scenarios != ("onboarding",):
        raise click.UsageError("--write-docs needs every scenario and row, or the scenario onboarding alone")
    if SERVICE_CORE == LOAD_CORE:
        raise click.ClickException("the benchmark needs two cores")
    path = ROOT / "build/bench" / time.strftime("%Y%m%d-%H%M%S.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        for results in run(plan):
            path.write_text(json.dumps(results, indent=1))
    except (NotAllowed, pytest.skip.Exception) as error:  # the harness reports a missing program as a skip
        raise click.ClickException(str(error)) from None
    if "compare" in results:
        path.with_suffix(".svg").write_text(chart(results["compare"]))
    click.echo(f"{report(results)}\n\nSaved in {path.relative_to(ROOT)}")
    if to_docs:
        write_docs(results, ROOT / "docs")
    raise SystemExit(not all(each.passed for each in verdicts(results)))


if __name__ == "__main__":
    main()
