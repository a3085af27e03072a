"""Mix logins, refreshes, revocations, reloads and junk over two replicas, and check every answer."""

import random
import threading
import time
import traceback
from functools import partial
from pathlib import Path

from bench.soak.growth import GROWTH_MIB, memory_trend, store_faults
from bench.soak.ledger import Ledger
from bench.soak.people import MODULES, REFRESH_SECONDS, Person, send_junk
from bench.soak.reloads import Reloads
from tests.support.fake_provider import FakeProvider
from tests.support.real.redis import Redis
from tests.support.stack import CLIENTS, Stack, two_tenants

THREADS = 4
PEOPLE_PER_THREAD = 10
JUNK_SHARE = 0.25
RELOAD_EVERY = 6
COMMAND_EVERY = 30
SAMPLES = 40
SESSIONS_PER_USER = 5  # a session that only the provider has revoked stays until it is used or pushed out


def configuration(provider, redis):
    config = two_tenants(
        provider.issuer,
        store={"url": redis.url},
        defaults={
            "session": {"refreshInterval": f"{REFRESH_SECONDS}s"},
            "quota": {"sessionsPerUser": SESSIONS_PER_USER},
        },
        modules={"datalab": {"publicPaths": ["/static/*"]}},
        envoy={"accessLog": False},
    )
    for tenant in config["tenants"].values():
        tenant["modules"] = {name: {} for name in MODULES}
        tenant["bearer"] = [{"issuer": provider.issuer, "audience": "api"}]
    return config


def resident_mib(replica):
    """Without the pages of mapped files, which the kernel drops and reads again as it likes."""
    status = Path(f"/proc/{replica.process.pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) / 1024


class Soak:
    def __init__(self, stack, provider, redis, ledger):
        self._stack, self._provider, self._redis, self._ledger = stack, provider, redis, ledger
        self._stop = threading.Event()
        self._samples = []
        self._reloads = Reloads(stack, ledger)
        person = partial(Person, stack=stack, provider=provider, ledger=ledger, reloads=self._reloads)
        self._people = [
            person(f"user{n}", tenant) for n in range(THREADS * PEOPLE_PER_THREAD // 2) for tenant in CLIENTS
        ]
        self._dismissed = person("dismissed", "tenantA")

    def run(self, seconds, rate):
        jobs = [(partial(self._act, self._people[n::THREADS]), THREADS / rate) for n in range(THREADS)]
        jobs += [(self._reloads.toggle, RELOAD_EVERY), (self._revoke_by_command, COMMAND_EVERY)]
        jobs.append((partial(self._sample, time.monotonic()), seconds / SAMPLES))
        threads = [threading.Thread(target=self._repeat, args=job) for job in jobs]
        for thread in threads:
            thread.start()
        try:
            self._stop.wait(seconds)
        finally:
            self._stop.set()
            for thread in threads:
                thread.join()

    def _repeat(self, job, every):
        """Until the time is up, or the first wrong answer: after one, the model no longer fits."""
        while not self._stop.is_set():
            due = time.monotonic() + every
            try:
                job()
            except Exception:
                self._ledger.fail(traceback.format_exc(limit=-3))
            if self._ledger.wrong:
                self._stop.set()
            self._stop.wait(due - time.monotonic())

    def _act(self, people):
        if random.random() < JUNK_SHARE:
            send_junk(self._stack, self._ledger)
        else:
            random.choice(people).act()

    def _revoke_by_command(self):
        self._dismissed.revoke_by_command()
        for _ in range(8):  # across the end of the second that a revocation may take
            self._dismissed.replay()
            self._stop.wait(0.2)

    def _sample(self, started):
        self._samples.append(sizes := [resident_mib(replica) for replica in self._stack.replicas])
        print(
            f"{time.monotonic() - started:5.0f} s {self._ledger.counts.total():8,} answers   "
            f"RSS {sizes[0]:.1f} and {sizes[1]:.1f} MiB   {self._redis.client.dbsize():,} keys in Redis",
            flush=True,
        )

    def faults(self):
        """Prints the totals, and yields what is wrong with them."""
        stack, refreshes = self._stack, self._provider.calls["refresh"]
        print(f"\n{refreshes:8,} refreshes, {self._provider.reuses} with a spent token")
        if self._provider.reuses or not refreshes:
            yield "a rotated refresh token was used twice" if refreshes else "no session was refreshed"
        for number, replica in enumerate(stack.replicas):
            early, late = memory_trend([sizes[number] for sizes in self._samples])
            checks = replica.metric("extauthz_checks_total")
            print(f"{checks:8,.0f} checks by replica {number}; RSS from {early:.1f} to {late:.1f} MiB")
            if late - early > GROWTH_MIB:
                yield f"replica {number} grew by {late - early:.1f} MiB; the limit is {GROWTH_MIB}"
            if not checks:
                yield f"replica {number} answered no check"
        yield from (f"a replica logged {line}" for line in stack.logs(level="error")[:5])
        yield from store_faults(self._redis, SESSIONS_PER_USER * (len(self._people) + 1))


def steady_soak(folder, seconds, rate):
    """Returns what was wrong, and what to say if nothing was."""
    ledger = Ledger()
    with (
        Redis(folder) as redis,
        FakeProvider(CLIENTS, rotate_refresh_tokens=True) as provider,
        Stack(folder, configuration(provider, redis), replicas=2) as stack,
    ):
        soak = Soak(stack, provider, redis, ledger)
        soak.run(seconds, rate)
        print("", *(f"{count:8,} {kind}" for kind, count in ledger.counts.most_common()), sep="\n")
        wrong = ledger.wrong or list(soak.faults())
    return wrong, f"All {ledger.counts.total():,} answers were right, and memory is flat."
