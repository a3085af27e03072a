"""Keeps the garbage collector's pauses short, since every check of every tenant waits for them.

A full collection walks every object, which is a stall with 10,000 tenants or as many sessions. So the
process collects often while its heap grows, and once a collection is slow it freezes the survivors, which
later ones skip. A frozen object is still freed with its last reference. Only a frozen cycle needs
`collect_everything`.
"""

import asyncio
import ctypes
import gc
import time
import weakref

_INTERVAL_SECONDS = 0.1
_SLOW_SECONDS = 0.001
_GROWTH_OBJECTS = 5000  # more than the checks in flight hold, so steady traffic starts no collection
_EVERYTHING_SECONDS = 24 * 3600
_RELEASE_SECONDS = 120  # longer than any request takes


def collect() -> None:
    began = time.thread_time()
    gc.collect()
    if time.thread_time() - began > _SLOW_SECONDS:
        gc.freeze()


def collect_everything() -> None:
    gc.unfreeze()
    collect()


def return_free_memory() -> None:
    """glibc keeps what a reload has freed unless it is asked. Other C libraries have no such call."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def expect_release(large: object) -> None:
    """Collects everything early if a frozen cycle keeps `large` alive."""
    alive = weakref.ref(large)

    def collect_if_alive() -> None:
        if alive() is not None:
            collect_everything()

    asyncio.get_running_loop().call_later(_RELEASE_SECONDS, collect_if_alive)


async def keep_collecting() -> None:
    gc.set_threshold(_GROWTH_OBJECTS)
    while True:
        for _ in range(round(_EVERYTHING_SECONDS / _INTERVAL_SECONDS)):
            await asyncio.sleep(_INTERVAL_SECONDS)
            if any(gc.get_count()[1:]):  # Python has collected its young objects, so the heap has grown
                collect()
        collect_everything()
