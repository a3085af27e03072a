"""The targets, and how the figures of a run stand against them."""

from typing import NamedTuple

from bench.scenarios.comparison import YARDSTICK

# Listing 100,000 sessions would take 400 commands, even in the store's largest pages.
_REVOCATION_COMMANDS = 50


class Verdict(NamedTuple):
    measure: str
    value: float
    limit: float
    shape: str  # how to print both

    @property
    def passed(self):
        return self.value <= self.limit


def verdicts(results):
    plan = results["plan"]
    tenants, sessions = f"{plan['tenants']:,} tenants", f"{plan['sessions']:,} sessions"
    ratio, mib, count = "{:.2f}×", "{:.0f} MiB", "{:,.0f}"
    if rows := results.get("compare"):
        for row, measure, limit in (
            ("warm", "warm session", 0.45),
            ("rules", "50 rules and cached Keystone roles", 0.8),
            ("bearer", "repeated bearer token", 0.8),
            ("token", "personal token", 0.55),
            ("grants", "1,000 stored grants", 0.55),
            ("uncached", "session not in the cache", 1.3),
        ):
            if row in rows:
                share = rows[row]["cpu"] / rows[YARDSTICK]["cpu"]
                yield Verdict(f"CPU against oauth2-proxy with Redis: {measure}", share, limit, ratio)
        for row, against, measure, limit in (
            (
                "warm",
                "proxy-lean",
                "CPU against oauth2-proxy that is sent only the cookie: warm session",
                0.5,
            ),
            ("cluster", "warm", "CPU on Redis Cluster against one Redis", 1.1),
            ("workers", "warm", "CPU with two workers against one", 1.15),
        ):
            if row in rows and against in rows:
                yield Verdict(measure, rows[row]["cpu"] / rows[against]["cpu"], limit, ratio)
    if sides := results.get("tenants"):
        many = sides["many"]
        yield Verdict(f"{tenants}: CPU per check against 3", many["cpu"] / sides["few"]["cpu"], 1.15, ratio)
        yield Verdict(f"{tenants}: memory, with a live session in each", many["memory"], 250, mib)
        yield Verdict(f"{tenants}: time until ready", many["ready"], 10, "{:.1f} s")
    if reloads := results.get("reload"):
        for kind, measure in (("all", f"Reloading {tenants}"), ("one", "Changing one of them")):
            yield Verdict(f"{measure}: failed requests", reloads[kind]["failed"], 0, count)
            yield Verdict(f"{measure}: slowest request", reloads[kind]["slowest"], 100, "{:.0f} ms")
        yield Verdict(f"{tenants}: memory after the reloads", reloads["memory"][-1], 250, mib)
    if stored := results.get("sessions"):
        revocation = stored["revocation"]
        yield Verdict(f"{sessions}: Redis memory for each", stored["redis_bytes"], 4096, "{:,.0f} B")
        yield Verdict(f"{sessions}: the process's peak memory", stored["peak_memory"], 400, mib)
        yield Verdict(f"{sessions}: scans to revoke a user", revocation["scans"], 0, count)
        commands = revocation["commands"]
        yield Verdict(f"{sessions}: Redis commands to revoke a user", commands, _REVOCATION_COMMANDS, count)
    if sides := results.get("hang"):
        measure = f"A provider hangs while {plan['logins']} users sign in: another tenant's p99"
        yield Verdict(measure, sides["hanging"]["p99"] / sides["quiet"]["p99"], 2, ratio)
    if sides := results.get("flood"):
        share = max(sides["refusal"]["cpu"], sides["page"]["cpu"]) / sides["allow"]["cpu"]
        yield Verdict("CPU for a refusal over quota against an allow", share, 1, ratio)
    if timed := results.get("commands"):
        yield Verdict("`extauthz --help`", timed["help"]["seconds"], 0.28, "{:.2f} s")
        render = timed["render"]
        yield Verdict(f"`render istio` for {render['tenants']:,} tenants", render["seconds"], 6, "{:.1f} s")
    if sides := results.get("onboarding"):
        for side, limit in (("few", 2), ("many", 5)):
            measure = f"{sides[side]['tenants']:,} tenants: from a new Tenant to its first login redirect"
            yield Verdict(measure, sides[side]["seconds"], limit, "{:.1f} s")
        measure = f"{sides['many']['tenants']:,} tenants: istiod's CPU for it, against the objects of 0.1.0"
        yield Verdict(measure, sides["many"]["istiod"] / sides["release"]["istiod"], 0.25, ratio)
