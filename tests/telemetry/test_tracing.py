import json
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.browser import Browser
from tests.support.fake_provider import FakeProvider
from tests.support.real.envoy import start_envoy
from tests.support.real.redis import Redis
from tests.support.stack import CLIENTS, USERS, Stack, two_tenants
from tests.telemetry import manual
from tests.telemetry.collector import Collector

OUR_SETTINGS, ENVOY_SETTINGS = manual.examples()
ZIPKIN = {
    "name": "envoy.tracers.zipkin",
    "typed_config": {
        "@type": "type.googleapis.com/envoy.config.trace.v3.ZipkinConfig",
        "collector_cluster": "collector",
        "collector_endpoint": "/zipkin",
        "collector_endpoint_version": "HTTP_JSON",
    },
}
FLUSH_AT_ONCE = {f"tracing.{name}.min_flush_spans": 1 for name in ("opentelemetry", "zipkin")}
both_engines = pytest.mark.parametrize("world", ["fast", "grpcio"], indirect=True)
one_engine = pytest.mark.parametrize("world", ["fast"], indirect=True)


@pytest.fixture(scope="module")
def world(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracing")
    with Collector() as collector, Redis(folder) as redis, FakeProvider(CLIENTS, users=USERS) as provider:
        ours = json.loads(
            json.dumps(OUR_SETTINGS).replace("otel-collector:4318", f"127.0.0.1:{collector.port}")
        )
        config = two_tenants(provider.issuer, store={"url": redis.url}, **ours)
        env = {"OTEL_BSP_SCHEDULE_DELAY": "50", "EXTAUTHZ_DRAIN_SECONDS": "0"}
        env |= {"OTEL_BSP_MAX_QUEUE_SIZE": "64", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "32"}
        with Stack(folder, config, engine=request.param, env=env) as stack:
            rendered = stack.envoy.log_path.with_suffix(".json").read_text()
            try:
                yield SimpleNamespace(stack=stack, collector=collector, provider=provider, rendered=rendered)
            finally:
                stack.envoy.kill()


def restart_envoy(world, percent=100, **changes):
    """The rendered configuration, with the manual's tracing settings. `percent=None` leaves them out."""
    bootstrap = json.loads(world.rendered)
    resources = bootstrap["static_resources"]
    address = {"socket_address": {"address": "127.0.0.1", "port_value": world.collector.port}}
    endpoints = [{"lb_endpoints": [{"endpoint": {"address": address}}]}]
    assignment = {"cluster_name": "collector", "endpoints": endpoints}
    resources["clusters"].append({"name": "collector", "load_assignment": assignment})
    bootstrap["layered_runtime"] = {"layers": [{"name": "test", "static_layer": FLUSH_AT_ONCE}]}
    if percent is not None:
        manager = resources["listeners"][0]["filter_chains"][0]["filters"][0]["typed_config"]
        manager["tracing"] = ENVOY_SETTINGS["tracing"] | {"random_sampling": {"value": percent}} | changes
    world.stack.envoy.kill()
    world.stack.envoy = start_envoy(bootstrap, world.stack.folder)


def refused(world, headers=None):
    """The attributes that this request's span would have."""
    assert Browser().fetch(world.stack.url("datalab.tenanta"), headers=headers).status == 401
    return {
        "extauthz.request_id": world.stack.logs(event="refusal")[-1]["requestId"],
        "extauthz.reason": "login_required",
        "extauthz.tenant": "tenanta",
        "extauthz.module": "datalab",
        "http.response.status_code": 401,
    }


@both_engines
@pytest.mark.parametrize("tracer", [{}, {"provider": ZIPKIN}], ids=["w3c", "b3"])
def test_a_check_is_a_child_of_envoys_call(world, tracer):
    restart_envoy(world, **tracer)
    ours = world.collector.wait_for(service="extauthz", name="extauthz check", attributes=refused(world))
    call = world.collector.wait_for(service="gateway", id=ours.parent, trace=ours.trace)
    assert "Check" in call.name
    assert not ours.failed


@one_engine
def test_only_envoy_decides_what_is_sampled(world):
    forced = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "b3": f"{'a' * 32}-{'b' * 16}-1"}
    unsampled = []
    for percent in (None, 0):
        restart_envoy(world, percent)
        unsampled += [refused(world), refused(world, forced)]
    restart_envoy(world)
    world.collector.wait_for(attributes=refused(world))  # spans leave in order
    assert not [span for span in world.collector.spans if span.attributes in unsampled]


@one_engine
def test_a_login_shows_its_calls_and_none_of_its_secrets(world):
    restart_envoy(world)
    alice, collector = Browser("alice"), world.collector
    collector.bodies.clear()
    reply = alice.open(world.stack.url("datalab.tenanta", "/page?key=in-the-query"))
    allowed = {"extauthz.request_id": reply.seen["x-request-id"], "extauthz.reason": "allowed"}
    check = collector.wait_for(
        attributes=allowed | {"extauthz.tenant": "tenanta", "extauthz.module": "datalab"}
    )
    collector.wait_for(name="redis session_by_cookie", parent=check.id, trace=check.trace)
    exchange = collector.wait_for(name="provider token")
    callback = collector.wait_for(name="extauthz auth host", id=exchange.parent)
    collector.wait_for(service="gateway", id=callback.parent)
    collector.wait_for(service="gateway", trace=check.trace, parent="")

    queries = dict(pair for step in reply.history for pair in parse_qsl(urlsplit(step.location).query))
    cookies = [value for jar in alice.cookies.values() for value in jar.values()]
    exported = b"".join(collector.bodies).decode("latin-1")
    for secret in ("in-the-query", "fake-", "alice", queries["state"], queries["ticket"], *cookies):
        assert secret not in exported


@one_engine
def test_an_outage_marks_the_span_as_failed(world):
    restart_envoy(world)
    world.provider.replies["token"] = 503, {}
    try:
        assert Browser("bob").open(world.stack.url("datalab.tenantb")).reason == "provider_unavailable"
    finally:
        world.provider.reset()
    span = world.collector.wait_for(service="extauthz", name="extauthz auth host", failed=True)
    assert span.attributes["extauthz.reason"] == "provider_unavailable"


@one_engine
def test_a_collector_that_hangs_holds_up_neither_checks_nor_a_stop(world):
    """The service stops, so this is the last test on its engine."""
    restart_envoy(world)
    alice, url = Browser("alice"), world.stack.url("datalab.tenanta")
    alice.open(url)
    world.collector.answering.clear()
    alice.fetch(url)
    assert world.collector.holding.wait(30)
    # More than the queue holds. Waiting out the export's time-out for each would end the test.
    assert {alice.fetch(url).status for _ in range(200)} == {200}
    assert world.stack.service.process.stop(seconds=25) == 0


def test_without_the_extra_only_tracing_is_refused(tmp_path):
    path = tmp_path / "extauthz.yaml"
    path.write_text(json.dumps(two_tenants("http://127.0.0.1:1", tracing={"endpoint": "http://127.0.0.1:1"})))
    # The whole service is imported and built before the refusal, so none of it needs OpenTelemetry.
    code = "import sys; sys.modules['opentelemetry'] = None; from extauthz.cli.main import main; main()"
    command = [sys.executable, "-c", code, "serve", "--config", path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert "pip install '.[otel]'" in result.stderr
    assert "Traceback" not in result.stderr
