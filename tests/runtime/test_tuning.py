"""The shortcuts that the benchmark led to give what the plain way gave."""

import base64
import json
import subprocess
import sys

import pytest
from prometheus_client import REGISTRY, Histogram, generate_latest

from extauthz.api.grpc.codec import encode_respond
from extauthz.api.grpc.wire import authorization_pb2 as wire
from extauthz.common.sealing import as_text, seal, unseal
from extauthz.policy.http.messages import Respond
from extauthz.telemetry.lean_metrics import LeanHistogram
from extauthz.telemetry.metrics import check_counter


def test_a_scrape_holds_the_check_just_before_it():
    check_counter("tallied", "module", "allowed").inc()
    assert b'reason="allowed",tenant="tallied"} 1.0' in generate_latest()


def test_a_lean_histogram_is_scraped_as_the_librarys_own_would_be():
    lean = LeanHistogram("waits", "Waits", ["kind"], [0.00025, 1, 2.5])
    REGISTRY.unregister(lean)
    usual = Histogram("waits", "Waits", ["kind"], buckets=[0.00025, 1, 2.5], registry=None)
    for histogram in (lean, usual):
        for kind, seconds in [("a", 0), ("a", 1), ("a", 1.5), ("a", 99), ("b", 0.00025)]:
            histogram.labels(kind).observe(seconds)
    assert generate_latest(lean) == generate_latest(usual)


@pytest.mark.parametrize("size", [0, 1, 2, 254, 255, 256])
def test_bytes_as_text_are_base64url_without_padding(size):
    data = bytes(range(255, -1, -1))[:size]
    assert as_text(data) == base64.urlsafe_b64encode(data).decode().rstrip("=")


COLLECTIONS = """
import asyncio, gc, sys, weakref
from extauthz.runtime import pauses

class Cycle:
    def __init__(self):
        self.itself = self

pauses._SLOW_SECONDS = -1  # every collection counts as slow
cycle = Cycle()
watch = weakref.ref(cycle)
pauses.collect()
del cycle
gc.collect()
assert watch(), "a survivor of a long collection was walked again"

async def main():
    if sys.argv[1] == "daily":
        pauses._EVERYTHING_SECONDS = pauses._INTERVAL_SECONDS
        sweeping = asyncio.create_task(pauses.keep_collecting())
    else:
        pauses._RELEASE_SECONDS = 0
        pauses.expect_release(watch())
    async with asyncio.timeout(60):
        while watch():
            await asyncio.sleep(0.05)

asyncio.run(main())
"""


@pytest.mark.parametrize("occasion", ["daily", "overdue"])
def test_a_frozen_cycle_is_freed_in_the_end(occasion):
    done = subprocess.run([sys.executable, "-c", COLLECTIONS, occasion], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


GROWTH = """
import asyncio
from extauthz.runtime import pauses

collections, collect = [], pauses.collect
pauses.collect = lambda: collections.append(collect())
pauses._INTERVAL_SECONDS = 1e-9

async def rounds():
    for _ in range(10):
        await asyncio.sleep(0)

async def main():
    collecting = asyncio.create_task(pauses.keep_collecting())
    await rounds()
    collections.clear()
    for _ in range(100):
        in_flight = [[] for _ in range(1000)]
        await rounds()
    assert not collections, "steady work started a collection"
    kept = [[] for _ in range(2 * pauses._GROWTH_OBJECTS)]
    await rounds()
    assert len(collections) == 1, "growth started none, or more than one"

asyncio.run(main())
"""


def test_only_a_heap_that_grows_is_collected():
    done = subprocess.run([sys.executable, "-c", GROWTH], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_refusals_over_quota_share_nothing_that_differs():
    cases = [("1", "a", "first"), ("1", "b", "first"), ("2", "a", "first"), ("1", "a", "")]
    for seconds, tenant, body in cases * 2:
        respond = Respond(429, (("retry-after", seconds),), body, metadata={"tenant": tenant})
        reply = wire.CheckResponse.FromString(encode_respond(respond))
        denied, (header,) = reply.denied_response, reply.denied_response.headers
        assert (reply.status.code, denied.status.code) == (7, 429)
        assert (header.header.value, denied.body) == (seconds, body)
        assert reply.dynamic_metadata.fields["tenant"].string_value == tenant


@pytest.mark.parametrize(
    "text",
    ['{"\\ud800": "\\udfff"}', "[" * 300 + "]" * 300, f"[{10**40}, 0.1, 1766660000.1234567, Infinity]"],
)
def test_whatever_json_can_hold_is_unsealed_unchanged(text):
    keys, value = [bytes(32)], json.loads(text)
    assert unseal(keys, "here", seal(keys, "here", value, compress=True)) == value
