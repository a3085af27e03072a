"""Writing the sessions' last use, as a process does when it stops."""

import asyncio

from extauthz.clients.store.memory.store import MemoryStore
from extauthz.sessions.activity import ActivityLog, Use


async def test_the_last_use_in_5000_tenants_is_written_in_one_round(monkeypatch):
    store, sent, answering = MemoryStore(), [], asyncio.Event()

    async def record_activity(batch):
        sent.extend(each.realm for each in batch)
        if len(sent) == 5000:  # the store answers nothing until it has been sent everything
            answering.set()
        await answering.wait()

    monkeypatch.setattr(store, "record_activity", record_activity)
    log, realms = ActivityLog(store, lambda: 100), [f"tenant{number}" for number in range(5000)]
    for realm in realms:
        log.note(Use(realm, f"session of {realm}", 900, 5000, 99, 99), 100)
    async with asyncio.timeout(30):
        await log.flush(everything=True)
    assert sorted(sent) == sorted(realms)
