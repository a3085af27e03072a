"""Rounds of all the faults, until enough checks have been answered or one was answered wrongly."""

import asyncio
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import uvloop

from bench.faults.crowd import Crowd
from bench.faults.faults import Faults
from bench.faults.system import System
from extauthz.sessions.lock import LOCK_SECONDS

_LOGINS_AT_ONCE = 4
_LOGOUTS_AT_ONCE = 3  # so that a tenant's outage does not stop them all
_LOGOUT_EVERY = 0.75
_WRONG_ANSWERS_SHOWN = 20


@dataclass(frozen=True)
class Plan:
    checks: int = 1_000_000  # that get a decision; the 503s of an outage come on top
    rounds: int = 10  # at least, however fast the machine is
    seed: int = 0
    sessions: int = 600
    refresh_seconds: int = 15
    fault_seconds: float = 4  # how long a freeze, an outage or a slot's move lasts
    blocked_seconds: float = LOCK_SECONDS + 1
    pause: float = 0  # between batches of checks


SHORT = Plan(
    checks=2000, rounds=1, sessions=60, refresh_seconds=3, fault_seconds=1, blocked_seconds=0, pause=0.05
)


@dataclass
class Result:
    answers: Counter
    outages: Counter
    faults: Counter
    refreshes: int
    wrong: list


def soak(plan, folder):
    with System(folder, plan.refresh_seconds) as system:
        crowd, faults = uvloop.run(_with_traffic(plan, system))
    wrong = crowd.wrong[:_WRONG_ANSWERS_SHOWN]
    if reuses := system.provider.reuses:
        wrong.append(f"{reuses} spent refresh tokens were used again")
    for replica in system.replicas:
        for fields in ({"reason": "internal_error"}, {"event": "background_failure"}, {"event": "part_died"}):
            wrong += [f"a replica logged {line}" for line in replica.logs(**fields)[:3]]
    return Result(crowd.counts, crowd.outages, faults, system.provider.calls["refresh"], wrong)


async def _with_traffic(plan, system):
    crowd, stop = Crowd(system, plan.sessions, plan.seed), threading.Event()
    tasks = [asyncio.create_task(crowd.keep_connected())]
    try:
        await asyncio.to_thread(_sign_everyone_in, plan, crowd)
        tasks.append(asyncio.create_task(crowd.keep_checking(plan.pause)))
        faults, *_ = await asyncio.gather(
            asyncio.to_thread(_break_things, plan, system, crowd, stop),
            *(asyncio.to_thread(_come_and_go, plan, crowd, stop, first) for first in range(_LOGOUTS_AT_ONCE)),
        )
        return crowd, faults
    finally:
        stop.set()
        for task in tasks:
            task.cancel()
        crowd.close()


def _sign_everyone_in(plan, crowd):
    with ThreadPoolExecutor(_LOGINS_AT_ONCE) as pool:
        list(pool.map(crowd.sign_in, range(plan.sessions)))


def _come_and_go(plan, crowd, stop, first):
    """Only a tenth of the users do, so that the other sessions live through every fault."""
    choices = random.Random(plan.seed + first)
    while not stop.wait(_LOGOUT_EVERY):
        number = choices.randrange(first, plan.sessions // 10, _LOGOUTS_AT_ONCE)
        crowd.sign_out(number)
        crowd.sign_in(number)


def _break_things(plan, system, crowd, stop):
    faults, done = Faults(system, crowd, random.Random(plan.seed), plan), Counter()
    started = time.monotonic()
    while done["reload"] < plan.rounds or crowd.counts.total() < plan.checks:
        for fault in faults.one_round():
            if crowd.wrong or stop.is_set():
                stop.set()
                return done
            answers = f"{time.monotonic() - started:5.0f} s {crowd.counts.total():9,} answers"
            print(f"{time.strftime('%X')} {answers}   {fault.__name__.replace('_', ' ')}", flush=True)
            fault()
            done[fault.__name__] += 1
        crowd.wait_until_all_are_served(since=time.monotonic())
    # A token that the last faults have lost shows only at its session's next refresh.
    crowd.wait_until_all_are_served(since=time.monotonic() + plan.refresh_seconds)
    print(f"{time.strftime('%X')} {time.monotonic() - started:5.0f} s in all")
    stop.set()
    return done
