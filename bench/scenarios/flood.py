"""One tenant is flooded far over its quota, and another is measured."""

from bench import world
from bench.contenders import HOME, Extauthz
from bench.load import Load, medians
from bench.seeding import seed
from extauthz.runtime.descriptors import raise_limit
from tests.support.processes import free_port

FLOOD_CONNECTIONS = 4000
_FLOODED = world.tenant_name(1)
_FILL_SECONDS = 3  # until the flood's connections are open


def flood(plan, folder):
    raise_limit()  # for wrk and Envoy
    tenants = {_FLOODED: {"quota": {"requestsPerSecond": 1}}}
    with Extauthz(
        "flood", folder, f"http://127.0.0.1:{free_port()}", tenant_count=2, tenants=tenants
    ) as service:
        callers = dict(seed(service, 2))
        ours, theirs = ([(host, callers[host])] for host in map(world.host_of, (HOME, _FLOODED)))
        page = [(host, headers | {"sec-fetch-mode": "navigate"}) for host, headers in theirs]
        loads = {"allow": Load(service, ours), "refusal": Load(service, theirs), "page": Load(service, page)}
        rounds = {name: [] for name in loads}
        for number in range(plan.hangs + 1):
            for name, load in loads.items():
                load.start(plan.seconds)
                figures = load.finish(strict=name == "allow")
                if name != "allow" and figures["failed"] < figures["requests"] / 2:
                    raise RuntimeError("the flood was not refused")
                rounds[name] += [figures] * bool(number)  # the first round uses up the log's burst

        bystander, flooding = Load(service, ours, 1), Load(service, theirs, FLOOD_CONNECTIONS)
        quiet = bystander.run(plan.seconds)
        flooding.start()
        bystander.run(_FILL_SECONDS)
        flooded = bystander.run(2 * plan.seconds)
        flooding.finish(now=True, strict=False)
    return {name: medians(each) for name, each in rounds.items()} | {"quiet": quiet, "flooded": flooded}
