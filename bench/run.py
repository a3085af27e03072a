"""Runs the scenarios of a plan."""

import platform
import re
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.machine import LOAD_CORE, hardware, on_core
from bench.scenarios.commands import commands
from bench.scenarios.comparison import ROWS, compare
from bench.scenarios.flood import flood
from bench.scenarios.isolation import hanging_provider
from bench.scenarios.onboarding import onboarding
from bench.scenarios.scale import many_sessions, many_tenants, reloads
from tests.support.tools import CONDA, program

SCENARIOS = {
    "compare": compare,
    "tenants": many_tenants,
    "reload": reloads,
    "sessions": many_sessions,
    "hang": hanging_provider,
    "flood": flood,
    "commands": commands,
    "onboarding": onboarding,
}


@dataclass(frozen=True)
class Plan:
    scenarios: tuple = tuple(SCENARIOS)
    rows: tuple = tuple(ROWS)
    rounds: int = 15
    seconds: int = 2
    tenants: int = 10_000
    reloads: int = 2
    sessions: int = 100_000
    logins: int = 200
    hangs: int = 7
    routed: int = 1000


def run(plan):
    """Yields the results so far after each scenario, so that a failure loses only its own."""
    results = {"format": 1, "plan": asdict(plan), "hardware": hardware(), "versions": _versions()}
    for name in plan.scenarios:
        print(f"measuring: {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="extauthz-bench-") as folder, on_core(LOAD_CORE):
            results[name] = SCENARIOS[name](plan, Path(folder))
        yield results


def _versions():
    def version(name):
        said = subprocess.run([program(name), "--version"], capture_output=True, text=True).stdout
        found = re.search(r"[/v=](\d+\.\d+)\.\d+", said.partition("(built with")[0])
        # conda-forge's oauth2-proxy does not know its own version.
        return found[1] if found else CONDA[name][0].partition("=")[2]

    programs = {"Envoy": "envoy", "Redis": "redis-server", "oauth2-proxy": "oauth2-proxy"}
    others = (f"{title} {version(name)}" for title, name in programs.items())
    return ", ".join([f"Python {platform.python_version()}", *others])
