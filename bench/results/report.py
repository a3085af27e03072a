"""The results of a run as Markdown, which reads well in a terminal too."""

import re

from bench.results.chart import chart
from bench.results.targets import verdicts
from bench.scenarios.comparison import ROWS, YARDSTICK
from bench.scenarios.flood import FLOOD_CONNECTIONS

CHART = "images/cpu-per-check.svg"


def report(results, *, with_chart=False):
    plan = results["plan"]
    rounds = (
        f"CPU, rates and latencies are medians of {plan['rounds']} rounds of {plan['seconds']} s "
        f"({plan['hangs']} with the hanging provider and the flood), "
        "with the lowest and highest round in brackets. "
        f"Reloads show the worst of {plan['reloads']}. "
        "Memory, start-up and the stored sessions are measured once."
    )
    machine = f"Measured on {results['hardware']}, with {results['versions']}."
    parts = [machine if [*plan["scenarios"]] == ["onboarding"] else f"{machine} {rounds}"]
    if rows := results.get("compare"):
        parts += [f"![CPU per allowed check]({CHART})"] * with_chart + [_comparison(rows)]
    judged = [
        [each.measure, each.shape.format(each.value), each.shape.format(each.limit), _word(each)]
        for each in verdicts(results)
    ]
    if judged:
        parts.append(_table(["Target", "Measured", "At most", "Result"], judged))
    if others := list(_other_figures(results)):
        parts.append(_table(["Also measured", "Value"], others))
    return "\n\n".join(parts)


def write_docs(results, folder):
    """The figures of onboarding have a place of their own, since not every machine can measure them."""
    page = folder / "performance.md"
    if "compare" in results:
        _fill(page, "figures", report(results | {"onboarding": None}, with_chart=True))
        (folder / CHART).write_text(chart(results["compare"]))
    if results.get("onboarding"):
        alone = {key: results[key] for key in ("hardware", "versions", "onboarding")}
        _fill(page, "onboarding", report(alone | {"plan": results["plan"] | {"scenarios": ["onboarding"]}}))


def _fill(page, place, figures):
    begin, end = f"<!-- {place}: written by `python -m bench --write-docs` -->", f"<!-- end of {place} -->"
    filled = f"{begin}\n\n{figures}\n\n{end}"
    text, found = re.subn(f"{re.escape(begin)}.*{end}", lambda _: filled, page.read_text(), flags=re.S)
    if not found:
        raise ValueError(f"{page} has lost the comments that mark the place of the {place}")
    page.write_text(text)


def _word(verdict):
    return "pass" if verdict.passed else "FAIL"


def _spread(figures, key, unit):
    rounds = [each[key] for each in figures["rounds"]]
    return f"{figures[key]:.0f} {unit} ({min(rounds):.0f} to {max(rounds):.0f})"


def _comparison(rows):
    def cells(row, each):
        share = each["cpu"] / rows[YARDSTICK]["cpu"]
        cost = ["", ""] if row == "envoy" else [_spread(each, "cpu", "µs"), f"{share:.2f}×"]
        speed = [
            f"{each['envoy_cpu']:.0f} µs",
            f"{each['rate']:,.0f}",
            f"{each['p50']:.1f} ms",
            f"{each['p99']:.1f} ms",
        ]
        return [ROWS[row], *cost, *speed, "" if row == "envoy" else f"{each['memory']:.0f} MiB"]

    heading = ["Behind Envoy", "CPU per check", "Ratio", "Envoy's CPU", "Requests/s", "p50", "p99", "Memory"]
    return _table(heading, [cells(*each) for each in rows.items()])


def _other_figures(results):
    plan = results["plan"]
    tenants = f"{plan['tenants']:,} tenants"
    if sides := results.get("tenants"):
        few, many = sides["few"], sides["many"]
        both = f"3 and {tenants}"
        yield f"{both}: CPU per check", " and ".join(_spread(each, "cpu", "µs") for each in (few, many))
        memory = f"{few['idle_memory']:.0f} and {many['idle_memory']:.0f} MiB"
        yield f"{both}: memory before any session", memory
        yield f"{tenants}: CPU for a scrape, with one series for each", f"{many['scrape_ms']:.0f} ms"
    if reloads := results.get("reload"):
        took = f"{reloads['all']['took']:.1f} and {reloads['one']['took']:.1f} s"
        yield f"Under full load, until a change to all {tenants}, and to one, is in force", took
        memory = reloads["memory"]
        yield (
            "Memory with a session in each tenant, before the reloads and after each",
            ", ".join(f"{each:.0f}" for each in memory) + " MiB",
        )
        yield "Peak memory during the reloads", f"{reloads['peak_memory']:.0f} MiB"
    if stored := results.get("sessions"):
        yield "Tokens in each stored session", f"{stored['token_bytes']:,} B"
        yield "CPU for the first check of each such session", f"{stored['touching']['cpu']:.0f} µs"
    if sides := results.get("hang"):
        p99 = " and ".join(_spread(sides[side], "p99", "ms") for side in ("quiet", "hanging"))
        yield "p99 without and with the hanging provider", p99
    if sides := results.get("flood"):
        costs = ", ".join(f"{sides[each]['cpu']:.0f}" for each in ("allow", "refusal", "page"))
        yield "CPU for an allow, and for a refusal over quota as JSON and as a page", f"{costs} µs"
        p50 = f"{sides['quiet']['p50']:.1f} and {sides['flooded']['p50']:.0f} ms"
        yield f"Another tenant's p50 without and with a flood on {FLOOD_CONNECTIONS:,} connections", p50
    if timed := results.get("commands"):
        yield (
            "CPU for `--help` and for `render istio`",
            f"{timed['help']['cpu']:.2f} and {timed['render']['cpu']:.1f} s",
        )
    if sides := results.get("onboarding"):
        few, many, release = sides["few"], sides["many"], sides["release"]
        both, most = f"{few['tenants']:,} and {many['tenants']:,} tenants", f"{many['tenants']:,} tenants"
        for key, whose in (("istiod", "istiod's"), ("controller", "the controller's")):
            yield f"{both}: {whose} CPU for one more", f"{few[key]:.2f} and {many[key]:.2f} s"
        yield f"{most}: the controller's memory", f"{many['controller_memory']:.0f} MiB"
        released = f"{release['seconds']:.1f} and {release['istiod']:.2f} s"
        yield f"{most}, with the objects of 0.1.0: the time, and istiod's CPU", released


def _table(heading, rows):
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]

    def line(cells):
        first, *others = zip(cells, widths, strict=True)
        return "| " + " | ".join([str.ljust(*first), *(str.rjust(*each) for each in others)]) + " |"

    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(map(line, [heading, rule, *rows]))
