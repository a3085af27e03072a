from extauthz.clients.store.memory.store import MemoryStore
from tests.clients.store.support import create


async def test_what_expires_by_the_given_clock_is_freed():
    now = [0]
    store = MemoryStore(clock=lambda: now[0], monotonic=lambda: now[0])
    await create(store, "s", ttl=100)
    await store.add_cookie("acme", "s", "c", 900)
    await store.put("acme", "kind", "k", b"v", ttl=100, cap=5)
    await store.lock("acme", "l", "me", 100)
    now[0] = 80
    assert await store.session_by_cookie("acme", "c")
    now[0] = 100
    await store.user("other", "ann")
    assert "acme" not in store._realms


async def test_values_that_are_taken_leave_nothing_to_pile_up():
    store = MemoryStore()
    for n in range(1000):
        await store.put("acme", "kind", str(n), b"v", ttl=600, cap=5)
        await store.take("acme", "kind", str(n))
    assert len(store._realms["acme"].values["kind"]._deadlines) < 50
