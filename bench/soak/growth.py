"""Whether anything grows that should not."""

from statistics import median

GROWTH_MIB = 2


def memory_trend(samples):
    """The lower median of the two middle quarters, and the last quarter's. In the first, caches fill."""
    quarter = max(1, len(samples) // 4)
    middle = (median(samples[n * quarter : (n + 1) * quarter] or samples) for n in (1, 2))
    return min(middle), median(samples[-quarter:])


def store_faults(redis, most_sessions):
    keys = [key.decode() for key in redis.client.scan_iter(count=1000)]
    for kind, limit in (("s", most_sessions), ("c", 3 * most_sessions)):  # two applications and the auth host
        if (count := sum(f"}}:{kind}:" in key for key in keys)) > limit:
            yield f"Redis holds {count} keys of kind {kind}:, and should hold at most {limit}"
    if lasting := [
        key
        for key in keys
        if not key.endswith((":users", ":subjects", ":indexed", ":counters")) and redis.client.ttl(key) == -1
    ]:
        yield f"{len(lasting)} keys in Redis never expire, such as {lasting[0]}"
