"""Metrics, logs and metadata of a running service, against the manual, the dashboard and the alerts."""

import json
import re
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from extauthz.policy.reasons import Reason
from tests.login.helpers import own_provider
from tests.support.browser import Browser
from tests.support.fake_provider import FakeProvider
from tests.support.processes import Process, free_port, wait_until
from tests.support.real.redis import Redis
from tests.support.stack import CLIENTS, DOMAIN, USERS, Stack, two_tenants
from tests.support.tools import ROOT, program
from tests.telemetry import manual

ALERTS_FILE = ROOT / "istio" / "monitoring" / "alerts.yaml"
ALERTS = yaml.safe_load(ALERTS_FILE.read_text())["groups"][0]["rules"]
DASHBOARD = json.loads(ALERTS_FILE.with_name("dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
VARIABLES = [each for each in DASHBOARD["templating"]["list"] if each["type"] == "query"]
ADDED_BY_PROMETHEUS = {"job", "instance"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """A service that has done one of everything."""
    folder = tmp_path_factory.mktemp("monitoring")
    with (
        Redis(folder) as redis,
        FakeProvider(CLIENTS, users=USERS) as provider,
        FakeProvider(replies={"discovery": (503, {})}) as broken,
    ):
        config = two_tenants(provider.issuer, store={"url": redis.url}, log={"allows": True})
        config["tenants"]["tenantB"]["session"] = {"refreshInterval": "1s"}
        config["tenants"]["tenantB"]["deny"] = [{"users": ["bob"], "dryRun": True}]
        config["tenants"]["down"] = own_provider(broken.issuer)
        with Stack(folder, config) as stack:
            bob, url = Browser("bob"), stack.url("datalab.tenantb")
            bob.open(url)
            assert Browser("carol").open(stack.url("datalab.tenanta")).reason == "missing_permission"
            wait_until(lambda: bob.fetch(url).seen and provider.calls["refresh"], "a refresh")
            bob.open(stack.url("datalab.tenantb", "/.extauthz/logout"))
            stack.reconfigure(unmanagedHosts=["*.legacy.test"])
            yield stack


@pytest.fixture(scope="module")
def prometheus(stack):
    port, path = free_port(), stack.folder / "prometheus.yaml"
    scrape = {"job_name": "extauthz", "static_configs": [{"targets": [stack.service.listen["admin"]]}]}
    timing = {"scrape_interval": "1s", "evaluation_interval": "250ms"}
    path.write_text(
        json.dumps({"global": timing, "rule_files": [str(ALERTS_FILE)], "scrape_configs": [scrape]})
    )
    flags = [f"--config.file={path}", f"--storage.tsdb.path={path.parent / 'tsdb'}"]

    def ask(route, **form):
        reply = Browser().fetch(
            f"http://127.0.0.1:{port}/api/v1/{route}", "POST" if form else "GET", form=form or None
        )
        assert reply.status == 200, (form, reply.text)
        return reply.json()["data"]

    def is_ready():
        with suppress(OSError):
            return Browser().fetch(f"http://127.0.0.1:{port}/-/ready").status == 200

    command = [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"]
    with Process(command, path.with_suffix(".log")) as process:
        process.wait_until(is_ready, "Prometheus")
        server = SimpleNamespace(ask=ask, query=lambda text: ask("query", query=text)["result"])
        wait_until(lambda: server.query("rate(extauthz_checks_total[1m])"), "two scrapes")
        yield server


def families(stack):
    return list(text_string_to_metric_families(stack.service.admin("/metrics").text))


def series(stack):
    return {
        (each.name, *sorted(each.labels.items())) for family in families(stack) for each in family.samples
    }


def with_variables_set(query):
    query = query.replace("$__rate_interval", "1m")
    for variable in VARIABLES:
        query = query.replace(f"${variable['name']}", variable["allValue"])
    return query


def test_the_manual_lists_every_metric_with_its_type_and_labels(stack):
    served = {
        family.name + "_total" * (family.type == "counter"): (
            family.type,
            {*family.samples[0].labels} - {"le"},
        )
        for family in families(stack)
        if family.name.startswith("extauthz_")
    }
    listed = {
        name.strip("`"): (kind, {*manual.names(labels)}) for name, kind, labels, _ in manual.rows("Metric")
    }
    assert listed == served


def test_the_manual_lists_every_alert():
    listed = {name.strip("`"): severity for name, severity, _ in manual.rows("Alert")}
    assert listed == {rule["alert"]: rule["labels"]["severity"] for rule in ALERTS}


def test_the_manual_lists_every_log_event_with_its_fields(stack):
    source = "".join(path.read_text() for path in (ROOT / "extauthz").rglob("*.py"))
    listed = {event.strip("`"): {*manual.names(fields)} for event, fields, _ in manual.rows("Event")}
    assert {*listed} == {*re.findall(r'\b(?:log|log_visit)\(\s*"(\w+)"', source)}

    about_a_request = {"requestId", "tenant", "module", "user", "userId", "reason"}
    for event in ("refusal", "allow", "login", "logout"):
        assert about_a_request <= {*stack.logs(event=event)[0]}
    for line in stack.logs():
        if line["event"] in listed:
            assert {*line} <= {"time", "level", "event"} | about_a_request | listed[line["event"]]


def test_every_metric_and_label_that_a_query_names_is_served(stack):
    served = {sample.name: {*sample.labels} for family in families(stack) for sample in family.samples}
    uses = [(rule["expr"], re.findall(r"\$labels\.(\w+)", str(rule["annotations"]))) for rule in ALERTS]
    uses += [(each["expr"], re.findall(r"{{(\w+)}}", each.get("legendFormat", ""))) for each in TARGETS]
    uses += [(each["query"], re.findall(r", (\w+)\)$", each["query"])) for each in VARIABLES]
    for query, shown in uses:
        metrics = {*re.findall(r"\b(?:extauthz|process)_\w+", query)}
        assert metrics and metrics <= served.keys(), query
        grouped = re.findall(r"\w+", " ".join(re.findall(r"\b(?:by|on) \(([^)]*)\)", query)))
        matched = re.findall(r'(\w+)[=!~]+"', query)
        for metric in metrics:
            assert {*grouped, *matched, *shown} <= served[metric] | ADDED_BY_PROMETHEUS, query
        for choice in "|".join(re.findall(r'reason[=!~]+"([^"]*)"', query)).split("|"):
            assert not choice or any(
                re.fullmatch(choice, word) for word in (*Reason, "allowed", "answered")
            ), query


def test_every_panel_gets_data_from_prometheus(prometheus):
    for target in TARGETS:
        assert prometheus.query(with_variables_set(target["expr"])), target["expr"]
    for variable in VARIABLES:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert any(label in each["metric"] for each in prometheus.query(with_variables_set(selector)))


def test_prometheus_runs_the_rules_and_notices_a_bad_change(stack, prometheus):
    def raised():
        rules = prometheus.ask("rules")["groups"][0]["rules"]
        assert [rule["name"] for rule in rules] == [rule["alert"] for rule in ALERTS]
        if any(rule["health"] != "ok" for rule in rules):
            return None
        # On a loaded machine, checks really are slow.
        return {rule["name"] for rule in rules if rule["alerts"]} - {"ExtauthzSlowChecks"}

    wait_until(lambda: raised() == set(), "healthy and quiet rules")
    stack.reconfigure(noSuchKey=True)
    wait_until(lambda: raised() == {"ExtauthzConfigurationRejected"}, "the alert")


def test_a_provider_that_is_down_before_the_first_login_raises_an_alert(stack, prometheus):
    for _ in range(5):
        assert Browser().open(stack.url("datalab.down")).reason == "provider_unavailable"
    assert stack.service.metric("extauthz_logins_total", tenant="down", result="provider_unavailable") == 5
    calls = "extauthz_dependency_call_duration_seconds_count"
    assert stack.service.metric(calls, operation="discovery", result="error") > 0
    [query] = [rule["expr"] for rule in ALERTS if rule["alert"] == "ExtauthzLoginsFailing"]
    [alert] = wait_until(lambda: prometheus.query(query), "the alert")
    assert alert["metric"]["tenant"] == "down"


def test_reloads_are_counted_from_zero(stack):
    assert ("extauthz_config_reloads_total", ("result", "failed")) in series(stack)


def test_junk_adds_no_series(stack):
    def send_junk(word):
        hosts = [
            f"{word}.test",
            f"{word}.legacy.test",
            f"{word}.tenanta.{DOMAIN}",
            f"datalab.{word}.{DOMAIN}",
        ]
        for host in (*hosts, f"{word}..test"):
            Browser().fetch(stack.url("datalab.tenanta"), headers={"host": host})
        for path in (f"/{word}", f"/.extauthz/{word}", f"/.extauthz/login?tenant={word}"):
            headers = {"cookie": f"extauthz={word:x<43}.{word}", "authorization": f"Bearer {word}"}
            Browser().fetch(stack.url("datalab.tenanta", path), headers=headers)
        for path in (f"/oauth/callback/{word}?state={word}", f"/oauth/backchannel-logout/{word}"):
            Browser().fetch(stack.auth_url + path, "POST", form={"logout_token": word})

    def labelled_by_request():
        return {each for each in series(stack) if "dependency" not in each[0]}  # background work adds those

    send_junk("first")
    before, checks = labelled_by_request(), stack.service.metric("extauthz_checks_total")
    for number in range(20):
        send_junk(f"junk{number}")
    assert stack.service.metric("extauthz_checks_total") == checks + 200
    assert labelled_by_request() == before
    assert not re.search("first|junk", str(series(stack)))


@pytest.mark.parametrize(
    ("user", "site", "expected"),
    [
        ("alice", "datalab.tenanta", ["allowed", "tenanta", "datalab", "alice"]),
        ("carol", "datalab.tenanta", ["missing_permission", "tenanta", "datalab", "carol"]),
        (None, "datalab.tenantb", ["login_required", "tenantb", "datalab", None]),
        (None, "nobody.test", ["unknown_host", None, None, None]),
    ],
)
def test_the_reason_and_the_identity_reach_envoys_access_log(stack, user, site, expected):
    browser, path = Browser(user), f"/logged-{time.monotonic_ns()}"
    if user:
        browser.open(stack.url(site))
    browser.fetch(stack.url(site, path))
    line = wait_until(lambda: re.search(rf"^.*{path}.*\n", stack.envoy.output(), re.MULTILINE), "the log")
    assert [json.loads(line[0])[key] for key in ("reason", "tenant", "module", "user")] == expected
