"""How long an ended session still works on another replica: python -m tests.sessions.replicas.measure"""

import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.sessions.users import LAB, channel_to, check, in_background, sign_in
from tests.support.fake_provider import FakeProvider
from tests.support.real.redis import Redis
from tests.support.stack import CLIENTS, USERS, Stack, two_tenants

ROUNDS = 200


def one_round(stack, first, second):
    """Milliseconds from sending a logout to one replica until the other's first refusal has arrived."""
    browser, url = sign_in(stack, "alice"), stack.url(LAB)
    assert check(second, browser, url) == "allowed"
    began = time.perf_counter()
    logout = in_background(check, first, browser, stack.url(LAB, "/.extauthz/logout"))
    while (reason := check(second, browser, url)) == "allowed":
        assert time.perf_counter() - began < 10
    elapsed = time.perf_counter() - began
    assert (reason, logout.result()) == ("login_required", "answered")
    return elapsed * 1000


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Redis(folder) as redis,
        FakeProvider(CLIENTS, users=USERS) as provider,
        Stack(Path(folder), two_tenants(provider.issuer, store={"url": redis.url}), replicas=2) as stack,
        channel_to(stack.replicas[0]) as first,
        channel_to(stack.replicas[1]) as second,
    ):
        times = [one_round(stack, first, second) for _ in range(ROUNDS)]
    print(f"median {statistics.median(times):.1f} ms, slowest {max(times):.1f} ms of {ROUNDS}")
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
