"""How long the commands take that an operator waits for."""

import os
import statistics
import subprocess
import sys
import time

import yaml

from bench import world
from tests.support.stack import KEY

_HELP_RUNS = 5


def commands(plan, folder):
    path, count = folder / "render.yaml", plan.tenants // 2 or 1
    modules = {name: {"upstream": {"service": name, "port": 80}} for name in world.MODULES}
    config = {"version": 1, "domain": "example.com", "authUrl": "https://auth.example.com", "keys": [KEY]}
    config |= {"defaults": {"oidc": {"issuer": "https://id.example.com"}}, "modules": modules}
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    path.write_text(yaml.dump(config | {"tenants": world.tenants(count)}, Dumper=dumper))
    helps = [_timed("--help") for _ in range(_HELP_RUNS)]
    return {
        "help": {key: statistics.median(each[key] for each in helps) for key in ("seconds", "cpu")},
        "render": _timed("render", "istio", "--config", path) | {"tenants": count},
    }


def _timed(*words):
    started, before = time.monotonic(), os.times()
    subprocess.run([sys.executable, "-m", "extauthz", *words], check=True, stdout=subprocess.DEVNULL)
    seconds, after = time.monotonic() - started, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return {"seconds": seconds, "cpu": cpu}
